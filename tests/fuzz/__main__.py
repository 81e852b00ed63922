"""Runs cases for a while and prints each that fails. `make fuzz` calls this."""

import argparse
import collections
import faulthandler
import os
import sys
import tempfile
import time
import traceback

from fuzz.check import Refused, check
from fuzz.settings import DEVICES

#: Shares of the time. Any other device has 1.
_SHARES = {"cpu": 12, "sim": 6}


def _outcome(seed):
    try:
        check(seed)
    except Refused:
        return "refused"
    except Exception:
        print(f"\n{traceback.format_exc(-3)}", flush=True)
        return "failed"
    return "passed"


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="0 runs one case on each device")
    parser.add_argument("--seed", type=int, default=0, help="of each device's first case")
    parser.add_argument("--devices", nargs="+", choices=DEVICES, default=["cpu", "sim"])
    options = parser.parse_args()
    faulthandler.enable()
    spent = dict.fromkeys(options.devices, 0.0)
    counts = {device: collections.Counter() for device in spent}
    while not all(spent.values()) or sum(spent.values()) < 60 * options.minutes:
        device = min(spent, key=lambda name: spent[name] / _SHARES.get(name, 1))
        seed, start = f"{device}:{options.seed + counts[device].total()}", time.monotonic()
        # After a crash or a hang, this names the case.
        print(f"{seed:24}", end="\r", file=sys.stderr, flush=True)
        counts[device][_outcome(seed)] += 1
        spent[device] += time.monotonic() - start
    for device, count in counts.items():
        print(f"{device:24}", *(f"{count[x]:6} {x}" for x in ("passed", "refused", "failed")))
    return any(count["failed"] for count in counts.values())


# Thousands of kernels that are used once would push the user's own out of the cache.
with tempfile.TemporaryDirectory() as os.environ["WARPFOLD_CACHE_DIR"]:
    sys.exit(main())
