"""Whole models, as each library runs them. A job builds its model and returns one step."""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tilewise as tw
from tilewise import ttnn

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "examples"), str(Path(tw.__file__).with_name("_shim"))]

Step = Callable[[], object]
TILEWISE = {"tiles": tw.TILE, "row-major": tw.ROW_MAJOR}
NATIVE = {"tiles": tw.float32, "bfloat16": tw.bfloat16}
THROUGH_TTNN = {"ttnn": ttnn.bfloat16, "ttnn-blocks": ttnn.bfloat8_b}


@dataclass(frozen=True)
class Gpt:
    """A training step. One source runs on both libraries, as a user of either would write it."""

    layers: int
    width: int
    heads: int
    batch: int
    length: int
    vocabulary: int
    dropout: float = 0

    def flops(self) -> float:
        weights = (12 * self.layers * self.width + self.vocabulary) * self.width
        return 6.0 * self.batch * self.length * (weights + self.layers * self.length * self.width)

    def model(self, nn: Any, functional: Any) -> Any:
        width, heads, rate = self.width, self.heads, self.dropout

        class Block(nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
                self.mix = nn.Sequential(nn.Linear(width, width), nn.Dropout(rate))
                self.mlp = nn.Sequential(
                    nn.LayerNorm(width),
                    nn.Linear(width, 4 * width),
                    nn.GELU("tanh"),
                    nn.Linear(4 * width, width),
                    nn.Dropout(rate),
                )

            def forward(self, x: Any) -> Any:
                q, k, v = (
                    it.unflatten(-1, (heads, -1)).transpose(1, 2)
                    for it in self.qkv(self.norm(x)).chunk(3, -1)
                )
                y = functional.scaled_dot_product_attention(q, k, v, dropout_p=rate, is_causal=True)
                x = x + self.mix(y.transpose(1, 2).flatten(2))
                return x + self.mlp(x)

        class Model(nn.Module):  # type: ignore[misc]
            def __init__(self, config: Gpt) -> None:
                super().__init__()
                self.tokens = nn.Embedding(config.vocabulary, width)
                self.places = nn.Embedding(config.length, width)
                nn.init.normal_(self.tokens.weight, 0, 0.02)
                self.blocks = nn.Sequential(
                    *(Block() for _ in range(config.layers)), nn.LayerNorm(width)
                )

            def forward(self, ids: Any, targets: Any) -> Any:
                x = self.blocks(self.tokens(ids) + self.places.weight).flatten(0, 1)
                return functional.cross_entropy(functional.linear(x, self.tokens.weight), targets)

        return Model(self)

    def step(self, library: str) -> Step:
        arrays = np.random.default_rng(0).integers(0, self.vocabulary, (2, self.batch, self.length))
        optimizer: Any
        if library in TILEWISE:
            model = self.model(tw.nn, tw).to(TILEWISE[library])
            ids, targets = (
                tw.tensor(arrays[0], layout=TILEWISE[library]),
                tw.tensor(arrays[1].ravel()),
            )
            optimizer, clip = tw.optim.AdamW(model.parameters(), 1e-4), tw.clip_grad_norm_
        else:
            import torch

            model = compiled(self.model(torch.nn, torch.nn.functional), library)
            ids, targets = torch.tensor(arrays[0]), torch.tensor(arrays[1].ravel())
            optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
            clip = torch.nn.utils.clip_grad_norm_
        parameters = list(model.parameters())

        def run() -> None:
            model(ids, targets).backward()
            clip(parameters, 1.0)
            optimizer.step()
            optimizer.zero_grad()

        return run


class Bert:
    """The forward pass of the published DistilBERT on 256 tokens."""

    def flops(self) -> float:
        return 2.0 * 256 * 6 * (12 * 768 + 2 * 256) * 768

    def step(self, library: str) -> Step:
        import bert_qa

        folder, ids = bert_qa.fetch(), np.random.default_rng(0).integers(0, 20_000, (1, 256))
        mask = np.arange(256)[None] < 250
        ours: bert_qa.Model
        if library in NATIVE:
            ours = bert_qa.DistilBert(folder, NATIVE[library])
            return lambda: ours(tw.asarray(ids), tw.asarray(mask))
        if library in THROUGH_TTNN:
            import bert_in_ttnn

            ours = bert_in_ttnn.DistilBert(folder, ttnn.Device(), THROUGH_TTNN[library])
            return lambda: ours(tw.asarray(ids), tw.asarray(mask))
        import torch
        import transformers

        model = transformers.AutoModelForQuestionAnswering.from_pretrained(
            folder, return_dict=False
        )
        inputs = torch.tensor(ids), torch.tensor(mask).long()
        if library != "onnxruntime":
            return inference(compiled(model, library), inputs)
        import onnxruntime

        with tempfile.TemporaryDirectory() as scratch:
            torch.onnx.export(
                model, inputs, f"{scratch}/bert.onnx", input_names=["ids", "mask"], verbose=False
            )
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = tw.get_num_threads()
            session = onnxruntime.InferenceSession(f"{scratch}/bert.onnx", options)
        return lambda: session.run(None, {"ids": ids, "mask": mask.astype(np.int64)})


class Petr:
    """The encoding and the transformer, at full size."""

    def flops(self) -> float:
        projections = (6 * 900 + 2 * 6000) * 256 + 2 * 900 * 2048
        return 2.0 * (6 * 256 * (projections + 2 * 900 * 6900) + 6000 * 1024 * (384 + 256))

    def step(self, library: str) -> Step:
        import petr

        inputs = petr.random_inputs()
        if library in NATIVE:
            model = petr.Petr().to(tw.TILE, NATIVE[library]).requires_grad_(False)
            features = inputs[0].to(NATIVE[library])
            return lambda: model(features, inputs[1])
        import petr_in_torch
        import torch

        if library in THROUGH_TTNN:
            import petr_in_ttnn

            ours = petr_in_ttnn.Petr(petr_in_torch.Petr(), ttnn.Device(), THROUGH_TTNN[library])
            return lambda: ours(*map(torch.from_dlpack, inputs))
        return inference(
            compiled(petr_in_torch.Petr().eval(), library), [torch.from_dlpack(x) for x in inputs]
        )


def compiled(model: Any, library: str) -> Any:
    import torch

    return torch.compile(model) if library == "torch.compile" else model


def inference(model: Any, inputs: Any) -> Step:
    import torch

    def run() -> object:
        with torch.inference_mode():
            return model(*inputs)

    return run


PEERS = ["pytorch", "torch.compile"]
JOBS: dict[str, tuple[Gpt | Bert | Petr, list[str]]] = {
    "gpt2": (Gpt(12, 768, 12, 4, 64, 50257), ["c++", "tiles", *PEERS]),
    "gpt-128": (Gpt(4, 128, 4, 12, 64, 96), [*TILEWISE, *PEERS]),
    "gpt-200": (Gpt(3, 200, 5, 7, 100, 301), [*TILEWISE, *PEERS]),
    "gpt-384": (Gpt(6, 384, 6, 4, 256, 96), [*TILEWISE, *PEERS]),
    "gpt-384-dropout": (Gpt(6, 384, 6, 4, 256, 96, 0.2), [*TILEWISE, *PEERS]),
    "bert": (Bert(), [*NATIVE, *THROUGH_TTNN, *PEERS, "onnxruntime"]),
    "petr": (Petr(), [*NATIVE, *THROUGH_TTNN, *PEERS]),
}
