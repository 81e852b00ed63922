"""The statistic that docs/extending.md works through is one file, and serves every entry point."""

import re
import shutil
from pathlib import Path

from support.exact import run_python
from support.libraries import need

import warpfold as wf

PAGE = Path(__file__).parents[2] / "docs/extending.md"

USES = """
    import pickle, dask.array as da, numpy as np, pytest, torch, warpfold as wf
    from numpy.testing import assert_allclose
    x = np.arange(1.0, 13).reshape(4, 3)
    right = 1 / (1 / x).mean(0)
    assert_allclose(wf.reduce(x, ["hmean", "max"], 0).hmean, right)
    assert_allclose(wf.reduce(da.from_array(x, 2), "hmean", 0).compute(), right)
    with wf.options(device="sim"):
        assert_allclose(wf.reduce(x, "hmean", 0), right)
    assert wf.reduce(np.ma.masked_less(x[:2], 5), "hmean", 0).tolist() == [None, 5, 6]
    assert wf.reduce([2, np.nan], "hmean", skipna=True) == 2
    assert np.isnan(wf.reduce([2, np.nan], "hmean", skipna=True, min_count=2))

    accumulator = wf.Accumulator("hmean", 0)
    accumulator.update(x[:1])
    accumulator = pickle.loads(pickle.dumps(accumulator))
    accumulator.update(x[1:])
    assert_allclose(accumulator.result(), right)

    tensor = torch.tensor(x, requires_grad=True)
    assert torch.autograd.gradcheck(lambda t: wf.reduce(t, "hmean", 0), tensor)
    with pytest.raises(ValueError, match="hmean takes no weights"):
        wf.reduce(x, "hmean", weights=x)
    with pytest.raises(wf.TraceError, match="hmean of complex numbers"):
        wf.reduce(x * 1j, "hmean")
    print(*accumulator.__getstate__()["runs"][0]["fields"]["hmean"])
"""


def test_the_worked_statistic(tmp_path):
    need("torch", load=False), need("dask", load=False)
    blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.S | re.M)
    (source,) = (block for block in blocks if "HMEAN" in block)
    package = shutil.copytree(Path(wf.__file__).parent, tmp_path / "warpfold")
    (package / "statistics/builtin/hmean.py").write_text(source, "utf-8")
    assert run_python(USES, PYTHONPATH=str(tmp_path)) == "hmean.count hmean.reciprocals"
