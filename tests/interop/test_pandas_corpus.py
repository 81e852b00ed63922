"""Functions in pandas's own idioms do under `fuse` what they do without it."""

import pytest
from support.libraries import need

need("pandas")

from support.corpus_frames import CORE, OTHERS  # noqa: E402
from support.frames import check, is_error  # noqa: E402

from warpfold.fusing.session import SMALL  # noqa: E402

ALL, LARGE = CORE | OTHERS, SMALL + 37


@pytest.mark.parametrize("function", ALL, ids=lambda x: x.__name__)
@pytest.mark.parametrize("rows", [30, LARGE])
def test_a_function_does_the_same(function, rows, monkeypatch):
    monkeypatch.setattr("warpfold.interop.pandas.dialect._FEWEST", SMALL)
    assert not is_error(check(function, lambda: ALL[function](rows), runs=3))


@pytest.mark.parametrize("function", CORE, ids=lambda x: x.__name__)
def test_the_core_compiles(function):
    assert not is_error(check(function, lambda: CORE[function](LARGE), strict=True))
