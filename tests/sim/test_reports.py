"""Each fault is reported with its line and threads, and its nearest correct twin is not."""

import threading

import numpy as np
import pytest
from support.kernel_bodies import launch

import warpfold as wf
from warpfold import gpu, ir


def line_of(location):
    return location.text.rstrip()


# The line at fault ends in `#`, and a related one in `##`. Then: grid, kind, the threads' x ids.
FAULTS = {
    "read after write": ("s[me] = me ##\nx[me] = s[63 - me] #", 1, "race", [0, 63]),
    "read after write, in one subgroup": ("s[me] = me ##\nx[me] = s[me ^ 1] #", 1, "race", [0, 1]),
    "a shuffle publishes no write": (
        "s[me] = me ##\ngpu.warp_sum(me)\nx[me] = s[me ^ 1] #", 1, "race", [0, 1],
    ),
    "write after read": (
        "s[me] = 1\ngpu.barrier()\ny = s[5] ##\nif me == 5:\n    s[5] = 2 #", 1, "race", [5, 0],
    ),
    "write after a read by another subgroup": (
        "y = gpu.warp_sum(x[me]) ##\nif me == 0:\n    x[40] = y #", 1, "race", [0, 40],
    ),
    "a flag is read by a thread that did not raise it": (
        "if me % 3 == 0:\n    s[0] = 1 ##\nx[me] = s[0] #", 1, "race", [1, 0],
    ),
    "one write by many": ("x[0] = me #", 1, "race", [63, 0]),
    "an update by many": ("x[0] += 1 #", 1, "race", [0, 63]),
    "a barrier is missing at the end of a loop": (
        "for k in range(2):\n    s[me] = me + k #\n    gpu.barrier()\n    x[me] = s[0] ##",
        1, "race", [0, 63],
    ),
    "a barrier does not order workgroups": (
        "x[gpu.global_id()] = 0 ##\ngpu.barrier()\ny = x[me] #", 2, "race", [0, 0],
    ),
    "workgroups of different batches": (
        "if group == 0:\n    x[me] = 0 ##\nif group == 999:\n    y = x[me] #", 1000, "race", [0, 0],
    ),
    "an atomic against a write": (
        "s[me] = 0 ##\ngpu.atomic(s, 7, 'add', 1) #", 1, "race", [0, 7],
    ),
    "a read against atomics": (
        "gpu.atomic(count, 0, 'add', 1) ##\nx[me] = count[0] #", 1, "race", [0, 63],
    ),
    "a read against atomics whose results are used": (
        "y = gpu.atomic(count, 0, 'add', 1) ##\nx[y] = count[0] #", 1, "race", [0, 63],
    ),
    "a flag that is raised before the workgroup has written": (
        "if group == 0:\n    x[me] = 0 ##\n"
        "if me == 0 and gpu.atomic(count, 0, 'add', 1) == 1:\n    y = x[9] #", 2, "race", [0, 9],
    ),
    "past the end": ("x[me * 5] = 0 #", 1, "out-of-bounds", [52]),
    "before the start": ("y = x[me - 1] #", 1, "out-of-bounds", [0]),
    "past a shared array": ("s[me + 1] = 0 #", 2, "out-of-bounds", [63]),
    "past a row": ("t = gpu.private((2, 3), int)\nt[0, me] = 1 #", 1, "out-of-bounds", [3]),
    "a vector past the end": ("y = vector.load(x, me * 4, 5) #", 1, "out-of-bounds", [63]),
    "past a vector": ("y = vector.broadcast(me, 8)[me] #", 1, "out-of-bounds", [8]),
    "a matrix past the end": (
        "t = gpu.shared((16, 16), 'f2')\ny = gpu.mma_load(t, (1, 0), (16, 16), 'A') #",
        1, "out-of-bounds", [16],
    ),
    "a matrix past its row": (
        "t = gpu.shared((32, 24), 'f2')\ny = gpu.mma_load(t, (0, 16), (16, 16), 'A') #",
        1, "out-of-bounds", [0],
    ),
    "unwritten": (
        "if me < 60:\n    s[me] = 1\ngpu.barrier()\nx[me] = s[me] #", 1, "unwritten", [60],
    ),
    "written only by another workgroup": (
        "if group == 0:\n    s[me] = 1\ny = s[me] #", 2, "unwritten", [0],
    ),
    "unwritten under an atomic": ("gpu.atomic(s, 0, 'add', 1) #", 1, "unwritten", [0]),
    "a barrier in a branch": ("if me < 40:\n    gpu.barrier() #", 1, "divergence", [0, 40]),
    "a barrier in each branch": (
        "if me < 32:\n    gpu.barrier() #\nelse:\n    gpu.barrier()", 1, "divergence", [0, 32],
    ),
    "a barrier after return": ("if me == 9:\n    return\ngpu.barrier() #", 1, "divergence", [0, 9]),
    "a barrier in a ragged loop": (
        "for k in range(me, 100, 64):\n    gpu.barrier() #", 1, "divergence", [0, 36],
    ),
    "all_reduce in a branch": ("if me:\n    gpu.all_reduce(me) #", 1, "divergence", [1, 0]),
    "a uniform subgroup op in a branch": (
        "if me < 40:\n    gpu.subgroup_reduce(me, uniform=True) #", 1, "divergence", [32, 40],
    ),
    "a matrix op in a branch": (
        "if me < 8:\n    gpu.mma_constant(0, (8, 8), 'C', 'f4') #", 1, "divergence", [0, 8],
    ),
    "widths that differ": ("gpu.shuffle(me, 'xor', 1, me) #", 1, "divergence", [1, 0]),
    "an invalid shuffle is stored": (
        "y, _ = gpu.shuffle(me, 'down', 2) ##\nx[me] = y * 2 + 1 #", 1, "invalid-shuffle", [30],
    ),
    "an invalid shuffle decides a branch": (
        "y, _ = gpu.shuffle(me, 'up', 1) ##\nif y > 3: #\n    x[me] = 0",
        1, "invalid-shuffle", [0],
    ),
    "an invalid shuffle chooses what is stored": (
        "y, _ = gpu.shuffle(me, 'up', 1) ##\nz = 1\nif y > 3:\n    z = 2\nx[me] = z #",
        1, "invalid-shuffle", [0],
    ),
    "an invalid shuffle is an index": (
        "y, _ = gpu.shuffle(me, 'idx', 20, 16) ##\nz = x[y] #", 1, "invalid-shuffle", [0],
    ),
    "a shuffle from an inactive lane": (
        "if me < 5:\n    y, ok = gpu.shuffle(me, 'xor', 1) ##\n    x[me] = y if ok else 0 #",
        1, "invalid-shuffle", [4],
    ),
    "an invalid shuffle is passed on": (
        "y, _ = gpu.shuffle(me, 'down', 1) ##\ny, _ = gpu.shuffle(y, 'xor', 31)\n"
        "if me == 0:\n    x[0] = y #", 1, "invalid-shuffle", [0],
    ),
    "a division by zero": ("x[me] = 7 // (me - 3) #", 1, "other", [3]),
    "a negative power": ("x[me] = 2 ** (5 - me) #", 1, "other", [6]),
    "a failed assertion": ("assert me != 11 #", 1, "other", [11]),
    "waiting within a workgroup": (
        "while me == 2 and gpu.atomic(count, 0, 'or', 0) == 0: #\n    pass\ncount[0] = 1",
        1, "other", [2],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_reported(name, tmp_path):
    body, grid, kind, threads = FAULTS[name]
    with pytest.raises(gpu.SimulationError) as raised:
        launch(tmp_path, body, grid)
    report = raised.value
    assert (report.kind, [x.thread[0] for x in report.threads]) == (kind, threads)
    assert line_of(report.location).endswith(" #")
    assert "##" not in body or line_of(report.related).endswith(" ##")
    assert all(str(thread) in str(report) for thread in report.threads)


CORRECT = {
    "a barrier between": "s[me] = me\ngpu.barrier()\nx[gpu.global_id()] = s[63 - me]",
    "each its own": "s[me] = me\ns[me] += s[me]\nx[gpu.global_id()] += s[me]",
    "everyone reads": "y = x[0] + x[me]",
    "everyone writes the same": "x[group] = gpu.all_reduce(me)\ny = x[group]",
    "a flag that many raise": "if me % 3:\n    count[0] = 1\nif me > 50:\n    count[0] = 1",
    "all_reduce is a barrier": "s[me] = me\ngpu.all_reduce(me)\ny = s[63 - me]",
    "in place within a subgroup": (
        "i = gpu.global_id()\ny = gpu.warp_sum(x[i])\nif gpu.lane_id() == 1:\n    x[i - 1] = y"
    ),
    "a barrier for some workgroups": "for k in range(group % 3):\n    gpu.barrier()",
    "a return by a whole workgroup": "if group == 1:\n    return\ngpu.barrier()",
    "a tree": (
        "s[me] = me\nhalf = 32\nwhile half:\n    gpu.barrier()\n    if me < half:\n"
        "        s[me] += s[me + half]\n    half //= 2\nassert me or s[0] == 2016"
    ),
    "shuffles down, for lane 0 alone": (
        "y = me\nfor k in range(5):\n    if 1 << k < gpu.subgroup_size():\n"
        "        y += gpu.shuffle(y, 'down', 1 << k)[0]\nif me == 0:\n    x[group] = y"
    ),
    "an argmax by shuffles down, for lane 0 alone": (
        "best, at, step = me * 7 % 64, me, gpu.subgroup_size() // 2\nwhile step:\n"
        "    (other, its), _ = gpu.shuffle((best, at), 'down', step)\n"
        "    if other > best or (other == best and its < at):\n        best, at = other, its\n"
        "    step //= 2\nif me == 0:\n    x[group] = at"
    ),
    "an invalid shuffle, masked": (
        "y, ok = gpu.shuffle(me, 'up', 3)\n"
        "x[gpu.global_id()] = np.where(ok & (y > 1), y, 0) + ok * y + (ok and y > 2)"
    ),
    "an invalid shuffle in another element": (
        "v = vector.from_elements((me, gpu.shuffle(me, 'up', 1)[0]))\nx[gpu.global_id()] = v[0]"
    ),
    "a guarded access and division": "if 0 < me < 4:\n    y = s.size // me + x[me * 60]",
    "a histogram": (
        "s[me] = 0\ngpu.barrier()\nfor k in range(3):\n    gpu.atomic(s, (me * k) % 64, 'add', 1)\n"
        "gpu.barrier()\ngpu.atomic(x, me, 'add', s[me])"
    ),
    "slots from a counter": "x[gpu.atomic(count, 0, 'add', 1)] = me",
    "the last workgroup finishes": (
        "x[gpu.global_id()] = 1\ngpu.barrier()\n"
        "if me == 0:\n    s[0] = gpu.atomic(count, 0, 'add', 1)\ngpu.barrier()\n"
        "if s[0] == gpu.grid_dim() - 1:\n    total = 0\n"
        "    for k in range(me, 64 * gpu.grid_dim(), 64 * 50):\n        total += x[k] - 1\n"
        "    assert total == 0\n    if me == 0:\n        count[0] = 0"
    ),
}


@pytest.mark.parametrize("name", CORRECT)
@pytest.mark.parametrize(("grid", "width"), [(3, 32), (3, 4), (600, 64)])
def test_correct_kernel_gets_no_report(name, grid, width, tmp_path):
    assert launch(tmp_path, CORRECT[name], grid, warp_size=width).shape == (max(grid, 4) * 64,)


@pytest.mark.parametrize("name", [name for name, case in FAULTS.items() if case[1] < 10])
def test_fault_is_reported_under_a_schedule_and_leaves_no_thread(name, tmp_path):
    body, grid, kind, _ = FAULTS[name]
    before = threading.active_count()
    with wf.options(schedule=2), pytest.raises(gpu.SimulationError) as raised:
        launch(tmp_path, body, grid)
    # Out of lockstep, a read that races with the first write may also come before it.
    kinds = ("race", "unwritten") if kind == "race" else (kind,)
    assert raised.value.kind in (("race", "deadlock") if "waiting" in name else kinds)
    assert threading.active_count() == before


SAME = {name: body for name, body in CORRECT.items() if name != "slots from a counter"} | {
    "a reduction by some threads, before a barrier": (
        "if me > 40:\n    x[gpu.global_id()] = gpu.all_reduce(me, uniform=False)\ngpu.barrier()"
    ),
    "a reduction by other threads in each turn": (
        "for k in range(2):\n    if me // 32 == k:\n"
        "        x[gpu.global_id()] = gpu.all_reduce(me, uniform=False)"
    ),
    "a scan by a function": (
        "x[gpu.global_id()] = gpu.workgroup_scan(me + group, lambda a, b: max(a, b) + 1)"
    ),
    "a loop that one thread keeps going": (
        "left = 9 * (me == 50)\nwhile gpu.all_reduce(left > 0, 'or'):\n    left -= left > 0"
    ),
    "private arrays": (
        "t = gpu.private(2, int)\nt[0] = me + group\ngpu.barrier()\nx[gpu.global_id()] = t[0]"
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_correct_kernel_gives_the_same_under_a_schedule(name, tmp_path):
    expected = launch(tmp_path, SAME[name], 3, warp_size=16)
    with wf.options(schedule=5):
        assert launch(tmp_path, SAME[name], 3, warp_size=16).tolist() == expected.tolist()


def test_a_lock_between_workgroups(tmp_path):
    body = (
        "if me == 0:\n    while gpu.atomic_cas(count, 0, 0, 1):\n        pass\n"
        "    x[0] += 10\n    gpu.atomic(count, 0, 'exchange', 0)"
    )
    assert launch(tmp_path, body, grid=5)[0] == 51


def test_each_workgroup_waits_for_the_one_before(tmp_path):
    body = (
        "if me == 0:\n    while gpu.atomic(count, 0, 'or', 0) < group:\n        pass\n"
        "    x[group + 1] += x[group]\n    gpu.atomic(count, 0, 'add', 1)"
    )
    assert launch(tmp_path, body, grid=5)[:6].tolist() == [1, 3, 6, 10, 15, 21]


@gpu.kernel
def copy(source, target):
    target[gpu.thread_id()] = source[gpu.thread_id()]


def test_arguments_that_overlap_can_race():
    x = np.arange(16)
    copy(x, x, block=16)
    copy(x[::2], x[1::2], block=8)
    assert x.tolist() == np.arange(0, 16, 2).repeat(2).tolist()
    with pytest.raises(gpu.SimulationError, match="data race on global memory"):
        copy(x[1:], x[:-1], block=15)
    with pytest.raises(gpu.SimulationError, match="data race on global memory"):
        copy(x.view(np.int8), x, block=8)


def test_threads_are_named_in_three_dimensions():
    @gpu.kernel
    def spill(x):
        x[gpu.block_id("y") * gpu.thread_id("z") * gpu.thread_id("y")] = 0

    with pytest.raises(gpu.SimulationError) as raised:
        spill(np.zeros(12), grid=(2, 3), block=(2, 3, 4))
    assert "thread (0, 2, 3) of block (0, 2, 0) accesses x[12]" in raised.value.message


BRANCHING = """
func.func @main(%out: memref<8xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c8 = arith.constant 8 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%me, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1) {
    cf.br ^count(%c0 : index)
  ^after:
    gpu.barrier
    cf.br ^meet(%c0 : index)
  ^count(%i: index):
    %square = arith.muli %i, %i : index
    %next = arith.addi %i, %c1 : index
    %is_done = arith.cmpi eq, %i, %me : index
    cf.cond_br %is_done, ^after, ^count(%next : index)
  ^meet(%turn: index):
    gpu.barrier
    %later = arith.addi %turn, %c1 : index
    %is_last = arith.cmpi eq, %turn, %c3 : index
    cf.cond_br %is_last, ^end, ^split
  ^split:
    %is_low = arith.cmpi ult, %me, %turn : index
    cf.cond_br %is_low, ^meet(%later : index), ^detour
  ^detour:
    DETOUR
    cf.br ^meet(%later : index)
  ^end:
    memref.store %square, %out[%me] : memref<8xindex>
    gpu.terminator
  }
  return
}
"""


@pytest.mark.parametrize("options", [{}, {"schedule": 1, "warp_size": 4}])
def test_threads_meet_again_after_branches_and_keep_their_own_values(options):
    out = np.zeros(8, np.int64)
    with wf.options(**options):
        gpu.run(ir.parse(BRANCHING.replace("DETOUR", "")), out)
        assert out.tolist() == [n * n for n in range(8)]
        with pytest.raises(gpu.SimulationError, match="only 7 of the 8 threads") as raised:
            gpu.run(ir.parse(BRANCHING.replace("DETOUR", "gpu.barrier")), out)
        assert raised.value.location.line == 27


TWO_RANKS = """
func.func @main(%row: memref<2xi64>, %table: memref<2x2xi64>) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %a = memref.cast %row : memref<2xi64> to !any
  %b = memref.cast %table : memref<2x2xi64> to !any
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%me, %ty, %tz) in (%sx = %c2, %sy = %c1, %sz = %c1) {
    %is_one = arith.cmpi eq, %me, %c1 : index
    CHOICE
    gpu.terminator
  }
  return
}
"""


@pytest.mark.parametrize(
    "choice",
    [
        "%m = arith.select %is_one, %a, %b : !any",
        "%m = scf.if %is_one -> !any { scf.yield %a : !any } else { scf.yield %b : !any }",
        "cf.cond_br %is_one, ^join(%a : !any), ^join(%b : !any) ^join(%m: !any):",
    ],
)
def test_threads_with_memrefs_of_two_ranks_are_refused_at_the_line(choice):
    module = ir.parse("!any = memref<*xi64>" + TWO_RANKS.replace("CHOICE", choice))
    with pytest.raises(gpu.SimulationError, match="memrefs of two ranks") as raised:
        gpu.run(module, np.zeros(2, np.int64), np.zeros((2, 2), np.int64))
    assert raised.value.location.text.strip() == choice
