"""Runs cases for a while and prints each that fails. `make fuzz` calls this."""

import argparse
import collections
import faulthandler
import itertools
import os
import sys
import tempfile
import time
import traceback

import pytest

from fuzz.check import Refused, check
from fuzz.kinds import KINDS, kind_of
from fuzz.settings import DEVICES

#: Shares of the time. Any other device has 1.
_SHARES = {"cpu": 12, "sim": 6}


def _outcome(seed):
    try:
        check(seed)
    except Refused:
        return "refused"
    except pytest.skip.Exception:
        return "skipped"
    except Exception:
        print(f"\n{traceback.format_exc(-3)}", flush=True)
        return "failed"
    return "passed"


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="0 runs one case on each device")
    parser.add_argument("--seed", type=int, default=0, help="of each device's first case")
    parser.add_argument("--devices", nargs="+", choices=DEVICES, default=["cpu", "sim"])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    options = parser.parse_args()
    faulthandler.enable()
    spent = dict.fromkeys(options.devices, 0.0)
    numbers = {device: itertools.count(options.seed) for device in spent}
    counts = collections.defaultdict(collections.Counter)
    while not all(spent.values()) or sum(spent.values()) < 60 * options.minutes:
        device = min(spent, key=lambda name: spent[name] / _SHARES.get(name, 1))
        seed, start = f"{device}:{next(numbers[device])}", time.monotonic()
        if kind_of(seed) not in options.kinds:
            continue
        # After a crash or a hang, this names the case.
        print(f"{seed:24}", end="\r", file=sys.stderr, flush=True)
        counts[f"{device} {kind_of(seed)}"][_outcome(seed)] += 1
        spent[device] += time.monotonic() - start
    for name, count in sorted(counts.items()):
        outcomes = ("passed", "refused", "skipped", "failed")
        print(f"{name:24}", *(f"{count[x]:6} {x}" for x in outcomes))
    return any(count["failed"] for count in counts.values())


# Thousands of kernels that are used once would push the user's own out of the cache.
with tempfile.TemporaryDirectory() as os.environ["WARPFOLD_CACHE_DIR"]:
    sys.exit(main())
