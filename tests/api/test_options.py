"""`wf.options` and the environment variables."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.exact import run_python

import warpfold as wf

SUM = "import numpy as np, warpfold as wf; print(wf.sum(np.arange(100.0)))"


def test_the_innermost_thread_count_is_used():
    code = """
        import threading, numpy as np, warpfold as wf
        x = np.ones(4_000_000)
        def count():
            wf.sum(x)
            print(threading.active_count(), end=" ")
        with wf.options(threads=5), wf.options(threads=1), wf.options(device="cpu"):
            count()
        count()
        with wf.options(threads=5):
            with wf.options(threads=1):
                pass
            count()
    """
    assert run_python(code, WARPFOLD_NUM_THREADS="3") == "1 3 5"


def test_options_end_with_their_block_and_stay_in_their_thread(monkeypatch):
    monkeypatch.setenv("WARPFOLD_DEVICE", "abacus")
    entered, seen = threading.Event(), threading.Event()

    def inside():
        with wf.options(device="cpu"):
            entered.set()
            seen.wait(60)
            return wf.sum(np.ones(3))

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(inside)
        assert entered.wait(60)
        try:
            with pytest.raises(ValueError, match="WARPFOLD_DEVICE is 'abacus'"):
                wf.sum(np.ones(3))
        finally:
            seen.set()
    assert result.result() == 3
    with pytest.raises(KeyError), wf.options(device="cpu"):
        raise KeyError
    with pytest.raises(ValueError, match="abacus"):
        wf.sum(np.ones(3))


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"threads": 0}, ValueError),
        ({"threads": 1.5}, TypeError),
        ({"device": "abacus"}, ValueError),
        ({"cores": 1}, TypeError),
    ],
)
def test_bad_options(keywords, error):
    with pytest.raises(error), wf.options(**keywords):
        pass


@pytest.mark.parametrize("text", ["0", "-1", "many", "1.5"])
def test_a_bad_thread_count_in_the_environment(monkeypatch, text):
    monkeypatch.setenv("WARPFOLD_NUM_THREADS", text)
    with pytest.raises(ValueError, match="WARPFOLD_NUM_THREADS"):
        wf.sum(np.ones(4_000_000))


def test_the_cache_directory_is_filled_reused_and_repaired(tmp_path):
    def run():
        assert run_python(SUM, WARPFOLD_CACHE_DIR=str(tmp_path)) == "4950.0"
        return {path: (path.stat().st_ino, path.read_bytes()) for path in tmp_path.iterdir()}

    first = run()
    assert first
    assert run() == first
    for path, (_, code) in first.items():
        path.write_bytes(code[: len(code) // 2])
    repaired = run()
    assert all(repaired[path][1] == code for path, (_, code) in first.items())


def test_a_cache_directory_that_cannot_be_made_does_no_harm(tmp_path):
    (tmp_path / "file").touch()
    assert run_python(SUM, WARPFOLD_CACHE_DIR=str(tmp_path / "file" / "cache")) == "4950.0"
