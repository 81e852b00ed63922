"""Under `strict`, what cannot be compiled raises an error that says what to do."""

import math
import operator

import numpy as np
import pytest
from support.tracing import fuse_strictly

import warpfold as wf

#: The function, then words from the operation's name and from the way out.
UNCOMPILABLE = [
    (lambda x: np.sort(x), "np.sort", "apply it to the result"),
    (lambda x: np.fft.fft(x), "np.fft.fft", "apply it to the result"),
    (lambda x: x.byteswap(), "ndarray.byteswap", "read in place"),
    (lambda x: np.tensordot(x, x, 1), "product of matrices", "outside"),
    (lambda x: np.einsum("ii", x), "letter twice", "diagonal"),
    (lambda x: np.einsum(x, [0, 1]), "lists of axes", "string"),
    (lambda x: np.pad(x, 1, "mean"), "np.pad", "np.concatenate"),
    (lambda x: np.insert(x, [0, 1], 0), "np.insert", "np.concatenate"),
    (lambda x: np.repeat(x, [1, 2], 0), "np.repeat", "before the call"),
    (lambda x: x.sort(), "ndarray.sort", "apply it to the result"),
    (lambda x: x.sum().item(), "ndarray.item", "apply it to the result"),
    (lambda x: np.add.at(x, 0, 1), "write to an argument", "x.copy()"),
    (lambda x: np.divide.at(x * 1, [0, 0], 2), "np.divide.at", "wf.Reducer"),
    (lambda x: np.add.at(x.astype(int), [0, 0], 0.5), "float64 into int64", "Cast"),
    (lambda x: np.histogram(x, "auto"), "bins='auto'", "Pass a number"),
    (lambda x: np.interp(x, [0, 1], [0, 1], period=2), "period=", "x % period"),
    (lambda x: np.subtract.reduce(x), "np.subtract.reduce", "wf.Reducer"),
    (lambda x: np.frompyfunc(abs, 1, 1)(x), "a call of abs", "apply it to the result"),
    (lambda x: 1 if x.sum() > 0 else 2, "`if`", "np.where"),
    (lambda x: math.sqrt(x.sum()), "Python number", "NumPy's functions"),
    (lambda x: x[: x.argmax()], "bound of a slice", "where="),
    (lambda x: ["a", "b"][x.argmax()], "index into a list", "as an array"),
    (lambda x: np.arange(4)[x.argmax()], "indexing an ordinary array", "as an argument"),
    (lambda x: f"{x.sum():.2f}", "Python number", "result"),
    (lambda x: x[x > 0], "boolean indexing", "where="),
    (lambda x: x[:, x[0] > 0], "boolean indexing", "where="),
    (lambda x: x[[True, False]], "constant mask", "np.nonzero"),
    (lambda x: x[[x[0].argmax(), x[1].argmax()]], "a list of traced values", "np.stack"),
    (lambda x: np.cumsum([x[0], x[1]]), "a list of traced values", "np.stack"),
    (lambda x: x.trace(), "ndarray.trace", "np.arange"),
    (lambda x: np.where(x), "np.where with one argument", "np.where(condition, x, y)"),
    (lambda x: wf.sum([x.min(), x.max()]), "np.array", "np.stack"),
    (lambda x: x + [x[0], x[1]], "np.array", "np.stack"),  # noqa: RUF005
    (lambda x: operator.isub(x, 1), "write to an argument", "x.copy()"),
    (lambda x: operator.setitem(x.T[1:], 0, 1), "write to an argument", "x.copy()"),
    (lambda x: np.exp(x, out=x), "write to an argument", "x.copy()"),
    (lambda x: np.add(x, 1, where=x > 0), "where= without out=", "np.where"),
    (lambda x: x.view("u1"), "view of float64 as uint8", "before the call"),
    (lambda x: x.ravel("K"), "order 'K'", "'C' or 'F'"),
    (lambda x: x @ x, "product of matrices", "outside"),
    (lambda x: np.linalg.norm(x, 2), "matrix norm", "np.linalg.norm"),
    (lambda x: np.concatenate([x], out=x * 1), "np.concatenate with out=", "Leave"),
    (lambda x: np.add(x, x, signature="dd->d"), "np.add with signature=", "Leave"),
    (lambda x: x.dot(x[0], out=x[0] * 1), "np.dot with out=", "Leave"),
]


