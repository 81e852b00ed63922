"""The start and the end of a process."""

from support.exact import run_python


def test_import_loads_nothing_heavy():
    code = """
        import sys, warpfold
        heavy = {"llvmlite", "ml_dtypes", "platformdirs", "rich", "safetensors", "typer"}
        print(sorted(heavy & sys.modules.keys()))
    """
    assert run_python(code) == "[]"


def test_a_first_call_while_the_process_exits():
    code = """
        import atexit, numpy as np, warpfold as wf
        atexit.register(lambda: print(wf.sum(np.ones(4_000_000))))
    """
    assert run_python(code, WARPFOLD_NUM_THREADS="2", WARPFOLD_CACHE_MIB="0") == "4000000.0"
