"""An accumulator as plain data, which every later release must load. docs/accumulator.md has
the format.

To change what a reducer's fields are or mean, raise VERSION, and have `from_plain` convert the
data of each older version. The stored states in the tests fail until it does.
"""

from __future__ import annotations

import itertools
import pickle
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from warpfold.api.accumulator.origin import Origin
from warpfold.api.accumulator.settings import Settings, checked_settings
from warpfold.graph.dtypes import Array, DType, element_dtype, is_complex
from warpfold.reducers.custom import Composition, Reducer
from warpfold.streaming.recipe import DTypes, StateFormat
from warpfold.streaming.states import StoredState
from warpfold.streaming.stream import Run, Stream

VERSION = 2

_FUNCTIONS = ("combine", "lift", "finish")
_UNSIGNED_ABSMAX = ("absmax", "max.value", "i", "u")


#: From a statistic, and a field as "reducer.name", to the field's place in a state.
_Places = dict[str, dict[str, int]]


def _named_places(settings: Settings, stored: StateFormat, dtypes: DTypes) -> _Places:
    """Names the fields of each statistic, shared ones too, so that sharing is free to change."""
    statistics = settings.statistics
    if isinstance(statistics, tuple):
        alone = {name: settings._replace(statistics=name).states() for name in statistics}
        counts = {name: len(states.format(dtypes).reducers) for name, states in alone.items()}
    else:
        counts = {statistics if isinstance(statistics, str) else "Reducer": len(stored.reducers)}
    uses = zip(stored.reducers, stored.state.places, strict=True)
    has_parts = any(map(is_complex, dtypes.inputs))
    named: _Places = {statistic: {} for statistic in counts}
    for statistic, own in named.items():
        for use, places in itertools.islice(uses, counts[statistic]):
            names = [f"{use.label}.{name}" for name in use.algebra.names]
            # A reducer comes a second time for the imaginary part. Counts are of whole elements.
            if has_parts and names[0] in own and use.name != "count":
                names = [f"imag.{name}" for name in names]
            own.update(zip(names, places, strict=True))
    return named


def to_plain(settings: Settings, stream: Stream, origin: Origin) -> dict[str, Any]:
    plain: dict[str, Any] = {"version": VERSION, **settings._asdict()}
    if isinstance(settings.statistics, Reducer):
        plain["statistics"] = _plain_reducer(settings.statistics)
    plain |= {"dtypes": (), "weights": None, "masked": False, "runs": []}
    labels = None if origin.labels is None else pickle.dumps(origin.labels)
    plain |= {"namespace": origin.namespace, "labels": labels}
    if stream.runs:
        inputs, weights, plain["masked"] = dtypes = stream.runs[0].state.dtypes
        places = _named_places(settings, stream.states.format(dtypes), dtypes)
        plain["dtypes"] = tuple(dtype.name for dtype in inputs)
        plain["weights"] = None if weights is None else weights.name
        plain["runs"] = [_plain_run(run, places) for run in stream.runs]
    return plain | {"checksum": checksum(plain)}


def _plain_reducer(reducer: Reducer) -> dict[str, Any]:
    parts = {name: getattr(reducer, name) for name in ("identity", *_FUNCTIONS)}
    for name, part in parts.items():
        try:
            pickle.dumps(part)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise pickle.PicklingError(
                f"cannot pickle this accumulator, since its Reducer's {name} cannot be imported: "
                f"define {part!r} by name, at the top level of a module"
            ) from error
    return parts | {"commutative": bool(reducer.commutative)}


def _plain_run(run: Run, places: _Places) -> dict[str, Any]:
    copies = [field.copy() for field in run.state.fields]
    fields = {
        statistic: {name: copies[at] for name, at in own.items()}
        for statistic, own in places.items()
    }
    return {"pieces": run.pieces, "length": run.state.length, "fields": fields}


def checksum(plain: dict[str, Any]) -> int:
    """The CRC-32 of everything else."""
    total = 0
    for part in _contents({key: value for key, value in plain.items() if key != "checksum"}):
        total = zlib.crc32(part, total)
    return total


def _contents(value: Any) -> Iterator[Any]:
    """Yields the bytes to checksum. They depend on no release or array layout."""
    if isinstance(value, dict):
        yield from _contents(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}]".encode()
        for item in value:
            yield from _contents(item)
    elif isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype.name}{value.shape}".encode()
        bits = np.asarray(value, value.dtype.newbyteorder("=")).view(f"u{value.itemsize}")
        yield np.ascontiguousarray(bits, f"<u{value.itemsize}").reshape(-1)
    elif not callable(value):
        yield f"{value};".encode()


