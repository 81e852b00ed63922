"""The examples in the docs, and the demo, run as written."""

import re
import runpy
from pathlib import Path

import pytest
from support.libraries import need

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/tutorial.md",
        "docs/fuse.md",
        "docs/reductions.md",
        "docs/groups.md",
        "docs/scans.md",
        "docs/order.md",
        "docs/windows.md",
        "docs/ewm.md",
        "docs/accumulator.md",
        "docs/numpy-arrays.md",
        "docs/pytorch.md",
        "docs/dask.md",
        "docs/xarray.md",
        "docs/pandas.md",
        "docs/kernels.md",
        "docs/simulator.md",
        "docs/ir.md",
        "docs/tuning.md",
        "docs/gpus.md",
    ],
)
def test_examples_run(page, tmp_path):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    for library in re.findall(r"^import (torch|dask|xarray|pandas)\b", text, re.MULTILINE):
        need(library, load=False)
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks), encoding="utf-8")
    runpy.run_path(str(script))


KERNEL_EXAMPLES = {
    "attention": "".join(f"schedule {n}: close to NumPy: True\n" for n in range(3)),
    "look_back_scan": "".join(f"schedule {n}: [ 1  3  6 10] ... 500500\n" for n in range(3)),
    "matrix_row_sums": "equal to NumPy: True\n",
    "softmax": "within 1e-6 of float64: True\n",
    "vector_reduction": "equal to NumPy: True\ntotal: 134209536\n",
    "workgroup_sum": (
        "by kind:   [ 32896  98432 163968 205204]\n"
        "by region: [ 32896  98432 163968 205204]\n"
        "total:     500500\n"
    ),
}


@pytest.mark.parametrize("name", KERNEL_EXAMPLES)
def test_kernel_example(name, capsys):
    runpy.run_path(str(ROOT / f"examples/kernels/{name}.py"), run_name="__main__")
    assert capsys.readouterr().out == KERNEL_EXAMPLES[name]


def test_the_racy_example_gets_the_report_that_the_docs_show(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    runpy.run_path("examples/kernels/race.py", run_name="__main__")
    page = (ROOT / "docs/simulator.md").read_text(encoding="utf-8")
    assert f"```text\n{capsys.readouterr().out}```" in page


def test_demo_shows_time_and_error(capsys):
    runpy.run_path(str(ROOT / "examples/demo.py"))["main"](rows=20_000, columns=40)
    (row,) = re.findall(r"^column_statistics .*\d$", capsys.readouterr().out, re.MULTILINE)
    numpy_error, own_error = map(float, row.split()[-2:])
    assert own_error <= 0.5 < numpy_error


def test_the_readme_and_the_site_list_every_page_in_the_same_order():
    readme = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Documentation")[2]
    listed = re.findall(r"^\| \[.*?\]\((?:docs/)?(.*?)\)", readme, re.MULTILINE)
    navigation = re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    assert navigation == ["index.md", *listed]
    assert {page.name for page in ROOT.glob("docs/*.md")} <= set(listed)
