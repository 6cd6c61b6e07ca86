"""This module writes an LSTM as the weights of `nn.Embedding`, `nn.LSTM` and `nn.Linear`."""

import json
from pathlib import Path
from typing import cast

import torch
from safetensors.torch import save
from torch import nn

from models.backbones.fused_lstm import Layer
from models.backbones.stack import Stack
from models.conditioning import Conditioning
from models.head import SoftmaxHead, UntiedHead
from models.heads.adaptive import AdaptiveHead
from models.language_model import LanguageModel


def is_plain_lstm(model: LanguageModel) -> bool:
    """Say whether a trained model computes nothing that those three modules do not."""
    stack = model.backbone
    return (
        (type(model), type(model.conditioning)) == (LanguageModel, Conditioning)
        and type(model.head) in (SoftmaxHead, UntiedHead, AdaptiveHead)
        and type(stack) is Stack
        and all(type(layer) is Layer for layer in stack.layers)
        and isinstance(stack.projection, nn.Identity)
        and not stack.skip
    )


@torch.no_grad()
def write_lstm(model: LanguageModel, folder: Path) -> None:
    """Write the weights, and the sizes of the modules that take them."""
    layers, head = cast("list[Layer]", model.backbone.layers), model.head
    if isinstance(head, AdaptiveHead):
        softmaxes = head.softmaxes(model.embedding)
    else:
        softmaxes = [(head.weight if isinstance(head, UntiedHead) else model.embedding, head.bias)]
    weights = {
        "embedding.weight": model.embedding,
        "output.weight": torch.cat([weight for weight, _ in softmaxes]),
        "output.bias": torch.cat([bias for _, bias in softmaxes]),
    }
    for number, layer in enumerate(layers):
        weights |= {
            f"layers.{number}.weight_ih_l0": layer.input_weight,
            f"layers.{number}.weight_hh_l0": layer.hidden_weight,
            f"layers.{number}.bias_ih_l0": layer.bias,
            f"layers.{number}.bias_hh_l0": torch.zeros_like(layer.bias),
        }
    sizes = {
        "words": len(model.embedding),
        "widths": [model.embedding.shape[1], *(layer.units for layer in layers)],
        "softmaxes": [len(bias) for _, bias in softmaxes],
    }
    (folder / "model.safetensors").write_bytes(save(weights))
    (folder / "config.json").write_text(json.dumps(sizes) + "\n")
