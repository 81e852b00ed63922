"""`np.cov` and `np.corrcoef` under `fuse`."""

import numpy as np
import pytest
from support.differential import assert_does_the_same
from support.exact import assert_same, sample
from support.tracing import fuse_strictly

import warpfold as wf

COMPILED = {
    "two lines": lambda x: (np.cov(x[:, 0], x[:, 1]), np.corrcoef(x[1:, 0], x[:-1, 0])[0, 1]),
    "rows": lambda x: (np.cov(x.T, bias=True), np.corrcoef(x.T)),
    "a bias of None is not 0": lambda x: np.cov(x.T, bias=None),
    "columns": lambda x: np.cov(x[:, :1], x[:, 1:], rowvar=False, ddof=2),
    "a second row stays one": lambda x: np.cov(x[:, 0], x[None, :, 1], rowvar=False),
}
IN_NUMPY = {
    "many": np.cov,
    "one": lambda x: np.cov(x[:, 0]),
    "weights": lambda x: np.cov(x.T, aweights=np.arange(len(x))),
    "complex": lambda x: np.corrcoef(x.T + 1j * x.T[::-1]),
}


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("name", COMPILED)
def test_a_few_variables_compile(name, dtype):
    assert_does_the_same(COMPILED[name], lambda: [sample((41, 3), dtype)], strict=True)


@pytest.mark.parametrize("name", IN_NUMPY)
def test_the_rest_run_in_numpy(name):
    assert_does_the_same(IN_NUMPY[name], lambda: [sample((41, 3))])
    with pytest.raises(wf.TraceError):
        fuse_strictly(IN_NUMPY[name])(sample((41, 3)))


def test_a_constant_or_an_infinity_has_no_correlation():
    x = np.array([[1, 2, 4], [0.1, 0.1, 0.1], [0, np.inf, 1], [-2, -4, -8]])
    expected = np.full((4, 4), np.nan)
    expected[::3, ::3] = [[1, -1], [-1, 1]]
    assert_same(fuse_strictly(np.corrcoef)(x), expected, within=2)


def test_lines_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="same number"):
        fuse_strictly(np.cov)(np.ones(4), np.ones(5))


def test_enough_observations_give_no_warning(recwarn):
    x = sample((41, 3))
    fused = fuse_strictly(lambda x: np.cov(x.T, None, True, False, 5))
    np.testing.assert_allclose(fused(x), np.cov(x.T, ddof=5))
    for spread in (lambda x: np.std(x.T, 1, None, None, 5), lambda x: np.var(x.T, 1, correction=5)):
        np.testing.assert_allclose(fuse_strictly(spread)(x), spread(x))
    assert not recwarn