@pytest.mark.parametrize(("function", "operation", "remedy"), UNCOMPILABLE)
def test_the_error_names_the_operation_the_line_and_a_way_out(function, operation, remedy):
    x = np.ones((2, 2))
    with pytest.raises(wf.TraceError) as caught:
        fuse_strictly(function)(x)
    first, place, source, last = caught.value.description.splitlines()
    assert first.startswith("cannot compile")
    assert operation in first
    assert place.endswith(f"{__file__}:{function.__code__.co_firstlineno}")
    assert "lambda x:" in source
    assert remedy in last
    assert (x == 1).all()


def test_a_value_outlives_its_call():
    kept = []
    fuse_strictly(lambda x: kept.append(x + 1))(np.ones(3))
    assert type(kept[0]) is np.ndarray
    assert kept[0].tolist() == [2, 2, 2]


class Tensor:
    requires_grad = True

    def __array__(self, dtype=None, copy=None):
        return np.ones(3)


ROUTES = {
    "direct": wf.sum,
    "in a list": lambda value: wf.sum([value, value]),
    "mask": lambda value: wf.sum(np.ones(3), where=value),
    "reducer input": lambda value: wf.reduce((value,), wf.Reducer(identity=0, combine=np.add)),
    "argument": fuse_strictly(lambda value: value.sum()),
    "nested argument": lambda value: fuse_strictly(lambda d: d["x"].sum())({"x": value}),
    "closure": lambda value: fuse_strictly(lambda x: (x + value).sum())(np.ones(3)),
    "closure in where": lambda value: fuse_strictly(lambda x: np.where(x, value, 0))(np.ones(3)),
}


@pytest.mark.parametrize("route", ROUTES)
def test_no_gradient_is_dropped(route):
    with pytest.raises(TypeError, match=r"detach\(\)"):
        ROUTES[route](Tensor())


@pytest.mark.parametrize("dtype", ["O", "U1", "m8[s]", "M8[s]", "i4, f4"])
def test_unsupported_dtypes(dtype):
    for call in (
        lambda: wf.prod(np.zeros(3, dtype)),
        lambda: wf.sum(np.zeros(3), dtype=dtype),
        lambda: fuse_strictly(lambda x: x.astype(dtype))(np.zeros(3)),
    ):
        with pytest.raises(TypeError, match="is not supported"):
            call()


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [((), {}, "missing"), ((1,), {"axes": 0}, "axes"), ((1, 0), {"axis": 0}, "multiple values")],
)
def test_bad_arguments_name_the_function(args, keywords, message):
    with pytest.raises(TypeError, match=rf"^nansum\(\).*{message}"):
        wf.nansum(*args, **keywords)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: wf.var(x, ddof=None), "ddof must be a number"),
        (lambda x: wf.sum(x, where=None), "where must be"),
        (lambda x: wf.std(x, 0, out=np.zeros(3, int)), "std gives floats"),
        (lambda x: wf.nanmean(x, dtype=int), "nanmean gives floats"),
        (lambda x: wf.logsumexp(x, dtype=int), "logsumexp gives floats"),
        (lambda x: fuse_strictly(lambda y: y.view("u4"))(x.astype(">f4")), "a view of float32"),
        (fuse_strictly(lambda x: np.zeros_like(x, np.int32, "C")), "np.zeros_like with these arg"),
        (lambda x: fuse_strictly(np.add).source(x, target=x), "your own target"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(TypeError, match=message):
        call(np.ones((2, 3)))
