"""Data movement. The peers are given their outputs, already mapped."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tilewise as tw
import torch
from cases import Case
from jobs import Builder, Job, as_numpy, as_torch, random_input
from timing import Work


def dense_views(
    view: Callable[[Any], Sequence[Any]], case: Case, dtype: tw.DType, layout: tw.Layout
) -> Job:
    """Takes views, and makes each dense."""
    plain = random_input(case.shapes[0], dtype)
    x, peer = plain.to(layout), as_torch(plain)
    given = [piece.clone().zero_() for piece in view(x)]
    outs = [as_torch(piece.clone().zero_()) for piece in view(plain)]
    pairs = [(as_numpy(out), as_numpy(piece)) for out, piece in zip(outs, view(peer), strict=True)]
    return Job(
        ours=lambda: [piece.clone() for piece in view(x)],
        ours_into=lambda: list(map(tw.copy_, given, view(x))),
        pytorch=lambda: list(map(torch.Tensor.copy_, outs, view(peer))),
        numpy=lambda: [out.__setitem__(..., piece) for out, piece in pairs],
        expected=outs,
        work=Work(2 * sum(out.nbytes for out in outs)),
    )


def permute(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    dims = case.args["dims"]
    return dense_views(lambda x: (x.permute(dims),), case, dtype, layout)


def split(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    size, dim = case.args["size"], case.args["dim"]
    return dense_views(lambda x: x.split(size, dim), case, dtype, layout)


def slice_(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    skipped = (slice(None),) * (case.args["dim"] % len(case.shapes[0]))
    key = (*skipped, slice(case.args["start"], case.args["end"], case.args["step"]))
    return dense_views(lambda x: (x[key],), case, dtype, layout)


def concat(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    dim = case.args["dim"]
    plain = [random_input(shape, dtype) for shape in case.shapes]
    inputs, peers = [x.to(layout) for x in plain], [as_torch(x) for x in plain]
    out = as_torch(tw.cat(plain, dim).zero_())
    arrays, out_array = [as_numpy(x) for x in peers if x.numel()], as_numpy(out)
    return Job(
        ours=lambda: [tw.cat(inputs, dim)],
        pytorch=lambda: torch.cat(peers, dim, out=out),
        numpy=lambda: np.concatenate(arrays, dim, out=out_array),
        expected=[out],
        work=Work(2 * out.nbytes),
    )


def convert(case: Case, dtype: tw.DType, _layout: tw.Layout) -> Job:
    """Tilize or untilize. With `cast`, float32 becomes bfloat16 and any other dtype float32.

    PyTorch does it as a strided copy, and is spared the ragged edge of an unaligned shape.
    """
    to = (tw.bfloat16 if dtype is tw.float32 else tw.float32) if case.args.get("cast") else dtype
    tilize = case.op == "tilize"
    plain = random_input(case.shapes[0], dtype)
    x, target = (plain, tw.TILE) if tilize else (plain.to(tw.TILE), tw.ROW_MAJOR)
    given = tw.zeros_like(x, dtype=to, layout=target)
    rows = as_torch(plain if tilize else tw.zeros_like(plain, dtype=to))
    rows = rows[..., : rows.shape[-2] // 32 * 32, : rows.shape[-1] // 32 * 32]
    faces = rows.unflatten(-1, (-1, 2, 16)).unflatten(-4, (-1, 2, 16))
    faces = faces.movedim((-3, -2), (-5, -3))
    tiles = as_torch(tw.zeros(faces.shape, dtype=to if tilize else dtype))
    dst, src = (tiles, faces) if tilize else (faces, tiles)
    dst_array, src_array = as_numpy(dst), as_numpy(src)
    return Job(
        ours=lambda: [x.to(target, to)],
        ours_into=lambda: given.copy_(x),
        pytorch=lambda: dst.copy_(src),
        numpy=(lambda: np.copyto(dst_array, src_array)) if to is dtype else None,
        expected=[as_torch(plain).to(dst.dtype)],
        work=Work(plain.numel() * (dtype.itemsize + to.itemsize)),
    )


MOVES: dict[str, Builder] = {
    "permute": permute,
    "split": split,
    "slice": slice_,
    "concat": concat,
    "tilize": convert,
    "untilize": convert,
}
