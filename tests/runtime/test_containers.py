"""How many threads a process takes when it may not have the whole machine."""

import os
import sys

import pytest
from support.exact import run_python

from warpfold.runtime import cgroups

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs affinity and cgroups")

REDUCE = """
        import threading, numpy as np, warpfold as wf
        x = np.random.default_rng(0).standard_normal((2000, 2000))
        bits = hash((wf.sum(x), *wf.var(x, 0)))
        print(threading.active_count(), bits)
"""


@pytest.fixture(scope="module")
def bits():
    threads, bits = run_python(REDUCE, WARPFOLD_NUM_THREADS="3").split()
    assert threads == "3"
    return bits


def write_hierarchy(top, memberships, files):
    for name, text in {"memberships": memberships, **files}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{text}\n")


def test_affinity_limits_the_threads_and_changes_no_bit(bits):
    pin = f"""
        import os
        os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
    """
    assert run_python(pin + REDUCE) == f"1 {bits}"


def test_a_quota_limits_the_threads_of_a_large_machine_and_changes_no_bit(bits, tmp_path):
    write_hierarchy(tmp_path, "0::/", {"cpu.max": "350000 100000"})
    contain = f"""
        import os
        from warpfold.runtime import cgroups
        os.sched_getaffinity = lambda _: range(64)
        cgroups._MEMBERSHIPS = {str(tmp_path / "memberships")!r}
        cgroups._HIERARCHIES = {str(tmp_path)!r}
    """
    assert run_python(contain + REDUCE) == f"4 {bits}"


def test_without_threads_to_be_had_the_caller_does_everything(bits, tmp_path):
    refuse = """
        import threading
        threading.stack_size(1 << 60)
    """
    printed = run_python(
        refuse + REDUCE, WARPFOLD_NUM_THREADS="3", WARPFOLD_CACHE_DIR=str(tmp_path)
    )
    assert printed == f"1 {bits}"


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("memberships", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("0::/", {"cpu.max": ""}, None),
        ("0::/pod/box", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "800000 100000"}, 2),
        ("0::/pod/box", {"pod/cpu.max": "max 100000", "pod/box/cpu.max": "150000 50000"}, 3),
        ("0::/pod", {"other/cpu.max": "100000 100000"}, None),
        ("2:cpu:/\n0::/", version_1("cpu", -1), None),
        ("3:cpuset:/a\n2:cpu:/b", version_1("cpu/a", 100000) | version_1("cpu/b", 500000), 5),
        ("2:cpu,cpuacct:/docker/1f2e", version_1("cpu,cpuacct", 250000), 3),
    ],
)
def test_the_quota(memberships, files, cores, tmp_path, monkeypatch):
    write_hierarchy(tmp_path, memberships, files)
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", str(tmp_path / "memberships"))
    monkeypatch.setattr(cgroups, "_HIERARCHIES", str(tmp_path))
    assert cgroups.quota_in_cores.__wrapped__() == cores


def test_a_system_without_cgroups_has_no_quota(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", str(tmp_path / "missing"))
    assert cgroups.quota_in_cores.__wrapped__() is None