def from_plain(plain: Any) -> tuple[Settings, Stream, Origin]:
    version = plain.get("version") if isinstance(plain, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f"this stored accumulator has the unknown format version {version!r}")
    if version > VERSION:
        raise ValueError(
            f"this stored accumulator has format version {version}, and this release of warpfold "
            f"reads up to version {VERSION}: upgrade warpfold"
        )
    try:
        if plain["checksum"] != checksum(plain):
            raise ValueError("its checksum does not match its contents")
        settings, stream = _load(plain)
        namespace, labels = plain["namespace"], plain["labels"]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"this stored accumulator is damaged: {cause}") from error
    return settings, stream, Origin(namespace, labels and pickle.loads(labels))


def _load(plain: dict[str, Any]) -> tuple[Settings, Stream]:
    statistics, *options = (({"groups": None} | plain)[name] for name in Settings._fields)
    if isinstance(statistics, dict):
        statistics = Reducer(**statistics)
    settings = checked_settings(statistics, *options)
    states = settings.states()
    if not plain["runs"]:
        return settings, Stream(states)
    weights = None if plain["weights"] is None else _dtype(plain["weights"])
    dtypes = DTypes(tuple(map(_dtype, plain["dtypes"])), weights, bool(plain["masked"]))
    stored = states.format(dtypes)
    places = _named_places(settings, stored, dtypes)
    given = plain["runs"]
    if plain["version"] == 1:
        given = [_from_version_1(run, dtypes, stored, places) for run in given]
    runs = tuple(_load_run(run, dtypes, stored, places) for run in given)
    shapes = {field.shape for run in runs for field in run.state.fields}
    if len(shapes) > 1:
        raise ValueError(f"its fields have different shapes, {sorted(shapes)}")
    if settings.groups is not None and settings.groups not in (shape := shapes.pop()):
        raise ValueError(
            f"its fields have shape {shape}, with no axis for {settings.groups} groups"
        )
    return settings, Stream(states, runs, sum(run.state.length for run in runs))


def _from_version_1(
    run: dict[str, Any], dtypes: DTypes, stored: StateFormat, places: _Places
) -> dict[str, Any]:
    """The same run in the fields of version 2."""
    fields = {statistic: dict(own) for statistic, own in run["fields"].items()}
    for statistic, own in fields.items():
        for name, at in places[statistic].items():
            dtype, old = stored.state.block[at].dtype, own.get(name)
            if name.endswith("origin"):
                # Moments were taken from 0, and the unit of nothing but zeros was below 1.
                unit = name.replace("origin", "unit")
                own[name] = np.zeros(own[unit].shape, dtype)
                own[unit] = np.maximum(own[unit], 1)
            elif name.startswith(Composition.name):
                own[name] = own.pop(name.replace(Composition.name, "Reducer"))
            elif statistic == "Reducer" and old is not None and np.can_cast(old.dtype, dtype):
                own[name] = old.astype(dtype)
            elif (statistic, name, dtypes.inputs[0].kind, dtype.kind) == _UNSIGNED_ABSMAX:
                # The lowest integer stood for no elements too.
                own[name] = np.where(own["count.count"] > 0, own[name].astype(dtype), 0)
    return run | {"fields": fields}


def _dtype(name: str) -> DType:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  # It teaches NumPy the name.
    return element_dtype(np.dtype(name))


def _load_run(run: dict[str, Any], dtypes: DTypes, stored: StateFormat, places: _Places) -> Run:
    pieces, length = run["pieces"], run["length"]
    if type(pieces) is not int or type(length) is not int or pieces < 1 or length < 0:
        raise ValueError(f"a run has {pieces!r} pieces and length {length!r}")
    expected = {
        f"{name} of {statistic}, {stored.state.block[at].dtype.name}"
        for statistic, own in places.items()
        for name, at in own.items()
    }
    found = {
        f"{name} of {statistic}, {field.dtype.name}"
        for statistic, own in run["fields"].items()
        for name, field in own.items()
    }
    if found != expected:
        raise ValueError(
            f"it has the fields {sorted(found - expected)} "
            f"where its statistics need {sorted(expected - found)}"
        )
    arrays: dict[int, Array] = {
        at: run["fields"][statistic][name]
        for statistic, own in places.items()
        for name, at in own.items()
    }
    # Copies, since pickle may hand over buffers that their owner goes on using.
    fields = tuple(np.array(arrays[at], x.dtype) for at, x in enumerate(stored.state.block))
    return Run(pieces, StoredState(fields, dtypes, length))
