"""What each process of a job checks, against NumPy. A job takes long to start, so it runs many.

Every process draws all processes' values, and its own layouts and views.
"""

import functools
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tilewise as tw
from numpy.lib.stride_tricks import sliding_window_view
from oracle import (
    DTYPES,
    FLOATS,
    LAYOUTS,
    assert_close,
    assert_same,
    make,
    normal,
    random_bits,
)
from tilewise import distributed as dist

RANK, WORLD = dist.rank(), dist.world_size()
LAST = WORLD - 1
common, own = np.random.default_rng(0), np.random.default_rng([1, RANK])
SHAPES = [(1,), (5,), (0, 3), (2, 0, 4), (3, 1), (33, 50), (3, 17, 40), (2, 3, 1, 2, 35, 3)]
# It needs several rounds, and ends in a ragged one.
LARGE = (1100, 1001), 1, tw.int64
UFUNCS = {"sum": np.add, "mean": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def awkward(array):
    """A tensor of `array`: dense, or a permuted and stepped part of a larger one."""
    layout = pick(own, [tw.ROW_MAJOR, tw.TILE, pick(own, LAYOUTS)])
    if array.ndim == 0 or own.integers(3) == 0:
        return make(array, layout)
    order = np.roll(range(array.ndim), own.integers(3))
    moved, start, step = array.transpose(order), own.integers(20), pick(own, [1, 1, -1, 2])
    whole = random_bits(
        (*moved.shape[:-1], start + moved.shape[-1] * abs(step)), tw.asarray(array).dtype
    )
    key = (..., slice(start, None, step) if step > 0 else slice(-1 - start, None, -1))
    whole[key] = moved
    return make(whole, layout)[key].permute(np.argsort(order).tolist())


def cases():
    for shape in SHAPES:
        for dim in range(len(shape)):
            yield shape, dim, pick(common, DTYPES)
    yield LARGE


def seed():
    return int(common.integers(2**31))


def numbers(shape, dtype):
    if dtype.is_floating_point:
        return normal(shape, dtype, seed())
    return random_bits(shape, dtype, seed())


def uneven_sizes(size):
    cuts = np.sort(common.choice([0, size, *common.integers(0, size + 1, 4)], WORLD - 1))
    return np.diff([0, *cuts, size]).astype(int).tolist()


def pieces(array, dim, sizes=None):
    """By default as `torch.chunk` cuts, with empty pieces to make up the number."""
    sizes = sizes or [-(-array.shape[dim] // WORLD)] * WORLD
    return np.split(array, np.cumsum(sizes)[:-1], dim)


def combined(arrays, op):
    dtype = arrays[0].dtype
    wide = np.dtype("f4") if dtype.name in ("float16", "bfloat16") else dtype
    total = functools.reduce(UFUNCS[op], (it.astype(wide) for it in arrays))
    return np.asarray(total / wide.type(WORLD) if op == "mean" else total).astype(dtype)


def assert_gives(collective, array, expected, *args, **kwargs):
    x = awkward(array)
    result = collective(x, *args, **kwargs)
    assert_same(result, expected, x.layout)
    result.fill_(0)
    assert x.numpy().tobytes() == array.tobytes()


@check
def broadcast():
    for shape, _, dtype in [*cases(), ((), 0, tw.float32)]:
        arrays = [random_bits(shape, dtype, seed()) for _ in range(WORLD)]
        src = int(common.integers(WORLD))
        assert_gives(dist.broadcast, arrays[RANK], arrays[src], src)


@check
def all_reduce():
    each_op = [((19, 37), op, it) for op in UFUNCS for it in (FLOATS if op == "mean" else DTYPES)]
    each_shape = [(shape, "sum", it) for shape in [(), *SHAPES] for it in (tw.float32, tw.bfloat16)]
    for shape, op, dtype in each_op + each_shape + [(LARGE[0], "sum", LARGE[2])]:
        arrays = [numbers(shape, dtype) for _ in range(WORLD)]
        assert_gives(dist.all_reduce, arrays[RANK], combined(arrays, op), op)


@check
def halves_add_up_in_float32():
    # In bfloat16, 256 + 1 is 256.
    x = tw.full((40,), 256 if RANK == 0 else 1, dtype=tw.bfloat16)
    expected = {1: 256, 2: 256, 3: 258, 4: 260}[WORLD]
    assert dist.all_reduce(x).tolist() == [expected] * 40
    assert set(dist.reduce_scatter(x).tolist()) == {expected}


@check
def nan_wins():
    x = tw.asarray([np.nan if RANK == LAST else 1.0, np.nan if RANK == 0 else 1.0])
    for op in UFUNCS:
        assert np.isnan(dist.all_reduce(x, op).numpy()).all()


@check
def all_gather():
    for shape, dim, dtype in cases():
        whole = random_bits(shape, dtype, seed())
        shard = pieces(whole, dim, uneven_sizes(shape[dim]))[RANK]
        assert_gives(dist.all_gather, shard, whole, dim - len(shape) * (RANK % 2))


@check
def reduce_scatter():
    for shape, dim, dtype in cases():
        arrays = [numbers(shape, dtype) for _ in range(WORLD)]
        op = pick(common, ["sum", "max", "mean" if dtype.is_floating_point else "min"])
        sizes = pick(common, [None, uneven_sizes(shape[dim])])
        expected = pieces(combined(arrays, op), dim, sizes)[RANK]
        assert_gives(dist.reduce_scatter, arrays[RANK], expected, dim, op, sizes)


@check
def all_to_all():
    for shape, split_dim, dtype in cases():
        for cat_dim in {split_dim, int(common.integers(len(shape)))}:
            whole = random_bits(shape, dtype, seed())
            arrays = pieces(whole, cat_dim, uneven_sizes(shape[cat_dim]))
            sizes = [pick(common, [None, uneven_sizes(it.shape[split_dim])]) for it in arrays]
            sizes = sizes if cat_dim == split_dim else sizes[:1] * WORLD
            arriving = [pieces(it, split_dim, n)[RANK] for it, n in zip(arrays, sizes, strict=True)]
            expected = np.concatenate(arriving, cat_dim)
            assert_gives(dist.all_to_all, arrays[RANK], expected, split_dim, cat_dim, sizes[RANK])


@check
def repeated_and_recorded_inputs():
    row = tw.arange(3.0, requires_grad=True)
    result = dist.all_reduce((row + RANK).expand(4, 3))
    assert not result.requires_grad
    assert result.tolist() == [[WORLD * i + WORLD * LAST / 2 for i in range(3)]] * 4
    with tw.fusion():
        assert dist.all_gather(tw.ones(2) * RANK + 1).tolist() == [
            i // 2 + 1 for i in range(2 * WORLD)
        ]


@check
def block_floats():
    # Whole numbers below 128 are exact in bfloat8_b, however the blocks are grouped.
    arrays = [common.integers(-31, 32, (35, 40)).astype("f4") for _ in range(WORLD)]
    x = make(arrays[RANK], tw.TILE).to(tw.bfloat8_b)
    for result, expected in [
        (dist.broadcast(x, LAST), arrays[LAST]),
        (dist.all_gather(x, 1), np.concatenate(arrays, 1)),
        (dist.all_reduce(x), sum(arrays)),
        (dist.reduce_scatter(x, 1), pieces(sum(arrays), 1)[RANK]),
        (dist.ShardedTensor.from_local(x, 0).reshard(1).local, pieces(np.vstack(arrays), 1)[RANK]),
    ]:
        assert result.dtype is tw.bfloat8_b
        assert_same(result.float(), expected, tw.TILE)
    rough = make(normal((35, 40), seed=5), tw.TILE).to(tw.bfloat4_b)
    assert dist.broadcast(rough if RANK == 0 else rough * 0).tobytes() == rough.tobytes()


@check
def barrier_waits():
    if RANK == LAST:
        time.sleep(0.05)
    arrived = time.monotonic()
    dist.barrier()
    left = time.monotonic()
    assert left >= dist.all_reduce(tw.tensor(arrived, dtype=tw.float64), "max").item()


@check
def other_threads_run_meanwhile():
    # Process 0's main thread lets the others go on, while its second thread waits in a collective.
    signal = Path(sys.argv[1], "go")
    waiting = threading.Thread(target=dist.barrier)
    while RANK > 0 and not signal.exists():
        time.sleep(0.005)
    waiting.start()
    time.sleep(0.02)
    signal.touch()
    waiting.join()
    assert dist.all_reduce(tw.tensor(1)).item() == WORLD


def assert_sharded(tensor, whole, dim, sizes=None):
    assert (tensor.shape, tensor.dim) == (whole.shape, dim)
    shards = [whole] * WORLD if dim is None else pieces(whole, dim, sizes)
    assert tensor.sizes == (() if dim is None else tuple(it.shape[dim] for it in shards))
    assert_same(tensor.local.clone(), shards[RANK])


@check
def sharded_tensors():
    for shape, dim, dtype in cases():
        whole, sizes = random_bits(shape, dtype, seed()), uneven_sizes(shape[dim])
        x = dist.ShardedTensor.from_local(
            awkward(pieces(whole, dim, sizes)[RANK]), dim - len(shape)
        )
        assert_sharded(x, whole, dim, sizes)
        for target in {None, dim, int(common.integers(len(shape)))}:
            moved = x.reshard(target)
            assert_sharded(moved, whole, target)
            assert moved.layout == x.layout

        order = common.permutation(len(shape)).tolist()
        turned = x.permute(*(it - len(shape) for it in order))
        assert_sharded(turned, whole.transpose(order), order.index(dim), sizes)
        assert_sharded(turned.reshard(-1), whole.transpose(order), len(shape) - 1)

        if whole.size > 10**5:
            continue
        copied = dist.ShardedTensor.from_whole(awkward(whole), None)
        assert_sharded(copied.permute(order), whole.transpose(order), None)
        assert_sharded(copied.reshard(dim), whole, dim)
        assert_sharded(dist.ShardedTensor.from_whole(awkward(whole), dim), whole, dim)


@check
def splits_of_sharded_tensors():
    whole = random_bits((37, 50), seed=seed())
    x = dist.ShardedTensor.from_whole(make(whole, tw.TILE), 1)
    for dim, given, ends in [(0, 16, [16, 32]), (1, 21, [21, 42]), (-1, [3, 0, 47], [3, 3])]:
        parts = x.split(given, dim)
        for part, expected in zip(parts, np.split(whole, ends, dim), strict=True):
            assert_sharded(part, expected, 1, part.sizes)
            assert_sharded(part.reshard(0), expected, 0)
    x.narrow(1, -9, 4).local.fill_(0)
    whole[:, -9:-5] = 0
    assert_sharded(x, whole, 1)
    with pytest.raises(ValueError, match=r"add up to 4, but dim 1 of shape \[37, 50\] has 50"):
        x.split([2, 2], 1)


def peak_memory():
    status = dict(it.split(":") for it in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024


@check
def a_reshard_needs_room_for_one_shard():
    x = dist.ShardedTensor.from_local(tw.ones(2048, 8192, layout=tw.TILE), 0)
    tw.empty_cache()
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_memory()
    moved = x.reshard(1)
    assert peak_memory() - before < 1.25 * x.local.nbytes
    assert moved.local.sum(dtype=tw.float64).item() == np.prod(moved.local.shape)


@check
def disagreements_raise_everywhere():
    x, odd = tw.ones(4, 6), RANK == LAST
    sharded = dist.ShardedTensor.from_whole(x, 0)
    disagreements = {
        r"float32 \[4, 6\].*process \d calls all_reduce\(float32 \[6, 4\]": lambda: dist.all_reduce(
            x.T if odd else x
        ),
        "float32.*int32": lambda: dist.broadcast(x.int() if odd else x),
        "src=0.*src=1": lambda: dist.broadcast(x, int(odd)),
        "op=sum.*op=max": lambda: dist.all_reduce(x, "max" if odd else "sum"),
        r"\[\*, 6\].*\[\*, 5\]": lambda: dist.all_gather(x[:, :5] if odd else x),
        "dim=0.*dim=1": lambda: dist.reduce_scatter(x, int(odd)),
        "sizes.*sizes": lambda: dist.all_to_all(x, 0, 1, [4] + [0] * LAST if odd else None),
        r"all_gather.*barrier\(\)": lambda: dist.barrier() if odd else dist.all_gather(x),
        "dim=none.*dim=0": lambda: dist.ShardedTensor.from_local(x, 0 if odd else None),
        "dim=1.*dim=none": lambda: sharded.reshard(None if odd else 1),
        "1 parameters.*2 parameters": lambda: dist.DataParallel([x, x + 1][: 1 + odd]),
    }
    for message, call in disagreements.items() if WORLD > 1 else ():
        with pytest.raises(ValueError, match=f"the processes must agree.*{message}"):
            call()
    for error, message, call in [
        (IndexError, "dim 2 is out of range", lambda: dist.all_gather(x, 2 * odd)),
        (IndexError, "rank 0 has no dim", lambda: dist.reduce_scatter(x.sum() if odd else x)),
        (IndexError, "dim 5 is out of range", lambda: sharded.reshard(5 * odd)),
        (ValueError, "src must be a process", lambda: dist.broadcast(x, WORLD * odd)),
        (ValueError, "must share out", lambda: dist.all_to_all(x, sizes=[9] if odd else None)),
        (ValueError, "bucket_bytes must be", lambda: dist.DataParallel([x], 1 - odd)),
        (TypeError, "a mean needs", lambda: dist.all_reduce(x.int() if odd else x, "mean")),
        (TypeError, "not 'total'", lambda: dist.all_reduce(x, "total" if odd else "sum")),
        (TypeError, "takes one tensor", lambda: dist.broadcast(None if odd else x)),
        (TypeError, "positional", lambda: dist.barrier(*[1] * odd)),
    ]:
        with pytest.raises(
            error, match=f"(?s){'' if odd else f'process {LAST} failed.*'}{message}"
        ):
            call()
    assert dist.all_reduce(x).tolist() == [[WORLD] * 6] * 4


@check
def gradients_are_averaged():
    # The loss is the sum of weight * factor over those weights that a process uses.
    shapes = [(33, 50), (7,), (), (0, 3), (3, 20, 17), (64, 96), (5, 5), (4,)]
    dtypes = [tw.float32, tw.float32, tw.float64, tw.float32, tw.bfloat16, *[tw.float32] * 3]
    users = [range(WORLD)] * 6 + [[LAST], []]
    for bucket_bytes, threads in [(1, 2), (7000, 2), (7000, 1), (None, 2)]:
        # With one thread, buckets wait for the end of the pass.
        tw.set_num_threads(threads)
        starts, factors = (
            [[numbers(*it) for _ in range(WORLD)] for it in zip(shapes, dtypes, strict=True)]
            for _ in range(2)
        )
        weights = [make(it[RANK], pick(common, LAYOUTS)).clone().requires_grad_() for it in starts]
        frozen = tw.full((2,), float(RANK))
        parallel = dist.DataParallel([*weights, weights[0], frozen], bucket_bytes)
        assert frozen.tolist() == [0, 0]

        def loss(weights=weights, factors=factors):
            used = [i for i in own.permutation(len(shapes)) if RANK in users[i]]
            return sum((weights[i] * make(factors[i][RANK])).sum() for i in used)

        # The first pass only adds to this process's gradients.
        loss().backward()
        parallel.backward(loss())
        for weight, start, factor, used in zip(weights, starts, factors, users, strict=True):
            assert weight.numpy().tobytes() == start[0].tobytes()
            if not used:
                assert weight.grad is None
                continue
            terms = [(it + it if i in used else it - it) for i, it in enumerate(factor)]
            assert_same(weight.grad, combined(list(map(np.asarray, terms)), "mean"), weight.layout)


@check
def buffers_start_alike():
    model = tw.nn.LayerNorm(3)
    model.register_buffer("features", tw.full((2, 3), RANK + 1.0, layout=tw.TILE))
    model.register_buffer("expanded", tw.tensor(float("nan")).expand(4, 2))
    dist.DataParallel(model)
    assert model.features.tolist() == [[1] * 3] * 2


@check
def mistakes_with_parameters_are_refused():
    with pytest.raises(ValueError, match="no parameters"):
        dist.DataParallel(iter(()))
    with pytest.raises(TypeError, match="takes one tensor"):
        dist.all_reduce(1.0, dist.ReduceOp.SUM)
    model = tw.nn.LayerNorm(3)
    parallel = dist.DataParallel(model)
    (model.weight if RANK == LAST else model.bias).requires_grad_(False)
    if LAST > 0:
        with pytest.raises(ValueError, match=r"parameter \d"):
            parallel.backward((model.weight + model.bias).sum())


@check
def a_backward_pass_that_fails_raises_everywhere():
    weights = [tw.ones(3, requires_grad=True) for _ in range(4)]
    parallel = dist.DataParallel(weights, 1)
    loss = tw.stack(weights).sum()
    with pytest.raises(RuntimeError, match="does not require a gradient"):
        parallel.backward(loss.detach() if RANK == LAST else loss)
    if WORLD > 1:
        weights[2].data = tw.ones(4 if RANK == LAST else 3)
        with pytest.raises(ValueError, match=r"must agree.*\[3\].*\[4\]"):
            parallel.backward(tw.cat(weights).sum())
    assert dist.all_reduce(tw.tensor(1)).item() == WORLD


@check
def training_follows_numpy():
    inputs, targets = normal((12, 9), seed=1), normal((12, 4), seed=2)
    tw.manual_seed(RANK)
    model = tw.nn.Linear(9, 4, bias=False).to(tw.TILE)
    parallel, optimizer = (
        dist.DataParallel(model.parameters()),
        tw.optim.SGD(model.parameters(), 0.1),
    )
    weight = model.weight.numpy().astype(np.float64)
    x, y = (make(pieces(it, 0)[RANK], tw.TILE) for it in (inputs, targets))
    for _ in range(10):
        optimizer.zero_grad()
        parallel.backward(((model(x) - y) ** 2).mean())
        optimizer.step()
        weight -= 0.1 * 2 * (inputs @ weight.T - targets).T @ inputs / targets.size
    assert_close(model.weight.detach(), weight, tw.float32, 16, 1)


def messages_over_2_gib():
    rows, columns = 2**11 + 1, 2**20

    def windows(seed):
        """Rows that all differ, and take no memory."""
        return sliding_window_view(random_bits((rows + columns - 1,), tw.uint8, seed), columns)

    def assert_rows(tensor, expected):
        for found, row in zip(tensor.numpy(), expected, strict=True):
            assert np.array_equal(found, row)

    mine = tw.asarray(windows(RANK))
    assert_rows(dist.broadcast(mine, 1), windows(1))
    assert_rows(dist.all_to_all(mine, sizes=[rows * RANK, rows * (1 - RANK)]), windows(1 - RANK))
    assert_rows(dist.all_reduce(mine), map(np.add, windows(0), windows(1)))


if __name__ == "__main__":
    chosen = [globals()[name] for name in sys.argv[2:]] or CHECKS
    for function in chosen:
        function()
    sys.stdout.write(f"process {RANK} of {WORLD} passed\n")
