"""A stack is a backbone of any recurrent layers, each of its own width."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from models.backbones.dropout import feature_dropout
from models.backbones.fused_lstm import Layer, Outputs, State
from models.batching.batches import Batch
from models.hardware import fast_precision
from models.recipe import Recipe, output_width, width


class Stack(nn.Module):
    """This runs layers in turn, and projects the top one's output to `units` if its width differs.
    With `skip`, it takes the sum of all layers' outputs instead."""

    def __init__(self, recipe: Recipe, layers: list[Layer], units: int, skip: bool = False) -> None:
        super().__init__()
        self.layers, self.skip = nn.ModuleList(layers), skip
        top = layers[-1].units
        self.projection = nn.Identity() if top == units else nn.Linear(top, units, bias=False)
        self.layer_dropout, self.weight_dropout = recipe["layer_dropout"], recipe["weight_dropout"]
        self.locked = recipe.get("locked_dropout", True)
        # A loop would round its cell to bfloat16 at every position.
        self.mixed = recipe["mixed_precision"] and all(type(one) is Layer for one in layers)

    def forward(self, inputs: Tensor, batch: Batch, state: State | None = None) -> Outputs:
        values = inputs
        # cuDNN reaches the tensor cores from float32, through TF32.
        if self.training and self.mixed and inputs.device.type == "cpu":
            values = inputs.to(fast_precision(inputs.device))
        weight_rate = self.weight_dropout if self.training else 0.0
        outputs: list[Tensor] = []
        carried: State = ()
        for layer in cast("list[Layer]", self.layers):
            if outputs and self.training:
                values = feature_dropout(values, batch, self.layer_dropout, self.locked)
            own = state[len(carried) :][: layer.state_size] if state else layer.start(batch, values)
            values, last = layer(values, batch, own, weight_rate)
            outputs.append(values)
            carried += last
        top = torch.stack(outputs).sum(0) if self.skip else values
        return self.projection(top.to(inputs.dtype)), carried


def stack_layers(
    recipe: Recipe, inputs: int, layer: type[Layer] = Layer, top_layer: type[Layer] | None = None
) -> Stack:
    """Stack the recipe's number of layers, at its widths."""
    widths = [inputs] + [width(recipe, recipe.get("hidden_ratio", 1))] * (recipe["layers"] - 1)
    lower = [layer(below, units, recipe) for below, units in pairwise(widths)]
    top = (top_layer or layer)(widths[-1], output_width(recipe), recipe)
    return Stack(recipe, [*lower, top], top.units)
