"""Comparing xarray's objects."""


def assert_same(got, expected):
    """Close values, and the same type, dtypes, names, coordinates, indexes and attributes."""
    import xarray as xr

    assert type(got) is type(expected)
    if isinstance(got, dict):
        assert list(got) == list(expected)
        for key in got:
            assert_same(got[key], expected[key])
        return
    got, expected = got.compute(), expected.compute()
    xr.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-13)
    xr.testing.assert_identical(xr.zeros_like(got), xr.zeros_like(expected))
    if isinstance(got, xr.DataArray):
        assert got.dtype == expected.dtype
    else:
        assert list(got.dtypes.items()) == list(expected.dtypes.items())
