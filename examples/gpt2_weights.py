"""Takes GPT-2's weights through bfloat16 tiles and back, and checks every bit against PyTorch.

It needs `torch`, `safetensors` and `huggingface_hub`, and downloads 548 MB unless given a file.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import tilewise as tw
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

HEADS = 12
Weights = dict[str, torch.Tensor]


def with_tilewise(weights: Weights) -> Weights:
    results = {}
    for name, weight in weights.items():
        tiled = tw.asarray(weight).to(tw.TILE, tw.bfloat16)
        if not name.endswith("c_attn.weight"):
            results[name] = tiled
            continue
        for part, matrix in zip("qkv", tiled.chunk(3, -1), strict=True):
            by_head = matrix.unflatten(-1, (HEADS, -1)).permute(1, 0, 2)
            results[f"{name}.{part}"] = by_head.contiguous()
    return {name: torch.from_dlpack(x.to(tw.ROW_MAJOR)) for name, x in results.items()}


def tilize(x: torch.Tensor) -> torch.Tensor:
    """Pads to whole tiles, and orders them as [..., tiles, tiles, faces, faces, rows, columns]."""
    x = torch.atleast_2d(x)
    if x.shape[-1] % 32 or x.shape[-2] % 32:
        x = torch.nn.functional.pad(x, (0, -x.shape[-1] % 32, 0, -x.shape[-2] % 32))
    faces = x.unflatten(-1, (-1, 2, 16)).unflatten(-4, (-1, 2, 16)).movedim((-3, -2), (-5, -3))
    return faces.to(torch.bfloat16, memory_format=torch.contiguous_format)


def untilize(tiles: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    rows = tiles.movedim((-5, -3), (-3, -2)).flatten(-6, -4).flatten(-3)
    return rows[..., : shape[-2] if len(shape) > 1 else 1, : shape[-1]].reshape(shape)


def with_pytorch(weights: Weights) -> Weights:
    results = {}
    for name, weight in weights.items():
        tiles = tilize(weight)
        if not name.endswith("c_attn.weight"):
            results[name] = untilize(tiles, weight.shape)
            continue
        # A head is a whole number of tiles wide, so PyTorch can move whole tiles too.
        shape = torch.Size([HEADS, weight.shape[0], weight.shape[0] // HEADS])
        for part, matrix in zip("qkv", tiles.chunk(3, 1), strict=True):
            by_head = matrix.unflatten(1, (HEADS, -1)).transpose(0, 1).contiguous()
            results[f"{name}.{part}"] = untilize(by_head, shape)
    return results


def timed(job: Callable[[Weights], Weights], weights: Weights) -> tuple[Weights, float]:
    seconds = []
    for _ in range(7):
        start = time.perf_counter()
        job(weights)
        seconds.append(time.perf_counter() - start)
    return job(weights), statistics.median(seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?", help="a model.safetensors file")
    path = parser.parse_args().checkpoint
    weights = load_file(path or hf_hub_download("openai-community/gpt2", "model.safetensors"))

    ours, our_seconds = timed(with_tilewise, weights)
    theirs, their_seconds = timed(with_pytorch, weights)
    wrong = [
        name
        for name, expected in theirs.items()
        if not torch.equal(ours[name].view(torch.int16), expected.view(torch.int16))
    ]
    print(f"{len(weights)} tensors, {sum(w.nbytes for w in weights.values()) / 1e6:.0f} MB")
    print(f"Tilewise {our_seconds * 1e3:6.1f} ms")
    print(f"PyTorch  {their_seconds * 1e3:6.1f} ms  ({their_seconds / our_seconds:.1f}x)")
    print(f"Different: {wrong}" if wrong else f"All {len(theirs)} results are equal bit for bit.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
