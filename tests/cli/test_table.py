import numpy as np
from safetensors.numpy import save_file

from warpfold.cli.report import report_file
from warpfold.cli.table import table_lines

LONG_NAME = "encoder.layer.0.attention.output.LayerNorm.weight"


def test_several_files(run):
    np.savez("a.npz", 重み=[1, np.nan, 3], holes=[np.nan, np.nan], step=2.5, z=[1j])
    np.savez("b.npz")
    assert run("a.npz", "b.npz").stdout.splitlines() == [
        "a.npz",
        "name   shape   dtype       min  max  mean  std  NaN  inf",
        "重み   3       float64       1    3     2    1    1    0",
        "holes  2       float64       -    -     -    -    2    0",
        "step   scalar  float64     2.5  2.5   2.5    0    0    0",
        "z      1       complex128  skipped: dtype complex128 is not supported",
        "",
        "b.npz",
        "no arrays",
    ]


def test_axis_gives_a_row_for_each_slice(run):
    np.savez("x.npz", weight=[[1.0, 3], [4, 8]], bias=[1.0, 2])
    result = run("x.npz", "--axis", "1")
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1:] == [
        "name    shape  dtype    index  min  max  mean  std  NaN  inf",
        "weight  2x2    float64  [0,:]    1    3     2    1    0    0",
        "weight  2x2    float64  [1,:]    4    8     6    2    0    0",
        "bias    2      float64  skipped: no axis 1 in a 1-d array",
    ]


def test_figures_go_under_the_name_in_a_narrow_terminal():
    np.savez("x.npz", **{LONG_NAME: [-1.234567e-5, 0.5]})
    assert list(table_lines(report_file("x.npz", None, lambda fraction: None), 80)) == [
        "x.npz",
        "name  shape  dtype",
        "           min  max      mean       std  NaN  inf",
        f"{LONG_NAME}  2  float64",
        "  -1.23457e-05  0.5  0.249994  0.250006    0    0",
    ]


def test_a_pipe_gets_whole_lines(run):
    np.savez("x.npz", **{LONG_NAME * 3: [1.0, 3.0]})
    row = run("x.npz").stdout.splitlines()[-1]
    assert row.split() == [LONG_NAME * 3, "2", "float64", "1", "3", "2", "1", "0", "0"]


def test_names_stay_text(run, arrays):
    name = "[red]:smile:\x1b[2J\n\x9b\u202e"
    shown = r"[red]:smile:\x1b[2J\n\x9b\u202e"
    save_file({name: np.ones(2)}, "x.safetensors")
    assert run("x.safetensors").stdout.splitlines()[2].startswith(f"{shown}  2  ")
    assert run(name).stderr.startswith(f"warpfold: {shown}: ")
    assert list(arrays("x.safetensors")) == [name]
