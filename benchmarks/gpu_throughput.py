"""Times each workload on an NVIDIA GPU beside its read ceiling, PyTorch, torch.compile and CuPy."""

import argparse
import functools
import math
import statistics
import sys
import time
from dataclasses import replace

import gpu_timing
import numpy as np
from workloads import WORKLOADS, torch_functions

import warpfold as wf

# Inputs are made, and results checked, in this many parts, to leave room for float64 copies.
PARTS = 32
# Relative, by the size of a result. A float16 one is a maximum, and a float32 one may be 4 ulp off.
# For float64 the reference is no wider, so this is its own error.
TOLERANCES = {2: 0, 4: 4 * 2**-23, 8: 1e-11}
PEERS = ("PyTorch", "CuPy", "torch.compile")
SHARE_TARGET, PLAIN_SUM_TARGET = 0.85, 1.05


class Torch:
    def __init__(self):
        import torch

        if not torch.cuda.is_available():
            raise ImportError("this build of PyTorch has no CUDA")
        self.module = torch

    def empty(self, shape, dtype):
        return self.module.empty(shape, dtype=getattr(self.module, dtype), device="cuda")

    def uniform(self, shape):
        return self.module.rand(shape, dtype=self.module.float64, device="cuda")

    def wide(self, x):
        return x.double()

    def functions(self, workload):
        return torch_functions(workload)

    def release(self):
        self.module.cuda.empty_cache()


class CompiledTorch(Torch):
    def functions(self, workload):
        self.module.compiler.reset()
        return [self.module.compile(x, dynamic=False) for x in torch_functions(workload)]


class CuPy:
    def __init__(self):
        import cupy

        self.module = cupy

    def empty(self, shape, dtype):
        return self.module.empty(shape, dtype)

    def uniform(self, shape):
        return self.module.random.random(shape)

    def wide(self, x):
        return x.astype("float64")

    def functions(self, workload):
        return [workload.numpy_function(self.module)]

    def release(self):
        self.module.get_default_memory_pool().free_all_blocks()


def scaled(workload, size):
    """The workload with about this many bytes of input. It grows along its first axis."""
    shape = list(workload.shape)
    elements = size // (np.dtype(workload.dtype).itemsize * workload.array_count)
    while math.prod(shape) > elements:
        shape[shape.index(max(shape))] //= 2
    shape[0] = shape[0] * elements // math.prod(shape)
    return replace(workload, shape=tuple(shape))


