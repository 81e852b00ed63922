"""Reads and reductions at tensors of indices, and the fresh tensors that they are written to."""

import pytest
from support.libraries import need

import warpfold as wf
from warpfold.fusing import running

torch = need("torch")
tensors = need("support.tensors")
F = torch.nn.functional


def check(function, *args):
    tensors.compare(wf.fuse(function, strict=True), function, *args)


def ties(*shape):
    return torch.randint(-1, 3, shape).float().requires_grad_()


def rows(index, like):
    return index[:, None].expand(-1, like.shape[1])


USES = {
    "gather": lambda x, i: x.gather(0, rows(i, x)),
    "take_along_dim": lambda x, i: x.take_along_dim(i[:, None], 0),
    "index_select": lambda x, i: x.index_select(0, i),
    "index_select of columns": lambda x, i: x.index_select(1, i),
    "getitem": lambda x, i: x[i],
    "embedding": lambda x, i: F.embedding(i, x),
    "index_add": lambda x, i: x.index_add(0, i, x, alpha=2),
    "index_add_": lambda x, i: torch.zeros(4, 4).index_add_(1, i, x),
    "scatter_add": lambda x, i: x.scatter_add(0, rows(i, x), x),
    "index_reduce": lambda x, i: x.index_reduce(0, i, x, "mean"),
    "bincount": lambda x, i: i.bincount(x[0]),
}


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("name", USES)
def test_an_index_that_is_negative_or_too_large(name):
    for stray in (-1, 4, -5, *[2**32] * (name != "bincount")):
        check(USES[name], torch.randn(4, 4), torch.tensor([0, stray, 2, 0]))


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("how", ["sum", "prod", "mean", "amax", "amin"])
def test_ties_zeros_and_untouched_places(how, include_self):
    def reduced(x, index, source):
        return x.scatter_reduce(0, rows(index, x), source, how, include_self=include_self)

    x, index, source = ties(5, 9), torch.tensor([3, 0, 0, 3, 1, 3]), ties(6, 9)
    check(reduced, x, index, source)
    check(reduced, x.int() * 3, index, source.int())


@pytest.mark.parametrize(
    "pick",
    [
        lambda x, i: x[1, :, i],
        lambda x, i: x[i, 1:, None, -i],
        lambda x, i: x[..., i[:, None], i],
        lambda x, i: x[..., torch.arange(3), i],
        lambda x, i: x[torch.arange(3), :, torch.arange(3)],
        lambda x, i: x[torch.arange(3)[:, None], i.int()],
        lambda x, i: x[torch.arange(9), 0],
    ],
)
def test_where_the_axes_of_an_index_go(pick):
    check(pick, ties(4, 5, 6), torch.tensor([2, 0, 2]))


def test_every_name_for_a_fresh_tensor_sees_the_write():
    kept = []

    @wf.fuse
    def total(index, x):
        out = torch.zeros(3)
        before = out + x[0]
        kept.append(out)
        return out.index_add_(0, index, x), before

    result, before = total(torch.tensor([2, 0, 2]), torch.tensor([1.0, 2, 3]))
    assert result is kept[0]
    assert (result.tolist(), before.tolist()) == ([2, 0, 4], [1, 1, 1])


def test_a_view_of_a_fresh_tensor_sees_the_write():
    def total(index, x):
        out = torch.zeros(3)
        tail = out[1:]
        out.index_add_(0, index, x)
        return tail * 2

    tensors.compare(wf.fuse(total), total, torch.tensor([2, 0, 2]), torch.randn(3))


def test_a_repeated_call_makes_its_own_tensors_in_the_default_dtype():
    def made():
        return torch.zeros(3), torch.ones(2, 2) * 3, torch.full([2], 7), torch.arange(4)

    fused = wf.fuse(made, strict=True)
    for _ in range(4):
        tensors.assert_same(results := fused(), made())
        results[0].add_(1)
    torch.set_default_dtype(torch.float64)
    try:
        tensors.assert_same(fused(), made())
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_repeated_sum_by_index_is_not_recorded_again(monkeypatch):
    def total(x, index):
        return x.new_zeros(3, 2).scatter_add_(0, index[:, None].expand_as(x), x)

    fused = wf.fuse(total, strict=True)
    for _ in range(3):
        tensors.compare(fused, total, ties(5, 2), torch.randint(3, (5,)))
        monkeypatch.setattr(running, "new_session", None)


def test_bincount_follows_the_data_in_each_call():
    fused = wf.fuse(lambda x: torch.bincount(x + 1, minlength=3), strict=True)
    for top in (0, 0, 0, 5):
        assert fused(x := torch.tensor([0, top])).equal(torch.bincount(x + 1, minlength=3))


def test_an_embedding_module():
    check(torch.nn.Embedding(5, 3), torch.ones(2))
    check(torch.nn.Embedding(5, 3, padding_idx=-1), torch.tensor([[4, 0], [1, 1]]))


def test_an_embedding_that_writes_comes_after_earlier_reads():
    def clipped(index, weight):
        return weight.sum(), F.embedding(index, weight, max_norm=0.1)

    tensors.compare(wf.fuse(clipped), clipped, torch.tensor([1, 2]), torch.randn(4, 3))


def test_a_check_in_a_later_run_of_kernels():
    def picked(x, index):
        scale = (x + 1).sum().item()
        return (x * scale)[index + 1]

    for last in (1, 2):
        tensors.compare(wf.fuse(picked), picked, torch.randn(3), torch.tensor([0, last]))
