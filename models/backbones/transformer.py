"""This is a small causal Transformer: pre-norm blocks, rotary positions and fused attention.

Only attention works on the batch's grid, so the weights never multiply padding. A token attends
to the latest `span` tokens of its own document, itself included, wherever a text is cut.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, rms_norm, scaled_dot_product_attention

from models.backbones.dropout import feature_dropout
from models.backbones.fused_lstm import Outputs, State
from models.batching.batches import Batch
from models.hardware import attention_kernels, fast_precision
from models.recipe import Recipe, output_width, width

ROTARY_BASE = 1000.0
QUERIES_AT_ONCE = 256  # columns, so that attention's cost grows only linearly along a long text
NOBODY = -1  # owns the grid's empty cells


class View(NamedTuple):
    """A view says which keys some columns' queries may attend to."""

    queries: slice
    keys: slice
    allowed: Tensor  # [rows, 1, queries, keys]


def _views(owners: Tensor, past: int, span: int) -> list[View]:
    """Divide up the attention over `owners` [rows, past + columns]."""
    places, views = torch.arange(owners.shape[1], device=owners.device), []
    for start in range(past, len(places), QUERIES_AT_ONCE):
        queries = slice(start, start + QUERIES_AT_ONCE)
        keys = slice(max(0, start + 1 - span), queries.stop)
        ages = places[queries, None] - places[keys]
        allowed = (owners[:, queries, None] == owners[:, None, keys]) & (ages >= 0) & (ages < span)
        mask = allowed[:, None].contiguous()  # or a GPU's fused attention refuses it
        views.append(View(slice(start - past, queries.stop - past), keys, mask))
    return views


def _rotations(places: int, size: int, like: Tensor) -> Tensor:
    """Give the cosines and the signed sines [2, places, size] that `_rotated` takes."""
    steps = torch.arange(max(places, size), dtype=torch.float64, device=like.device)
    angles = steps[:places, None] * ROTARY_BASE ** (-steps[:size:2] / size)
    cosines, sines = angles.cos(), angles.sin()
    return torch.stack([cosines.repeat(1, 2), torch.cat([-sines, sines], dim=1)]).to(like.dtype)


def _rotated(vectors: Tensor, rotations: Tensor) -> Tensor:
    """Turn each pair of features in `vectors` [rows, heads, places, size] by its place's angle."""
    cosines, sines = rotations[:, -vectors.shape[2] :].to(vectors.dtype)
    return torch.addcmul(vectors * cosines, vectors.roll(vectors.shape[3] // 2, 3), sines)


def _normalised(values: Tensor) -> Tensor:
    return rms_norm(values, values.shape[-1:], eps=1e-6)


class Block(nn.Module):
    """This adds attention, and then a feed-forward layer, to its input."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        units, self.heads = recipe["units"], recipe["heads"]
        self.size = 8 * max(1, round(units / self.heads / 8))  # as a GPU's fused attention needs
        self.project = nn.Linear(units, 3 * self.heads * self.size, bias=False)
        self.join = nn.Linear(self.heads * self.size, units, bias=False)
        self.widen = nn.Linear(units, width(recipe, recipe["feed_forward_ratio"]))
        self.narrow = nn.Linear(self.widen.out_features, units, bias=False)
        self.layer_dropout, self.weight_dropout = recipe["layer_dropout"], recipe["weight_dropout"]

    def forward(
        self, values: Tensor, batch: Batch, views: list[View], rotations: Tensor, past: State
    ) -> Outputs:
        """Give the outputs [tokens, units], and all keys and values [rows, heads, places, size]."""
        projected = self.project(_normalised(values))
        grid = projected.new_zeros(batch.columns * batch.rows, projected.shape[1])
        grid = grid.index_copy_(0, batch.cells, projected)
        shaped = grid.view(batch.columns, batch.rows, 3, self.heads, self.size)
        queries, *pair = (part.permute(1, 2, 0, 3) for part in shaped.unbind(2))
        if past:
            pair = [torch.cat(both, dim=2) for both in zip(past, pair, strict=True)]
        queries, keys = _rotated(queries, rotations), _rotated(pair[0], rotations)
        parts = [
            scaled_dot_product_attention(
                queries[:, :, view.queries],
                keys[:, :, view.keys],
                pair[1][:, :, view.keys],
                view.allowed,
                self.weight_dropout if self.training else 0.0,
            ).permute(2, 0, 1, 3)
            for view in views
        ]
        attended = torch.cat(parts).reshape(len(grid), -1).index_select(0, batch.cells)
        values = values + self._dropped(self.join(attended), batch)
        fed = self.narrow(gelu(self.widen(_normalised(values))))
        return values + self._dropped(fed, batch), tuple(pair)

    def _dropped(self, values: Tensor, batch: Batch) -> Tensor:
        return feature_dropout(values, batch, self.layer_dropout * self.training, locked=False)


class Transformer(nn.Module):
    """Its state is a cache of the latest places: which are filled [rows, places], and then each
    block's keys, not yet rotated, and values."""

    def __init__(self, recipe: Recipe, inputs: int, words: int) -> None:
        super().__init__()
        units, outputs = recipe["units"], output_width(recipe)
        # Without this a tied head would start by predicting each word to follow itself.
        self.entry = nn.Linear(inputs, units, bias=False)
        self.blocks = nn.ModuleList(Block(recipe) for _ in range(recipe["layers"]))
        self.exit = nn.Identity() if outputs == units else nn.Linear(units, outputs, bias=False)
        self.gain = nn.Parameter(torch.ones(units))
        self.span, self.mixed = recipe["span"], recipe["mixed_precision"]

    def forward(self, inputs: Tensor, batch: Batch, state: State | None = None) -> Outputs:
        cells = batch.owners.new_full((batch.columns * batch.rows,), NOBODY)
        owners = cells.index_copy_(0, batch.cells, batch.owners).view(-1, batch.rows).T
        if state:
            owners = torch.cat([torch.where(state[0] > 0, owners[:, :1], NOBODY), owners], dim=1)
        places = owners.shape[1]
        views = _views(owners, places - batch.columns, self.span)
        rotations = _rotations(places, self.blocks[0].size, inputs)  # type: ignore[arg-type]
        kept = slice(max(0, places + 1 - self.span), None)
        carried: State = ((owners[:, kept] != NOBODY).to(inputs.dtype),)
        # Word vectors start small, and would be drowned by a conditioning's context or a block.
        vectors, context = inputs.tensor_split([len(self.gain)], dim=1)
        inputs = torch.cat([_normalised(vectors), context], dim=1)
        mixed = self.training and self.mixed and fast_precision(inputs.device) == torch.bfloat16
        precision = torch.autocast(inputs.device.type, torch.bfloat16, mixed, cache_enabled=False)
        with precision, attention_kernels(inputs.device):
            values = self.entry(inputs).to(inputs.dtype)
            for block in self.blocks:
                past = state[len(carried) :][:2] if state else ()
                values, pair = block(values, batch, views, rotations, past)
                carried += tuple(part[:, :, kept] for part in pair)
        return self.exit(_normalised(values) * self.gain), carried
