"""The array libraries that warpfold's adapters are tested against."""

import importlib
import importlib.util
import os

import pytest


def need(name, *, load=True):
    """The module. Without it the caller is skipped, or fails where CI is set."""
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        reason = f"needs {name}: install the extra 'libraries'"
        if os.environ.get("CI"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason, allow_module_level=True)
    return importlib.import_module(name) if load else None
