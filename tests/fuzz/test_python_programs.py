"""Random Python programs do the same under `fuse` as without it.

For more of them: `PYTHONPATH=tests python -m fuzz.test_python_programs --minutes 5`.
"""

import argparse
import faulthandler
import itertools
import operator
import os
import sys
import tempfile
import time

import pytest
from fusing.oracle import outcome, snapshot, undecorated
from support.random_python import instantiate, random_body

import warpfold as wf
from warpfold.fusing import session


def _observed(decorate, body, seed):
    """After each of three calls, on different data: a traced, a taped and a repeated one."""
    function, args, held, refill = instantiate(body, seed)
    function, results, states = decorate(function), [], []
    for _ in range(3):
        results.append(outcome(function, *args))
        states.append(snapshot((results, held())))
        refill()
    return states


def _differs(body, seed):
    with pytest.MonkeyPatch.context() as patch:
        # Held lines and matrices are both small, on either side of the limit, or both large.
        patch.setattr(session, "SMALL", (session.SMALL, 8, 2)[seed % 3])
        return _observed(wf.fuse, body, seed) != _observed(undecorated, body, seed)


def _shortened(body, seed):
    """Without the statements that the difference does not need."""
    for at in reversed(range(len(body))):
        indent = " " * (len(body[at]) - len(body[at].lstrip()) + 1)
        inside = itertools.takewhile(operator.methodcaller("startswith", indent), body[at + 1 :])
        shorter = body[:at] + body[at + 1 + len(list(inside)) :]
        try:
            body = shorter if _differs(shorter, seed) else body
        except SyntaxError:
            continue
    return body


def failure(seed):
    """A short program that differs, if this seed's does."""
    body = random_body(seed)
    return "\n".join(_shortened(body, seed)) if _differs(body, seed) else None


@pytest.mark.parametrize("seed", [*range(160), 20651, 41576, 100054, 203201])
def test_a_program_does_the_same(seed):
    program = failure(seed)
    assert not program, program


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    options = parser.parse_args()
    faulthandler.enable()
    end, failed = time.monotonic() + 60 * options.minutes, 0
    for count, seed in enumerate(itertools.count(options.seed), 1):
        # After a crash or a hang, this names the program.
        print(seed, end="\r", file=sys.stderr, flush=True)
        if program := failure(seed):
            failed += 1
            print(f"Seed {seed}:\n{program}\n", flush=True)
        if time.monotonic() > end:
            print(f"{count - failed} passed, {failed} failed")
            break
    return bool(failed)


if __name__ == "__main__":
    # Kernels that are used once would push the user's own out of the cache.
    with tempfile.TemporaryDirectory() as os.environ["WARPFOLD_CACHE_DIR"]:
        sys.exit(main())
