import io
import itertools
import pickle

import numpy as np
import pytest
from support import stored_states
from support.exact import DTYPES, assert_same, run_python
from support.layouts import HASH
from support.stored_states import CASES, feed, piece

import warpfold as wf
from warpfold.api.accumulator import stored
from warpfold.statistics.catalog import NAMES, STATISTICS
from warpfold.streaming.recipe import DTypes

VERSIONS = {version: stored_states.read(version) for version in range(1, stored.VERSION + 1)}


def loaded(plain):
    """From a pickle spelled as the first release wrote it."""
    contents = pickle.dumps(plain, 2).removeprefix(b"\x80\x02").removesuffix(b".")
    return pickle.loads(b"\x80\x02cwarpfold\nAccumulator\n)\x81" + contents + b"b.")


def off_zero(results):
    """The errors of skew and kurtosis are not relative to them, since their terms cancel."""
    if "skew" not in getattr(results, "_fields", ()):
        return results
    return results._replace(skew=results.skew + 4, kurtosis=results.kurtosis + 4)


@pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version, x in VERSIONS.items() for name in x]
)
def test_a_stored_state_keeps_its_meaning(version, name):
    """If this fails, a reducer's state has changed: raise the version and write a migration."""
    case, plain = CASES[name], VERSIONS[version][name]
    first, second = piece(case, is_first=True), piece(case, is_first=False)
    pieces = [*[first] * case.repeats, second, *[first] * case.repeats]
    join = np.ma.concatenate if case.is_masked else np.concatenate
    arrays = tuple(map(join, zip(*(x.arrays for x in pieces), strict=True)))
    weights = case.weights and np.concatenate([x.weights for x in pieces])
    where = np.repeat([x.where for x in pieces], len(first.arrays[0]), 0)

    def check(accumulator, piece_count):
        is_in = np.arange(len(where))[:, None] < piece_count * len(first.arrays[0])
        x = arrays if len(arrays) > 1 else arrays[0]
        expected = wf.reduce(x, case.statistics, 0, where=where & is_in, weights=weights, ddof=1)
        within = 1 if name.endswith(("float16", "float32", "complex64")) else 16
        found = accumulator.result()
        if (version, name) == (1, "uint64"):  # It rounded each element to float64, by up to 2**10.
            found, expected = (x._replace(var=np.sqrt(x.var) + 2.0**59) for x in (found, expected))
        assert_same(off_zero(found), off_zero(expected), within=within)

    accumulator = loaded(plain)
    feed(accumulator, second)
    check(accumulator, case.repeats + 1)
    accumulator.merge(loaded(plain))
    check(accumulator, len(pieces))


def test_every_form_of_every_reducer_is_stored():
    fields = [x["runs"][0]["fields"] for x in VERSIONS[stored.VERSION].values()]
    assert {statistic for own in fields for statistic in own} == {*NAMES, "Reducer"} - {"median"}
    listed = [list(own) for statistics in fields for own in statistics.values()]
    for name, dtype, weights in itertools.product(NAMES, DTYPES, [None, "i2", "f4", "f8"]):
        dtypes = DTypes(
            (np.dtype(dtype),) * (STATISTICS[name].arrays or 1), weights and np.dtype(weights)
        )
        try:
            reducers = wf.Accumulator(name)._settings.states().format(dtypes).reducers
        except (TypeError, ValueError):  # Bits of floats, or weights that it does not take.
            continue
        for reducer in reducers:
            wanted = [f"{reducer.label}.{field}" for field in reducer.algebra.names]
            assert wanted in (
                [x for x in own if x.split(".")[0] == reducer.label] for own in listed
            )


def example():
    accumulator = wf.Accumulator(["sum", "max", "argmax"])
    for value in range(10):
        accumulator.update([value / 7])
    return accumulator


def test_a_pickle_names_only_the_class_and_numpy():
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Watching(io.BytesIO(pickle.dumps(example()))).load()
    assert {x for x in named if not x[0].startswith("numpy")} == {("warpfold", "Accumulator")}


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_a_checkpoint_goes_on_with_the_same_bits(protocol):
    original = example()
    resumed = pickle.loads(pickle.dumps(original, protocol))
    for accumulator in original, resumed:
        accumulator.update([0.1])
    assert resumed.__getstate__()["checksum"] == original.__getstate__()["checksum"]

    unused = pickle.loads(pickle.dumps(wf.Accumulator(["sum", "max", "argmax"]), protocol))
    unused.merge(resumed)
    assert_same(unused.result(), original.result())


def test_the_stored_arrays_are_copies():
    accumulator = wf.Accumulator("sum", 0)
    accumulator.update([[1, 2]])
    accumulator.__getstate__()["runs"][0]["fields"]["sum"]["sum.total"][:] = 0
    assert accumulator.result().tolist() == [1, 2]


def test_processes_exchange_states(tmp_path):
    path, accumulator = tmp_path / "state", example()
    path.write_bytes(pickle.dumps(accumulator))
    run_python(f"""
        import pathlib, pickle
        path = pathlib.Path({str(path)!r})
        theirs = pickle.loads(path.read_bytes())
        theirs.update([10.0])
        path.write_bytes(pickle.dumps(theirs))
    """)
    accumulator.merge(pickle.loads(path.read_bytes()))
    assert accumulator.result() == (pytest.approx(10 + 90 / 7), 10, 20)


def test_a_reducer_needs_importable_functions():
    with pytest.raises(pickle.PicklingError, match="Reducer's combine cannot be imported"):
        pickle.dumps(wf.Accumulator(HASH))


@pytest.mark.parametrize(
    ("version", "message"),
    [
        (stored.VERSION + 1, f"version {stored.VERSION + 1}, .* up to version {stored.VERSION}"),
        (0, "unknown format version 0"),
        ("1", "unknown format version '1'"),
    ],
)
def test_another_version_is_refused(version, message):
    with pytest.raises(ValueError, match=message):
        loaded(example().__getstate__() | {"version": version})


def _field(plain, value):
    plain["runs"][0]["fields"]["sum"]["sum.low"] = value


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda plain: plain.pop("axis"), "it lacks 'axis'"),
        (lambda plain: plain.update(statistics="mode"), "unknown statistic"),
        (lambda plain: plain.update(dtypes=("object",)), "object is not supported"),
        (lambda plain: plain["runs"][0].update(length=-1), "length -1"),
        (lambda plain: plain["runs"][0]["fields"].pop("max"), "need .*max.top of max, uint64"),
        (lambda plain: _field(plain, np.float32(0)), "has the fields .*sum.low of sum, float32"),
        (lambda plain: _field(plain, np.zeros(2)), r"different shapes, \[\(\), \(2,\)\]"),
    ],
)
def test_damage_is_refused_even_under_a_right_checksum(damage, message):
    plain = example().__getstate__()
    damage(plain)
    with pytest.raises(ValueError, match="damaged: its checksum"):
        loaded(plain)
    with pytest.raises(ValueError, match=f"damaged: .*{message}"):
        loaded(plain | {"checksum": stored.checksum(plain)})


def test_a_flipped_bit_is_noticed():
    data, peak = pickle.dumps(example()), np.float64(9 / 7)
    with pytest.raises(ValueError, match="damaged: its checksum"):
        pickle.loads(data.replace(peak.tobytes(), np.nextafter(peak, 2).tobytes(), 1))
