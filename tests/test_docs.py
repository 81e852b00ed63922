"""The examples in the docs, and the demo, run as written."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/fuse.md", "docs/reductions.md"])
def test_examples_run(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    exec("\n".join(blocks), {"__name__": "example"})


def test_demo_shows_time_and_error(capsys):
    runpy.run_path(str(ROOT / "examples/demo.py"))["main"](rows=20_000, columns=40)
    (row,) = re.findall(r"^column_statistics .*", capsys.readouterr().out, re.MULTILINE)
    numpy_error, own_error = map(float, row.split()[-2:])
    assert own_error <= 0.5 < numpy_error
