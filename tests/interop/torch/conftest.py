import pytest
from support.libraries import need


@pytest.fixture(autouse=True)
def small_tensors_stand_for_large_ones(monkeypatch):
    need("torch").manual_seed(0)
    monkeypatch.setattr(need("warpfold.interop.torch.dialect"), "SMALL", 0)
