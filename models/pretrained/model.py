"""This is a pretrained language model as a study trains and stores it."""

import warnings
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from models.conditioning import Conditioning
from models.optimisers.adam import LinearAdam
from models.optimisers.base import Group, RunLength
from models.own_tokens.model import TranslatingModel
from models.pretrained.loading import load_network
from models.pretrained.network import PretrainedBackbone, PretrainedHead
from models.recipe import Recipe

# Update methods and conditionings take rates that suit a small network, such as this one. Under
# each adaptation the pretrained network's own group learns at a share of them.
SMALL_RATE = 0.008
RATE_SHARES = {"none": 1.0, "lora": 1 / 8, "full": 1 / 80}
LORA_SCALE = 2  # of an adapter's output
# Mamba's scan reads the weights of these layers without calling them, which bypasses an adapter.
_MAMBA_TYPES = ("mamba", "mamba2", "falcon_mamba", "falcon_h1", "nemotron_h")
_SCAN_LAYERS = ["x_proj", "dt_proj", "out_proj"]


class PretrainedModel(TranslatingModel):
    """Its state holds only the weights that can change. The others come from its snapshot."""

    backbone: PretrainedBackbone
    head: PretrainedHead

    def __init__(self, recipe: Recipe, conditioning: Conditioning) -> None:
        network = load_network(recipe["snapshot"], recipe["dropout"])
        network.requires_grad_(recipe["adaptation"] == "full")
        table, mixed = network.get_input_embeddings().weight, recipe["mixed_precision"]
        backbone = PretrainedBackbone(network, conditioning.context_width, mixed)
        super().__init__(recipe, table, conditioning, backbone, PretrainedHead(network, mixed))
        self.embedding = table  # and not a second parameter on the same memory
        if recipe["adaptation"] == "lora":
            add_lora(backbone.body, recipe["rank"])
        learnt = {name for name, weight in self.named_parameters() if weight.requires_grad}
        names = super().state_dict().keys() - learnt
        self._fixed = {name for name in names if not name.startswith("conditioning.")}
        self.train()

    @property
    def _table(self) -> Tensor:
        return self.conditioning.extend_table(self.head.weight)

    def groups(self) -> list[Group]:
        context = [*self.backbone.context]
        apart = {*context, *self.conditioning.parameters()}
        named = self.named_parameters()
        network: list[Tensor] = [
            w for name, w in named if name not in self._fixed and w not in apart
        ]
        own = Group(network, RATE_SHARES[self.recipe["adaptation"]], decays=True)
        return [own, Group(context, RATE_SHARES["lora"]), *self.conditioning.groups()]

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        whole = super().state_dict(*arguments, **options)
        return {name: tensor for name, tensor in whole.items() if name not in self._fixed}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        fixed = {name: own for name, own in super().state_dict().items() if name in self._fixed}
        return super().load_state_dict({**fixed, **state_dict}, strict, assign)


def add_lora(body: Any, rank: int) -> None:
    """Give every linear layer that can take one a LoRA adapter, in place."""
    import peft

    excluded = _SCAN_LAYERS if body.config.model_type in _MAMBA_TYPES else None
    config = peft.LoraConfig(
        r=rank, lora_alpha=LORA_SCALE * rank, target_modules="all-linear", exclude_modules=excluded
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft puts it right for each layer
        peft.inject_adapter_in_model(config, body)


class AdaptingAdam(LinearAdam):
    """This is AdamW, since decay that is added to a gradient would erase the rare words' vectors.
    The recipe's rate is the network's own, and an untouched network stays as it is."""

    decouples_decay = True

    def __init__(self, recipe: Recipe, groups: list[Group], length: RunLength) -> None:
        network, *others = groups
        rate = recipe["learning_rate"] / network.rate
        if recipe["adaptation"] == "none":
            network = network._replace(rate=0.0)
        others = [group._replace(decays=False) for group in others]
        super().__init__({**recipe, "learning_rate": rate}, [network, *others], length)
