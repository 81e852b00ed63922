"""Kernels on disk, as one process leaves them and the next finds them."""

import hashlib
import os
import shutil
import stat
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.exact import run_python

import warpfold as wf
from warpfold.runtime import disk_cache

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and modes")

COMPILED, LOADED = "9900 True", "9900 False"


def run(cache, first="", operator="*", **environment):
    """The result that a new process prints, and whether it had to compile."""
    code = f"""
import os, sys, numpy as np, warpfold as wf
{textwrap.dedent(first)}
total = wf.fuse(lambda x: (x {operator} 2).sum())(np.arange(100))
print(total, "warpfold.generate.cpu" in sys.modules)
"""
    return run_python(code, WARPFOLD_CACHE_DIR=str(cache), **environment)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    assert run(folder) == COMPILED
    (path,) = folder.iterdir()
    return path


@pytest.fixture
def kernel(original, tmp_path):
    """The one file of a cache."""
    (tmp_path / "cache").mkdir()
    return Path(shutil.copy(original, tmp_path / "cache"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """This process's cache."""
    monkeypatch.setenv("WARPFOLD_CACHE_DIR", str(tmp_path / "new" / "cache"))
    return tmp_path / "new" / "cache"


def key(number):
    return hashlib.sha256(str(number).encode()).hexdigest()


def test_a_second_process_loads_the_same_kernel_and_no_other(kernel):
    assert run(kernel.parent) == LOADED
    assert run(kernel.parent, operator="+") == "5150 True"
    (other,) = set(kernel.parent.iterdir()) - {kernel}
    other.replace(kernel)
    assert run(kernel.parent) == COMPILED


def test_a_damaged_kernel_is_compiled_again_and_replaced(kernel):
    sound = kernel.read_bytes()
    kernel.write_bytes(sound[:200] + bytes(100) + sound[300:])
    assert run(kernel.parent) == COMPILED
    assert run(kernel.parent) == LOADED


def test_no_damage_goes_unnoticed(folder):
    disk_cache.write(key(0), b"machine code")
    (path,) = folder.iterdir()
    sound = path.read_bytes()
    cut = [sound[:at] for at in range(len(sound))]
    flipped = [sound[:at] + bytes([x ^ 1]) + sound[at + 1 :] for at, x in enumerate(sound)]
    for damaged in [*cut, *flipped, sound + b"\0", bytes(len(sound))]:
        path.write_bytes(damaged)
        assert disk_cache.read(key(0)) is None
    path.write_bytes(sound)
    assert disk_cache.read(key(0)) == b"machine code"


@on_linux
def test_only_a_file_that_no_one_else_could_write_is_read(folder, monkeypatch):
    disk_cache.write(key(0), b"code")
    (path,) = folder.iterdir()
    assert [stat.S_IMODE(x.stat().st_mode) for x in (folder, path)] == [0o700, 0o600]
    for mode, expected in (0o620, None), (0o602, None), (0o644, b"code"):
        path.chmod(mode)
        assert disk_cache.read(key(0)) == expected
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert disk_cache.read(key(0)) is None


@pytest.mark.parametrize(
    "difference",
    [
        # The same vector width, so that only the processor tells the two kernels apart.
        """
        import llvmlite.binding as llvm
        features = llvm.get_host_cpu_features()
        features["popcnt" if "popcnt" in features else "crc"] ^= True
        llvm.get_host_cpu_features = lambda: features
        """,
        "import llvmlite; llvmlite.__version__ += '.1'",
    ],
    ids=["processor", "llvmlite"],
)
def test_code_that_was_built_for_something_else_is_not_loaded(kernel, difference):
    assert run(kernel.parent, difference) == COMPILED
    assert len(os.listdir(kernel.parent)) == 2


def test_another_version_shares_no_code_even_if_installed_under_a_running_process(kernel, tmp_path):
    package = shutil.copytree(Path(wf.__file__).parent, tmp_path / "site" / "warpfold")
    elsewhere = {"PYTHONPATH": str(package.parent)}
    assert run(kernel.parent, **elsewhere) == LOADED
    # As installers do, it leaves an old time of modification.
    install = f"""
        import pathlib, time
        time.sleep(0.05)
        path = pathlib.Path({str(package / "generate" / "cpu.py")!r})
        path.write_text(path.read_text() + "# A later version.")
        os.utime(path, (0, 0))
    """
    assert run(kernel.parent, install, **elsewhere) == COMPILED
    assert os.listdir(kernel.parent) == [kernel.name]
    assert run(kernel.parent, **elsewhere) == COMPILED
    assert len(os.listdir(kernel.parent)) == 2


def test_the_key_covers_what_the_code_generator_imports_and_no_layer_above():
    code = """
        import sys, types
        # In the place of the package's own __init__, which would import the layers above.
        package = sys.modules["warpfold"] = types.ModuleType("warpfold")
        package.__path__ = [{!r}]
        import warpfold.generate.cpu, warpfold.targets.cpu
        files = {{x.__file__ for name, x in sys.modules.items() if name.startswith("warpfold.")}}
        from warpfold.runtime import fingerprint
        covered = set(fingerprint._sources())
        above = [x for x in covered if "statistics" in x or "frontends" in x]
        print(len(files) > 50, *files - covered, *above)
    """
    assert run_python(code.format(*wf.__path__)) == "True"


def test_a_file_in_the_place_of_the_directory_is_left_alone(tmp_path):
    (tmp_path / "file").write_text("mine")
    assert run(tmp_path / "file") == COMPILED
    assert (tmp_path / "file").read_text() == "mine"


def test_a_directory_in_the_place_of_a_kernel_is_left_alone(kernel):
    kernel.unlink()
    kernel.mkdir()
    assert run(kernel.parent) == COMPILED
    assert os.listdir(kernel.parent) == [kernel.name] and kernel.is_dir()


@on_linux
def test_a_directory_that_cannot_be_written_is_still_read(kernel):
    # Without its capabilities, root too obeys the modes.
    obey_modes = """
        import ctypes
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, nothing) == 0
    """
    kernel.parent.chmod(0o500)
    assert run(kernel.parent, obey_modes) == LOADED
    assert run(kernel.parent, obey_modes, operator="+") == "5150 True"
    assert os.listdir(kernel.parent) == [kernel.name]
    kernel.parent.chmod(0o700)


@on_linux
def test_a_write_that_runs_out_of_room_leaves_nothing(tmp_path):
    no_room = """
        import resource
        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    """
    assert run(tmp_path / "cache", no_room) == COMPILED
    assert os.listdir(tmp_path / "cache") == []


@on_linux
def test_a_user_without_a_home_writes_nothing(tmp_path):
    homeless = f"""
        import pwd
        os.chdir({str(tmp_path)!r})
        os.environ.pop("HOME", None)
        pwd.getpwuid = {{}}.__getitem__
    """
    assert run("", homeless, XDG_CACHE_HOME="") == COMPILED
    assert os.listdir(tmp_path) == []


def test_processes_that_compile_into_one_directory_at_once(original, tmp_path):
    (tmp_path / "ready").mkdir()
    together = f"""
        import pathlib, time
        ready = pathlib.Path({str(tmp_path / "ready")!r})
        (ready / str(os.getpid())).touch()
        while len(os.listdir(ready)) < 4:
            time.sleep(0.001)
    """
    with ThreadPoolExecutor(4) as pool:
        printed = set(pool.map(run, [tmp_path / "cache"] * 4, [together] * 4))
    assert printed <= {COMPILED, LOADED}
    assert os.listdir(tmp_path / "cache") == [original.name]
    assert run(tmp_path / "cache") == LOADED


@on_linux
def test_processes_that_write_read_and_evict_at_once(folder):
    code = """
        import multiprocessing, random
        from warpfold.runtime import disk_cache
        def churn(seed):
            hits = 0
            for number in random.Random(seed).choices(range(40), k=300):
                key, code = f"{number:064x}", bytes([number]) * 5000
                found = disk_cache.read(key)
                assert found in (None, code)
                hits += found == code
                disk_cache.write(key, code)
            return hits
        with multiprocessing.get_context("fork").Pool(8) as pool:
            print(sum(pool.map(churn, range(8))))
    """
    assert 0 < int(run_python(code, WARPFOLD_CACHE_MIB="1")) < 8 * 300
    assert {path.suffix for path in folder.iterdir()} == {".kernel"}
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 2**20 / 16


def test_the_limit_removes_what_was_used_least_recently_and_only_kernels(folder, monkeypatch):
    monkeypatch.setenv("WARPFOLD_CACHE_MIB", "1")
    folder.mkdir(parents=True)
    foreign, abandoned = folder / "0.kernel", folder / f"{key(1)}.kernel.{'0' * 16}"
    for path in foreign, abandoned:
        path.write_bytes(bytes(10_000))
    for number in range(300):
        disk_cache.write(key(number), bytes(10_000))
        os.utime(folder / f"{key(number)}.kernel", (number, number))
        assert disk_cache.read(key(0)) is not None
        if number == 0:
            os.utime(abandoned, (0, 0))
    assert 0.8 < sum(entry.size for entry in disk_cache.entries()) / 2**20 <= 1
    assert disk_cache.read(key(299)) is not None and disk_cache.read(key(2)) is None
    assert foreign.exists() and not abandoned.exists()


def test_a_limit_of_zero_turns_the_cache_off(folder, monkeypatch):
    disk_cache.write(key(0), b"code")
    monkeypatch.setenv("WARPFOLD_CACHE_MIB", "0")
    disk_cache.write(key(1), b"code")
    assert disk_cache.read(key(0)) is None
    assert len(os.listdir(folder)) == 1
