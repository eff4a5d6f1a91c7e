"""Answers a question about a passage with DistilBERT, in 32x32 tiles."""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tilewise as tw
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

MODEL = "distilbert/distilbert-base-cased-distilled-squad"
LENGTH = 256
LONGEST_ANSWER = 30

QUESTION = "How many faces does a tile have?"
PASSAGE = (
    "Tenstorrent's processors keep matrices in tiles of 32 rows and 32 columns. Each tile is made "
    "of four faces, which are stored one after another. A matrix whose sides are not multiples of "
    "32 is padded, usually with zeros."
)

Model = Callable[[tw.Tensor, tw.Tensor], tuple[tw.Tensor, tw.Tensor]]


class DistilBert:
    def __init__(self, folder: Path, dtype: tw.DType = tw.float32, device: str = "cpu") -> None:
        self.device = device
        config = json.loads((folder / "config.json").read_bytes())
        self.heads, self.layers = config["n_heads"], config["n_layers"]
        self.weights = {
            name.removeprefix("distilbert."): self.prepare(name, weight.to(device)).to(dtype)
            for name, weight in tw.load(folder / "model.safetensors").items()
        }

    @staticmethod
    def prepare(name: str, weight: tw.Tensor) -> tw.Tensor:
        """Tables and vectors stay on the mapped file. Products are quickest on (in, out) tiles."""
        return weight.T.to(tw.TILE).T if weight.ndim == 2 and "embeddings" not in name else weight

    def linear(self, name: str, x: tw.Tensor) -> tw.Tensor:
        return tw.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: tw.Tensor) -> tw.Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return tw.layer_norm(x, x.shape[-1], weight, bias, 1e-12)

    def block(self, name: str, x: tw.Tensor, mask: tw.Tensor) -> tw.Tensor:
        q, k, v = (
            self.linear(f"{name}.attention.{part}_lin", x)
            .unflatten(-1, (self.heads, -1))
            .transpose(1, 2)
            for part in "qkv"
        )
        attended = tw.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
        x = self.norm(
            f"{name}.sa_layer_norm", x + self.linear(f"{name}.attention.out_lin", attended)
        )
        hidden = tw.gelu(self.linear(f"{name}.ffn.lin1", x))
        return self.norm(f"{name}.output_layer_norm", x + self.linear(f"{name}.ffn.lin2", hidden))

    @tw.fusion()
    def __call__(self, ids: tw.Tensor, mask: tw.Tensor) -> tuple[tw.Tensor, tw.Tensor]:
        """The logits of the answer's first and last token. `mask` is false for padding."""
        ids, mask = ids.to(self.device), mask.to(self.device)
        words = tw.embedding(ids.to(tw.TILE), self.weights["embeddings.word_embeddings.weight"])
        positions = self.weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        x = self.norm("embeddings.LayerNorm", words + positions)
        for layer in range(self.layers):
            x = self.block(f"transformer.layer.{layer}", x, mask[:, None, None, :])
        # The two columns of [1, 256, 2] lie in one tile, and splitting them copies nothing.
        start, end = self.linear("qa_outputs", x).split(1, dim=-1)
        return start.squeeze(-1), end.squeeze(-1)


@dataclass
class Span:
    first: int
    last: int
    score: float


def best_span(start: tw.Tensor, end: tw.Tensor, in_passage: tw.Tensor) -> Span:
    """The pair of tokens of the passage with the highest sum of logits."""
    allowed = (in_passage[:, None] & in_passage).triu().tril(LONGEST_ANSWER - 1)
    scores = tw.where(allowed, start[:, None].float() + end, float("-inf"))
    return Span(*divmod(int(scores.argmax()), len(end)), float(scores.max()))


def answer(model: Model, tokenizer: Tokenizer, question: str, passage: str) -> str:
    """A long passage is read in windows that overlap."""
    tokenizer.no_padding()
    tokenizer.no_truncation()
    asked, text = (tokenizer.encode(it, add_special_tokens=False) for it in (question, passage))
    if len(asked) > LENGTH // 2 or not len(text):
        raise ValueError(f"the passage is empty, or the question is over {LENGTH // 2} tokens")
    text.truncate(LENGTH - len(asked) - 3, stride=LENGTH // 4)
    found = []
    for part in [text, *text.overflowing]:
        window = tokenizer.post_process(asked, part)
        used = len(window)
        ids = tw.pad(tw.asarray([window.ids]), (0, LENGTH - used))
        start, end = model(ids, tw.arange(LENGTH)[None] < used)
        place = tw.arange(LENGTH, device=start.device)
        span = best_span(start[0], end[0], (place >= len(asked) + 2) & (place < used - 1))
        found.append(
            (span.score, passage[window.offsets[span.first][0] : window.offsets[span.last][1]])
        )
    return max(found)[1]


def fetch(model: str = MODEL) -> Path:
    """A folder as it is, else a model of the Hugging Face Hub."""
    if Path(model).is_dir():
        return Path(model)
    files = ["config.json", "model.safetensors", "tokenizer.json"]
    return Path(snapshot_download(model, allow_patterns=files))


def main(load: Callable[[Path, bool], Model]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default=QUESTION)
    parser.add_argument("passage", nargs="?", default=PASSAGE)
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on the Hub")
    parser.add_argument("--bfloat16", action="store_true")
    arguments = parser.parse_args()
    folder = fetch(arguments.model)
    model = load(folder, arguments.bfloat16)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    try:
        print(answer(model, tokenizer, arguments.question, arguments.passage))
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main(lambda folder, bfloat16: DistilBert(folder, tw.bfloat16 if bfloat16 else tw.float32))
