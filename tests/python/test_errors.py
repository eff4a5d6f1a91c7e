import re

import numpy as np
import pytest
import tilewise as tw
from oracle import assert_same, make, random_bits

# Each runs on a tensor of shape [1, 256, 2].
BAD_CALLS = [
    (
        lambda x: x.split([2, 2], -1),
        ValueError,
        "split: sizes [2, 2] add up to 4, but dim -1 of shape [1, 256, 2] has 2",
    ),
    (lambda x: x.split([3, -1], -1), ValueError, "split: sizes [3, -1] include a negative one"),
    (lambda x: x.split([2**62] * 4 + [2], -1), ValueError, "overflows"),
    (lambda x: x.split(0), ValueError, "split: the piece size must be positive"),
    (lambda x: x.chunk(0), ValueError, "chunk: the number of chunks must be positive"),
    (lambda x: x[:0].chunk(2**40), ValueError, "pieces are above the limit"),
    (lambda x: x.expand(2**40, 256, 2).unbind(), ValueError, "pieces are above the limit"),
    (lambda x: x.unbind(3), IndexError, "unbind: dim 3 is out of range for shape [1, 256, 2]"),
    (lambda x: x[0, 0, 0].chunk(1), IndexError, "chunk: a tensor of rank 0 has no dim 0"),
    (lambda x: x.permute(0, 1), ValueError, "permute: dims [0, 1] must name each of the 3 dims"),
    (lambda x: x.permute(0, 2, -1), ValueError, "name dim 2 of shape [1, 256, 2] twice"),
    (lambda x: x.permute(0, 1, 2.0), TypeError, "permute: expected integers"),
    (lambda x: x.transpose(0, -4), IndexError, "transpose: dim -4 is out of range"),
    (lambda x: x.movedim((0, 1), 2), ValueError, "movedim: source [0, 1] and destination [2]"),
    (lambda x: x.narrow(1, 250, 7), ValueError, "narrow: start 250 and length 7 run past dim 1"),
    (lambda x: x.narrow(1, 1, 2**63 - 1), ValueError, "run past"),
    (lambda x: x.narrow(1, 257, 0), IndexError, "narrow: start 257 is out of range"),
    (lambda x: x.reshape(3, -1), ValueError, "reshape: shape [3, -1] cannot hold exactly 512"),
    (lambda x: x.reshape(-1, -1), ValueError, "more than one -1"),
    (lambda x: x[:0].reshape(0, -1), ValueError, "could be any size"),
    (lambda x: x.reshape(2**32, 2**32, 512), ValueError, "overflows 64 bits"),
    (lambda x: x.mT.view(-1), ValueError, "use reshape"),
    (lambda x: x.view(tw.int8), TypeError, "different sizes"),
    (lambda x: x.flatten(2, 1), ValueError, "flatten: start_dim 2 comes after end_dim 1"),
    (lambda x: x.expand(1, 256, 3), ValueError, "expand: only dims of size 1 can grow"),
    (lambda x: x.expand(2**62, 256, 2), ValueError, "overflows"),
    (lambda x: x.expand((1,) * 30 + x.shape), ValueError, "rank 33 is above the limit of 32"),
    (lambda x: x[0, 256], IndexError, "index 256 is out of range for dim 1 of shape [1, 256, 2]"),
    (lambda x: x[2**70], IndexError, "cannot fit"),
    (lambda x: x[0, 0, 0, 0], IndexError, "4 indices are too many"),
    (lambda x: x[..., ...], IndexError, "only one ellipsis"),
    (lambda x: x[(None,) * 30], IndexError, "rank 33"),
    (lambda x: x[::0], ValueError, "zero"),
    (lambda x: x[0.5], TypeError, "not float"),
    (lambda x: tw.cat([]), ValueError, "cat: there must be at least one tensor"),
    (lambda x: tw.cat([x, x.mT]), ValueError, "tensor 1 has [1, 2, 256]"),
    (lambda x: tw.stack([x, x[0]]), ValueError, "stack: shapes must be equal"),
    (lambda x: tw.pad(x, [1]), ValueError, "pad: amounts [1] must be (before, after) pairs"),
    (lambda x: tw.pad(x, [2, 0], "reflect"), ValueError, "must be from -2 to 1, not 2"),
    (lambda x: tw.pad(x, [-2, -1]), ValueError, "negative size"),
    (lambda x: tw.pad(x, [2**62, 2**62]), ValueError, "overflows"),
    (lambda x: tw.pad(x, [], "wrap"), ValueError, "not 'wrap'"),
    (lambda x: x.roll([1, 2], 0), ValueError, "roll: shifts [1, 2]"),
    (lambda x: x.repeat(2), ValueError, "repeat: counts [2] are fewer"),
    (lambda x: x.repeat(1, 2**60, 1), ValueError, "overflows"),
    (lambda x: x.repeat(2**40, 1, 1), MemoryError, "cannot give"),
    (lambda x: x.repeat_interleave(tw.asarray([1, -1]), 2), ValueError, "-1 is negative"),
    (lambda x: x.repeat_interleave(tw.asarray([1.0])), TypeError, "must be integers"),
    (lambda x: x.unpad_from_tile((1, 224, 2)), ValueError, "unpad_from_tile: shape [1, 224, 2]"),
    (lambda x: x.copy_(x.mT), ValueError, "shape [1, 2, 256] does not broadcast"),
    (lambda x: x.expand(2, 256, 2).fill_(0), ValueError, "share memory"),
    (lambda x: x.fill_(2**31), ValueError, "fill_: the value 2147483648 does not fit int32"),
    (lambda x: x.fill_(float("nan")), ValueError, "does not fit int32"),
    (lambda x: x.__setitem__(0, [1, 2**31]), ValueError, "out of bounds for int32"),
    (lambda x: x.to(tw.uint8, tw.TILE, pad_value=-1), ValueError, "does not fit uint8"),
    (lambda x: x.to("gpu:7"), ValueError, "'gpu:7' is not a device"),
    (lambda x: x.to(np.float32), TypeError, "not a Tilewise layout, dtype or device"),
    (lambda x: x.to(tw.int8, tw.int16), TypeError, "more than one dtype"),
    (lambda x: x.item(), ValueError, "has 512 elements"),
    (lambda x: list(x[0, 0, 0]), TypeError, "rank 0"),
    (lambda x: x + x.mT, ValueError, "add: shapes [1, 256, 2] and [1, 2, 256] do not broadcast"),
    (
        lambda x: x[0, 0].add_(x),
        ValueError,
        "add: the result has shape [1, 256, 2], but would be written to shape [2]",
    ),
    (
        lambda x: x.mul_(0.5),
        TypeError,
        "mul: the result is float32, and cannot be written to int32",
    ),
    (lambda x: x.expand(2, 256, 2).neg_(), ValueError, "neg: elements of the tensor"),
    (
        lambda x: x.floor_divide_(tw.asarray([1, 0])),
        ValueError,
        "floor_divide: an integer divisor is 0",
    ),
    (lambda x: x.pow_(-1), ValueError, "pow: integers have no negative power"),
    (lambda x: x.add_(1, alpha=0.5), TypeError, "alpha must be an integer"),
    (lambda x: x.clamp(), ValueError, "at least one of min and max"),
    (lambda x: x.clamp_(2**40), ValueError, "does not fit int32"),
    (lambda x: x.masked_fill_(x, 0), TypeError, "masked_fill: the mask must be bool"),
    (lambda x: tw.where(x, 0, 1), TypeError, "must be bool, not int32"),
    (lambda x: x.float() & x, TypeError, "bitwise_and: it is not defined for float32"),
    (lambda x: tw.gelu(x.float(), "fast"), ValueError, "not 'fast'"),
    (lambda x: x[0, 0].tril(), ValueError, "tril: shape [2] has fewer than 2 dims"),
    (lambda x: x.sum(3), IndexError, "sum: dim 3 is out of range"),
    (lambda x: x.mean(), TypeError, "mean: the dtype must be a floating-point one"),
    (
        lambda x: x[:0].amax(0),
        ValueError,
        "amax: a reduced dim of shape [0, 256, 2] has no elements",
    ),
    (lambda x: tw.group_norm(x.float(), 3), ValueError, "3 groups do not divide the 256 channels"),
    (
        lambda x: tw.group_norm(x.float(), 2, tw.ones(2)),
        ValueError,
        "the weight must have shape [256], not [2]",
    ),
    (
        lambda x: tw.layer_norm(x.float(), 256),
        ValueError,
        "normalized_shape [256] must be the last sizes",
    ),
    (
        lambda x: x @ x,
        ValueError,
        "matmul: shapes [1, 256, 2] and [1, 256, 2] cannot be multiplied",
    ),
    (lambda x: x @ x.mT.float(), TypeError, "not int32 and float32"),
    (lambda x: tw.linear(x, x[0], x[0, 0]), ValueError, "the bias must have shape [256]"),
    (lambda x: x.__setitem__((0, [0, 256]), 1), IndexError, "index 256 is out of range"),
    (lambda x: x[0, [0, 1, 2], [0, 1]], IndexError, "do not broadcast together"),
    (lambda x: x[0, [True, False]], IndexError, "a mask of shape [2] does not match"),
    (lambda x: x[tw.ones(1)], TypeError, "indices must be integers, not float32"),
    (
        lambda x: x.index_select(1, tw.asarray([-1])),
        IndexError,
        "index_select: index -1 is out of range",
    ),
    (
        lambda x: tw.embedding(tw.asarray([2**64 - 1]), x[0]),
        IndexError,
        "18446744073709551615 is out of range",
    ),
    (
        lambda x: x.scatter_(2, tw.asarray([[[0], [2]]]), 5),
        IndexError,
        "scatter: index 2 is out of range",
    ),
    (lambda x: x.gather(0, tw.asarray([[0]])), ValueError, "must have the rank of the input"),
    (
        lambda x: tw.cross_entropy(x[0].float(), tw.full(256, 2)),
        IndexError,
        "cross_entropy: index 2 is out",
    ),
    (
        lambda x: tw.scaled_dot_product_attention(*[x.float()] * 3, x > 0),
        ValueError,
        "does not broadcast to the scores",
    ),
    (lambda _: tw.empty(2, -1), ValueError, "negative size"),
    (lambda _: tw.empty(2**62), ValueError, "overflows"),
    (lambda _: tw.empty(2**63 - 1, dtype=tw.int8, layout=tw.TILE), ValueError, "overflows"),
    (lambda _: tw.zeros(2**50), MemoryError, "cannot give"),
    (lambda _: tw.rand(2, dtype=tw.int8), TypeError, "rand: the dtype must be a floating-point"),
    (lambda _: tw.arange(0, 5, 0), ValueError, "the step is 0"),
    (lambda _: tw.arange(5, 0), ValueError, "leads away"),
    (lambda _: tw.arange(300, dtype=tw.uint8), ValueError, "299 does not fit uint8"),
    (lambda _: tw.Tile(3, 32), ValueError, "not 3x32"),
    (lambda _: tw.Tile(8, 32, transpose=True), ValueError, "needs a height of 16 or 32"),
    (lambda _: tw.asarray([[1], [2, 3]]), ValueError, "asarray: "),
    (lambda _: tw.asarray([2**63, -1]), ValueError, "asarray: "),
    (lambda _: tw.asarray(["a"]), TypeError, "no dtype for NumPy's <U1"),
    (lambda _: tw.asarray(np.ones(2, complex)), TypeError, "no dtype for NumPy's complex128"),
    (lambda _: tw.from_dlpack("text"), TypeError, "does not export DLPack"),
    (lambda _: tw.frombuffer(bytes(8), (2,), tw.float32, tw.TILE), ValueError, "takes 4096 bytes"),
    (lambda _: tw.set_num_threads(0), ValueError, "from 1 to 1024"),
    (lambda _: tw.backend("tpu").__enter__(), ValueError, "no backend 'tpu'"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS, ids=[row[2] for row in BAD_CALLS])
def test_bad_calls_name_the_cause_and_change_nothing(call, error, message, layout):
    array = random_bits((1, 256, 2), tw.int32)
    x = make(array, layout)
    with pytest.raises(error, match=re.escape(message)):
        call(x)
    assert_same(x, array)


def test_a_backend_that_is_not_usable_says_why():
    reasons = tw.backends(reasons=True)
    assert tw.backends() == [name for name, reason in reasons.items() if reason is None]
    assert {"cpu", "reference", "cuda", "torch"} <= set(reasons)
    if reasons["cuda"]:
        with pytest.raises(ValueError, match=re.escape(f"'cuda' is not usable: {reasons['cuda']}")):
            tw.ones(1).to("cuda")
    with pytest.raises(ValueError, match=r"missing\.so is not usable.*No such file"):
        tw.load_backend("missing.so")


@pytest.mark.host_only
def test_read_only_memory_is_never_written():
    array = np.zeros((4, 4), np.float32)
    array.flags.writeable = False
    for x in (tw.asarray(array), tw.frombuffer(bytes(4096), (4, 4), tw.float32, tw.TILE)):
        with pytest.raises(ValueError, match="read-only"):
            x.T[1:].copy_(tw.ones(4))
        with pytest.raises(ValueError, match="read-only"):
            x[0] = 1
        assert not x.numpy().any()


@pytest.mark.host_only
def test_borrowed_windows_that_overlap_are_not_written():
    windows = np.lib.stride_tricks.sliding_window_view(np.zeros(9), 3, writeable=True)
    with pytest.raises(ValueError, match="share memory"):
        tw.asarray(windows).fill_(1)
