"""The transformer of SigLIP's two towers, run straight from its stored weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from stepsight.device import device, precision
from stepsight.encoders.int8 import Int8Linear

Layer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Weights:
    """The stored tensors under a prefix, made into frozen layers. `config` is their tower's."""

    read: Callable[[str], Tensor]
    prefix: str
    config: dict[str, Any]
    int8: bool = False

    def __getitem__(self, name: str) -> Tensor:
        return self.read(f"{self.prefix}.{name}").to(device(), torch.float32)

    def under(self, name: str) -> "Weights":
        return replace(self, prefix=f"{self.prefix}.{name}")

    def linear(self, *names: str) -> Layer:
        """The named layers side by side, as one."""
        weight, bias = (
            torch.cat([self[f"{name}.{part}"] for name in names]) for part in ("weight", "bias")
        )
        return self.dense(weight, bias)

    def dense(self, weight: Tensor, bias: Tensor) -> Layer:
        if self.int8:
            return Int8Linear(weight, bias, precision())
        return partial(functional.linear, weight=weight.to(precision()), bias=bias.to(precision()))

    def norm(self, name: str) -> Layer:
        """From float32 to the working precision."""
        weight, bias, dtype = self[f"{name}.weight"], self[f"{name}.bias"], precision()
        eps = self.config["layer_norm_eps"]
        return lambda tokens: functional.layer_norm(tokens, bias.shape, weight, bias, eps).to(dtype)

    def perceptron(self, norm: str) -> Layer:
        normed, up, down = self.norm(norm), self.linear("mlp.fc1"), self.linear("mlp.fc2")
        # SigLIP learnt with the tanh form. The exact one is within a rounding of it in 8 or 16
        # bits, and six times as fast on a processor.
        form = "none" if self.int8 or precision() == torch.bfloat16 else "tanh"
        return lambda tokens: down(functional.gelu(up(normed(tokens)), approximate=form))


def attention(queries: Tensor, keys_and_values: Tensor, heads: int) -> Tensor:
    """(batch, queries, width), from that and (batch, tokens, 2 * width)."""
    query = queries.unflatten(2, (heads, -1)).transpose(1, 2)
    key, value = keys_and_values.unflatten(2, (2, heads, -1)).permute(2, 0, 3, 1, 4)
    if query.is_cpu and query.dtype == torch.bfloat16:  # twice as fast as the fused kernel there
        mixed: Tensor = ((query * query.shape[-1] ** -0.5) @ key.mT).softmax(-1) @ value
    else:
        mixed = functional.scaled_dot_product_attention(query, key, value)
    return mixed.transpose(1, 2).flatten(2)


class Blocks:
    """The stack of pre-norm blocks. Their sum is kept in float32, as a few channels grow huge."""

    def __init__(self, tower: Weights) -> None:
        self.heads: int = tower.config["num_attention_heads"]
        count = tower.config["num_hidden_layers"]
        # An early error grows on its way, so the first quarter of the blocks is never in 8 bits.
        towers = [replace(tower, int8=False)] * (count // 4) + [tower] * (count - count // 4)
        self.blocks = [
            (
                block.norm("layer_norm1"),
                block.linear(*(f"self_attn.{part}_proj" for part in "qkv")),
                block.linear("self_attn.out_proj"),
                block.perceptron("layer_norm2"),
            )
            for block in (one.under(f"encoder.layers.{at}") for at, one in enumerate(towers))
        ]

    def __call__(self, tokens: Tensor) -> Tensor:
        width = tokens.shape[2]
        for norm, project, mix, perceptron in self.blocks:
            queries, rest = project(norm(tokens)).split([width, 2 * width], dim=2)
            tokens += mix(attention(queries, rest, self.heads))
            tokens += perceptron(tokens)
        return tokens


class PictureTower:
    """With `int8`, most of its blocks multiply in 8 bits."""

    def __init__(self, tower: Weights, *, int8: bool) -> None:
        self.patch: int = tower.config["patch_size"]
        # Pixels stay in float32: rounding them costs more accuracy than all else in bfloat16.
        patches = tower.under("embeddings.patch_embedding")
        self.embed = patches["weight"].flatten(1), patches["bias"]
        self.positions = tower["embeddings.position_embedding.weight"]
        self.blocks = Blocks(replace(tower, int8=int8))
        self.norm = tower.norm("post_layernorm")
        head, width = tower.under("head"), self.positions.shape[1]
        weight, bias = head["attention.in_proj_weight"], head["attention.in_proj_bias"]
        self.probe = functional.linear(head["probe"], weight[:width], bias[:width]).to(precision())
        self.project = head.dense(weight[width:], bias[width:])
        self.mix, self.perceptron = head.linear("attention.out_proj"), head.perceptron("layernorm")

    def __call__(self, pixels: Tensor) -> Tensor:
        """(pictures, width), from normalised (pictures, rows, columns, 3)."""
        patches = pixels.unfold(1, self.patch, self.patch).unfold(2, self.patch, self.patch)
        tokens = functional.linear(patches.flatten(3).flatten(1, 2), *self.embed) + self.positions
        seen = self.project(self.norm(self.blocks(tokens)))
        probe = self.probe.expand(len(pixels), -1, -1)
        pooled = self.mix(attention(probe, seen, self.blocks.heads)).float()
        return (pooled + self.perceptron(pooled))[:, 0]


class TextTower:
    def __init__(self, tower: Weights) -> None:
        # The token table is most of the weights. It stays on disk but for the rows that are read.
        self.table = tower.read(f"{tower.prefix}.embeddings.token_embedding.weight")
        self.positions = tower["embeddings.position_embedding.weight"]
        self.blocks, self.norm = Blocks(tower), tower.norm("final_layer_norm")
        self.head = tower.linear("head")

    def __call__(self, ids: Tensor) -> Tensor:
        """(texts, width), from token ids padded to the tower's full length."""
        tokens = self.table[ids].to(self.positions) + self.positions
        return self.head(self.norm(self.blocks(tokens)[:, -1])).float()