def parts(extent):
    step = -(-extent // PARTS)
    return [slice(start, start + step) for start in range(0, extent, step)]


def make_arrays(library, workload):
    library.release()
    arrays = [library.empty(workload.shape, workload.dtype) for _ in range(workload.array_count)]
    for array in arrays:
        for part in parts(workload.shape[0]):
            values = library.uniform(array[part].shape) * (256 if workload.dtype == "uint8" else 1)
            if "nanmean" in workload.work:
                values = library.module.where(library.uniform(values.shape) < 0.1, np.nan, values)
            array[part] = values
    return arrays


def is_right(library, workload, arrays, results):
    """Against the library's own results in float64."""
    function, pairs = library.functions(workload)[0], []

    def exact(index):
        return function(*(library.wide(x[index]) for x in arrays))

    if workload.axis is None:
        pairs.append((results[0], sum(exact(part)[0] for part in parts(workload.shape[0]))))
    else:
        kept = min(set(range(len(workload.shape))) - set(np.atleast_1d(workload.axis)))
        for part in parts(workload.shape[kept]):
            expected = exact((slice(None),) * kept + (part,))
            pairs += zip((result[part] for result in results), expected, strict=True)
    return all(
        bool(
            (abs(library.wide(x) - y) <= abs(library.wide(y)) * TOLERANCES[x.dtype.itemsize]).all()
        )
        for x, y in pairs
    )


def time_warpfold(library, workload, rounds):
    arrays = make_arrays(library, workload)
    call = functools.partial(wf.fuse(workload.numpy_function(), as_numpy=True), *arrays)
    if not is_right(library, workload, arrays, call()):
        return {"warpfold": "WRONG"}
    return {
        "Read": gpu_timing.read_seconds(arrays, rounds),
        "Host": gpu_timing.host_seconds(call, rounds),
        "warpfold": gpu_timing.seconds(call, rounds),
    }


def time_peer(name, library, workload, rounds):
    """Its best spelling. One that fails, as for lack of memory, leaves the others."""
    arrays, times = make_arrays(library, workload), []
    for function in library.functions(workload):
        try:
            times.append(gpu_timing.seconds(functools.partial(function, *arrays), rounds))
        except Exception as error:
            print(f"{name} failed on {workload.title}: {error!r:.300}", file=sys.stderr)
    return {name: min(times, default="failed")}


def measure(workloads, libraries, rounds, deadline):
    """For each workload, seconds or the reason for none, by contender.

    Each contender does all its workloads in turn, so a lack of time costs the last peer first.
    """
    holder = libraries.get("PyTorch") or libraries["CuPy"]
    turns = {"warpfold": functools.partial(time_warpfold, holder)}
    turns |= {name: functools.partial(time_peer, name, x) for name, x in libraries.items()}
    rows = [dict.fromkeys(PEERS, "absent") | {"Read": "-", "Host": "-"} for _ in workloads]
    for name, turn in turns.items():
        for row, workload in zip(rows, workloads, strict=True):
            if time.monotonic() > deadline:
                row[name] = "no time"
                continue
            try:
                row |= turn(workload, rounds)
            except Exception as error:
                print(f"{name} failed on {workload.title}: {error!r}", file=sys.stderr)
                row[name] = "failed"
            print(f"{name}; {workload.title}: {cell(row[name])}", file=sys.stderr, flush=True)
        for library in libraries.values():
            library.release()
    return rows


def cell(value):
    return value if isinstance(value, str) else f"{value * 1e3:.3f}"


def is_timed(row, *names):
    return not any(isinstance(row[name], str) for name in names)


def share(row):
    """Of the ceiling, which is a peer's time where that is less than the read's."""
    return min(row[name] for name in ("Read", *PEERS) if is_timed(row, name)) / row["warpfold"]


def verdicts(workloads, rows):
    """A sentence for each target, and whether it is met. None means that it was not measured."""
    ours = [row for row in rows if is_timed(row, "warpfold")]
    yield f"Right and timed: {len(ours)} of {len(rows)} workloads", len(ours) == len(rows)
    if ours:
        mean = statistics.geometric_mean(map(share, ours))
        yield f"Of the ceiling: {mean:.1%} (target {SHARE_TARGET:.0%})", mean >= SHARE_TARGET
    for name in PEERS:
        if ratios := [row[name] / row["warpfold"] for row in ours if is_timed(row, name)]:
            mean = statistics.geometric_mean(ratios)
            yield f"Speed-up on {name}, over {len(ratios)}: {mean:.2f} (target above 1)", mean > 1
        else:
            yield f"Speed-up on {name}", None
    plain = [
        row
        for x, row in zip(workloads, rows, strict=True)
        if x.axis is None and x.dtype == "float32"
    ]
    if plain and is_timed(plain[0], "warpfold", "CuPy"):
        ratio = plain[0]["warpfold"] / plain[0]["CuPy"]
        text = f"Plain sum: {ratio:.3f} of CuPy's time (target {PLAIN_SUM_TARGET} at most)"
        yield text, ratio <= PLAIN_SUM_TARGET
    else:
        yield "Plain sum against CuPy", None


def report(workloads, rows):
    """Print a Markdown table of milliseconds. Returns whether no measured target is missed."""
    timed = ["Read", "warpfold", "Host", *PEERS]
    print(f"| Workload | {' | '.join(timed)} | Of ceiling |\n|{'---|' * (len(timed) + 2)}")
    for workload, row in zip(workloads, rows, strict=True):
        last = f"{share(row):.0%}" if is_timed(row, "warpfold") else "-"
        print(f"| {workload.title} | {' | '.join(cell(row[name]) for name in timed)} | {last} |")
    print("\nHost is warpfold's time in Python, which overlaps the GPU's. Means are geometric.")
    found = list(verdicts(workloads, rows))
    for text, is_met in found:
        print(f"{text}: {'not measured' if is_met is None else 'met' if is_met else 'MISSED'}")
    return all(is_met is not False for _, is_met in found)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="which workloads, counting from 1")
    parser.add_argument("--gibibytes", type=float, default=4, help="the input of each workload")
    parser.add_argument("--odd", action="store_true", help="with the odd sizes")
    parser.add_argument("--rounds", type=int, default=gpu_timing.ROUNDS)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing after this")
    options = parser.parse_args(arguments)
    deadline = time.monotonic() + options.seconds
    title = gpu_timing.gpu().title
    chosen = [WORKLOADS[number - 1] for number in options.numbers] or WORKLOADS
    size = int(options.gibibytes * 2**30)
    workloads = [scaled(x.odd() if options.odd else x, size) for x in chosen]
    libraries = {}
    for name, kind in zip(PEERS, (Torch, CuPy, CompiledTorch), strict=True):
        try:
            libraries[name] = kind()
        except ImportError as error:
            print(f"{name} is absent: {error}")
    if not libraries:
        sys.exit("the arrays have to be PyTorch's or CuPy's: install one of them")
    versions = {f"{x.module.__name__} {x.module.__version__}" for x in libraries.values()}
    rows = measure(workloads, libraries, options.rounds, deadline)
    print(f"\nMilliseconds for {size:,} bytes on {title}, with {' and '.join(sorted(versions))}.\n")
    sys.exit(0 if report(workloads, rows) else "a target was missed")


if __name__ == "__main__":
    main()
