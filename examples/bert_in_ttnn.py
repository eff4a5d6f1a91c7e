"""DistilBERT as a TT-NN user writes it: `tilewise run examples/bert_in_ttnn.py`."""

from pathlib import Path
from typing import Any

import bert_qa
import tilewise as tw
import torch
import transformers
import ttnn
from ttnn.model_preprocessing import (
    preprocess_linear_bias,
    preprocess_linear_weight,
    preprocess_model_parameters,
)

L1 = ttnn.L1_MEMORY_CONFIG


def join_projections(module: Any, name: str) -> dict[str, Any]:
    if not hasattr(module, "q_lin"):
        return {}
    parts = {"qkv": [module.q_lin, module.k_lin, module.v_lin], "out": [module.out_lin]}
    return {
        key: {
            "weight": preprocess_linear_weight(
                torch.cat([it.weight for it in layers]), dtype=ttnn.bfloat16
            ),
            "bias": preprocess_linear_bias(
                torch.cat([it.bias for it in layers]), dtype=ttnn.bfloat16
            ),
        }
        for key, layers in parts.items()
    }


class DistilBert:
    def __init__(self, folder: Path, device: Any, activations: Any = ttnn.bfloat8_b) -> None:
        model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder)
        self.device, self.activations, self.heads = device, activations, model.config.n_heads
        self.parameters = preprocess_model_parameters(
            initialize_model=lambda: model, custom_preprocessor=join_projections, device=device
        )

    def linear(self, x: Any, layer: Any, activation: str | None = None, dtype: Any = None) -> Any:
        return ttnn.linear(
            x,
            layer.weight,
            bias=layer.bias,
            activation=activation,
            dtype=dtype or self.activations,
            memory_config=L1,
            core_grid=ttnn.CoreGrid(y=8, x=12),
        )

    def attention(self, x: Any, mask: Any, layer: Any) -> Any:
        joined = self.linear(x, layer.qkv)
        query, key, value = ttnn.transformer.split_query_key_value_and_split_heads(
            joined, num_heads=self.heads, memory_config=L1
        )
        ttnn.deallocate(joined)
        scores = ttnn.matmul(query, key, dtype=ttnn.bfloat16, memory_config=L1)
        shares = ttnn.transformer.attention_softmax_(
            scores, head_size=query.shape[-1], attention_mask=mask
        )
        attended = ttnn.matmul(shares, value, dtype=self.activations, memory_config=L1)
        ttnn.deallocate(shares)
        return self.linear(
            ttnn.transformer.concatenate_heads(attended), layer.out, dtype=ttnn.bfloat16
        )

    def forward(self, ids: Any, mask: Any) -> Any:
        def norm(x: Any, residual: Any, layer: Any) -> Any:
            return ttnn.layer_norm(
                x, weight=layer.weight, bias=layer.bias, residual_input_tensor=residual
            )

        tables = self.parameters.distilbert.embeddings
        places = ttnn.reshape(ttnn.arange(ids.shape[1], dtype=ttnn.uint32), (1, -1))
        words = ttnn.embedding(ids, tables.word_embeddings.weight, layout=ttnn.TILE_LAYOUT)
        places = ttnn.embedding(places, tables.position_embeddings.weight, layout=ttnn.TILE_LAYOUT)
        x = norm(words, places, tables.LayerNorm)
        for layer in self.parameters.distilbert.transformer.layer:
            x = norm(x, self.attention(x, mask, layer.attention), layer.sa_layer_norm)
            hidden = self.linear(x, layer.ffn.lin1, "gelu")
            output = self.linear(hidden, layer.ffn.lin2, dtype=ttnn.bfloat16)
            x = norm(x, output, layer.output_layer_norm)
        return self.linear(x, self.parameters.qa_outputs, dtype=ttnn.bfloat16)

    def __call__(self, ids: tw.Tensor, mask: tw.Tensor) -> tuple[tw.Tensor, tw.Tensor]:
        """As `bert_qa.DistilBert`, whose search for the answer is used."""
        hidden = torch.where(torch.from_dlpack(mask), 0.0, -1e9)[:, None, None]
        logits = self.forward(
            ttnn.from_torch(torch.from_dlpack(ids), ttnn.uint32, device=self.device),
            ttnn.from_torch(hidden, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=self.device),
        )
        start, end = (ttnn.to_torch(it)[..., 0] for it in ttnn.split(logits, 1, dim=-1))
        return tw.asarray(start), tw.asarray(end)


if __name__ == "__main__":
    with ttnn.manage_device(device_id=0) as device:
        bert_qa.main(
            lambda folder, bfloat16: DistilBert(
                folder, device, ttnn.bfloat16 if bfloat16 else ttnn.bfloat8_b
            )
        )
