"""This module writes a pretrained model as `transformers` and `peft` save one.

Our training also learns an output bias, which most architectures have no place for. So there is
always a LoRA adapter, and its bias on the output layer holds ours.
"""

import json
import warnings
from pathlib import Path
from typing import Any

import torch

from models.conditioning import Conditioning
from models.hardware import seeded
from models.language_model import LanguageModel
from models.pretrained.date_prefix import DatePrefix
from models.pretrained.loading import load_network, load_tokeniser, quiet_transformers
from models.pretrained.model import LORA_SCALE, PretrainedModel


def is_plain_pretrained(model: LanguageModel) -> bool:
    """Say whether a trained model computes nothing that its architecture and an adapter do not."""
    if type(model) is not PretrainedModel or model.head.cap:  # our bias comes after the cap
        return False
    return type(model.conditioning) in (Conditioning, DatePrefix)


@torch.no_grad()
def write_pretrained(model: PretrainedModel, last_timestep: int, folder: Path) -> None:
    """Write the adapter, the tokeniser and, after full fine-tuning, the whole network."""
    recipe = model.recipe
    network, is_whole = load_network(recipe["snapshot"]), recipe["adaptation"] == "full"
    source, _, revision = recipe["snapshot"].rpartition("@")
    with quiet_transformers():
        load_tokeniser(recipe["snapshot"]).inner.save_pretrained(folder)
        if is_whole:
            network.base_model.load_state_dict(model.backbone.body.state_dict())
            network.get_output_embeddings().weight.copy_(model.head.weight)
            network.save_pretrained(folder)
    # Otherwise the adapter would name our cache as its base, or put itself on untrained weights.
    network.name_or_path = None if is_whole else source
    network.config.name_or_path = network.name_or_path or ""
    is_on_hub = not is_whole and not Path(source).is_absolute()
    with warnings.catch_warnings(action="ignore"):  # of merging, which is not done here
        adapted = _adapted(network, model, revision if is_on_hub else None)
        adapted.save_pretrained(folder, save_embedding_layers=False)
    starts = range(len(model.head.bias)) if model.word_starts is None else model.word_starts
    scoring = {"opening": model.prompt([], last_timestep), "word_starts": list(map(int, starts))}
    (folder / "scoring.json").write_text(json.dumps(scoring) + "\n")


def _adapted(network: Any, model: PretrainedModel, revision: str | None) -> Any:
    """Give a fresh network the model's adapters, and one more that only adds the output bias."""
    import peft

    output = network.get_output_embeddings()
    names = {module: name for name, module in network.named_modules()}
    learnt = {k: w for k, w in model.backbone.body.state_dict().items() if ".lora_" in k}
    layers = {f"{names[network.base_model]}.{key.partition('.lora_')[0]}" for key in learnt}
    rank = model.recipe["rank"] if learnt else 1
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=LORA_SCALE * rank,
        lora_bias=True,
        target_modules=[*layers, names[output]],
    )
    with seeded(model.device, 0):
        adapted = peft.get_peft_model(network, config, revision=revision)
    network.base_model.load_state_dict(learnt, strict=False)
    # The network scales its logits after its output layer, and we add our bias after that.
    bias = model.head.bias / model.backbone.output_scale
    own = 0 if output.bias is None else output.bias
    network.get_output_embeddings().lora_B["default"].bias.copy_((bias - own) / LORA_SCALE)
    return adapted
