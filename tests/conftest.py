"""Keeps the tests repeatable, and apart from the user's settings and kernel cache."""

import gc
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support.exact")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

MATRIX_FOLDERS = ("devices", "gradients", "interop", "targets")
MATRIX_FILES = re.compile(r"test_(.*devices|.*libraries|masked_arrays|on_gpus|scipy)\.py")
MATRIX_CASES = re.compile(r"\[.*(opencl|wgpu|fiber-|cuda)|_on_masked_arrays")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        folder = item.path.relative_to(Path(__file__).parent).parts[0]
        is_whole = folder in MATRIX_FOLDERS or MATRIX_FILES.fullmatch(item.path.name)
        if is_whole or MATRIX_CASES.search(item.name):
            item.add_marker("matrix")


def pytest_collection_finish():
    """Searching the tests and their libraries for garbage would take a tenth of the run."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def every_cpu_kernel_is_verified():
    """A first call has no time for it, so only the tests do it."""
    from warpfold.ir.verifier import verify
    from warpfold.targets import cpu

    def verified(kernels, processor, to_llvm=cpu.to_llvm):
        for kernel in kernels:
            verify(kernel)
        return to_llvm(kernels, processor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "to_llvm", verified)
        yield


@pytest.fixture(scope="session", autouse=True)
def every_graph_is_verified():
    """Each one that is traced or planned, and the expressions of each kernel."""
    from warpfold.graph.verifier import verify
    from warpfold.plan import planner, stages
    from warpfold.staging.staged import Staged

    def program(staged, program=Staged.program):
        verify(staged.outputs)
        return program(staged)

    def cut_into_jobs(outputs, *args, cut_into_jobs=planner.cut_into_jobs):
        verify(outputs)
        return cut_into_jobs(outputs, *args)

    def plan(*args, plan=planner.Plan):
        made = plan(*args)
        for kernel, has_own_loops in {(x.kernel, x.nest.has_own_loops) for x in made.launches}:
            if has_own_loops:
                verify(kernel.expressions, is_scalar=True)
            else:
                verify(stages.expressions(kernel.stages, kernel.stores), is_scalar=True)
        return made

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Staged, "program", program)
        patch.setattr(planner, "cut_into_jobs", cut_into_jobs)
        patch.setattr(planner, "Plan", plan)
        yield


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPFOLD_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        patch.delenv("WARPFOLD_DEVICE", raising=False)
        patch.delenv("WARPFOLD_NUM_THREADS", raising=False)
        yield


@pytest.fixture
def traces(monkeypatch):
    """One item for each call that has run its function's Python."""
    from warpfold.fusing import running

    seen, run = [], running.run
    monkeypatch.setattr(running, "run", lambda *args: seen.append(1) or run(*args))
    return seen
