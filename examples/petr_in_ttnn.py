"""PETR as a TT-NN user writes it: `tilewise run examples/petr_in_ttnn.py`.

It runs at full size on random weights, and is compared with petr_in_torch.py.
"""

import math
import time
from typing import Any

import petr
import petr_in_torch
import torch
import ttnn
from ttnn.model_preprocessing import (
    preprocess_linear_bias,
    preprocess_linear_weight,
    preprocess_model_parameters,
)

ACCURATE = ttnn.WormholeComputeKernelConfig(
    math_fidelity=ttnn.MathFidelity.HiFi4, fp32_dest_acc_en=True
)


def sine_encoding(mask: Any, features: int) -> Any:
    steps = ttnn.arange(features, dtype=ttnn.float32, device=mask.device())
    periods = ttnn.pow(10_000, 2 * ttnn.floor(ttnn.div(steps, 2)) / features)
    seen, parts = ttnn.subtract(ttnn.ones_like(mask), mask), []
    for dim in (1, 2, 3):
        place = ttnn.cumsum(seen, dim)
        last = place[(slice(None),) * dim + (slice(-1, None),)]
        angles = ttnn.div(ttnn.unsqueeze(ttnn.div(place, last + 1e-6) * (2 * math.pi), -1), periods)
        waves = ttnn.stack([ttnn.sin(angles[..., 0::2]), ttnn.cos(angles[..., 1::2])], 4)
        parts.append(ttnn.reshape(waves, (*mask.shape, -1)))
    return ttnn.permute(ttnn.concat(parts, 4), (0, 1, 4, 2, 3))


def separate_projections(module: Any, name: str) -> dict[str, Any]:
    if not isinstance(module, torch.nn.MultiheadAttention):
        return {}
    weights = *module.in_proj_weight.chunk(3), module.out_proj.weight
    biases = *module.in_proj_bias.chunk(3), module.out_proj.bias
    return {
        key: {
            "weight": preprocess_linear_weight(weight, dtype=ttnn.bfloat16),
            "bias": preprocess_linear_bias(bias, dtype=ttnn.bfloat16),
        }
        for key, weight, bias in zip(["q", "k", "v", "out"], weights, biases, strict=True)
    }


def norm(x: Any, layer: Any, residual: Any = None) -> Any:
    return ttnn.layer_norm(
        x, weight=layer.weight, bias=layer.bias, epsilon=1e-5, residual_input_tensor=residual
    )


class Petr:
    def __init__(self, model: Any, device: Any, activations: Any = ttnn.bfloat8_b) -> None:
        self.device, self.activations = device, activations
        self.heads = model.layers[0].self_attention.num_heads
        self.parameters = preprocess_model_parameters(
            initialize_model=lambda: model, custom_preprocessor=separate_projections, device=device
        )

    def linear(self, x: Any, layer: Any, activation: str | None = None, dtype: Any = None) -> Any:
        return ttnn.linear(
            x,
            layer.weight,
            bias=layer.bias,
            activation=activation,
            dtype=dtype or ttnn.bfloat16,
            memory_config=ttnn.L1_MEMORY_CONFIG,
            core_grid=self.device.core_grid,
        )

    def two_layers(self, x: Any, layers: Any) -> Any:
        return self.linear(self.linear(x, layers[0], "relu", self.activations), layers[2])

    def attention(self, layer: Any, queries: Any, keys: Any, values: Any, mask: Any = None) -> Any:
        def heads(x: Any, projection: Any) -> Any:
            apart = ttnn.reshape(self.linear(x, projection), (*list(x.shape)[:2], self.heads, -1))
            return ttnn.permute(apart, (0, 2, 1, 3))

        attended = ttnn.transformer.scaled_dot_product_attention(
            heads(queries, layer.q),
            heads(keys, layer.k),
            heads(values, layer.v),
            attn_mask=mask,
            is_causal=False,
            compute_kernel_config=ACCURATE,
        )
        return self.linear(ttnn.transformer.concatenate_heads(attended), layer.out)

    def forward(self, features: Any, mask: Any) -> tuple[Any, Any]:
        batch, cameras, channels, height, width = features.shape

        def as_rows(maps: Any) -> Any:
            rows = ttnn.reshape(ttnn.permute(maps, (0, 1, 3, 4, 2)), (batch, -1, maps.shape[2]))
            return ttnn.to_layout(rows, ttnn.TILE_LAYOUT, dtype=ttnn.bfloat16)

        parameters, values = self.parameters, as_rows(features)
        encoding = as_rows(sine_encoding(mask, channels // 2))
        keys = values + self.two_layers(encoding, parameters.adapt)
        hidden = ttnn.typecast(ttnn.reshape(mask, (batch, 1, 1, -1)) * -1e9, ttnn.bfloat16)
        places = ttnn.to_layout(parameters.queries, ttnn.TILE_LAYOUT, dtype=ttnn.bfloat16)
        places = ttnn.repeat(places, ttnn.Shape([batch, 1, 1]))
        x, outputs = ttnn.zeros_like(places), []
        for layer in parameters.layers:
            placed = x + places
            x = norm(x, layer.norms[0], self.attention(layer.self_attention, placed, placed, x))
            seen = self.attention(layer.cross_attention, x + places, keys, values, hidden)
            x = norm(x, layer.norms[1], seen)
            x = norm(x, layer.norms[2], self.two_layers(x, layer.feed_forward))
            outputs.append(norm(x, parameters.post_norm))
        maps = ttnn.reshape(keys, (batch, cameras, height, width, channels))
        return ttnn.stack(outputs, 0), ttnn.permute(maps, (0, 1, 4, 2, 3))

    def __call__(self, features: Any, mask: Any) -> list[Any]:
        results = self.forward(
            ttnn.from_torch(features, ttnn.bfloat16, device=self.device),
            ttnn.from_torch(mask.float(), device=self.device),
        )
        return [ttnn.to_torch(it) for it in results]


def main() -> None:
    torch.manual_seed(0)
    twin, inputs = petr_in_torch.Petr(), [torch.from_dlpack(it) for it in petr.random_inputs()]
    with ttnn.manage_device(device_id=0) as device, torch.no_grad():
        model, start = Petr(twin, device), time.perf_counter()
        found = model(*inputs)
        print(f"TT-NN calls: {time.perf_counter() - start:.2f} s")
        for ours, theirs in zip(found, twin(*inputs), strict=True):
            correlation = torch.corrcoef(torch.stack([ours.flatten(), theirs.flatten()]))[0, 1]
            print(f"{list(ours.shape)}: a correlation of {correlation:.5f} with PyTorch")
            if not correlation > 0.999:
                raise SystemExit("The results differ.")


if __name__ == "__main__":
    main()
