"""This module gives the toolbox's systems as published, and shrinks them with the budget.

Rates and clipping limits are for the mean token loss. Where a paper sums the loss over a window or
a sentence, its rate is multiplied and its limit divided by that length.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from corpora.dataset import Dataset
from models.recipe import PUBLISHED_DROPOUTS, PUBLISHED_UNITS, Scale, nearness_to_paper, paper_width
from models.toolbox.parts import OPTIMISERS, PARTS, USUAL

PAPER_LAYERS = 2
SENTENCE = 21  # tokens in a mean sentence of the Penn Treebank
# Even a run too short to need it keeps this much of a system's regularisation.
LEAST_SHARE = 0.1
_SIZES = ("hidden_ratio", "output_ratio", "components", "memory")
_REGULARISERS = ("_dropout", "_penalty")
_OF_EVERY_OPTIMISER = ("learning_rate", "weight_decay", "decay_share", "clip")


@dataclass(frozen=True)
class Published:
    title: str
    choices: Mapping[str, str]
    values: Mapping[str, Any]  # a dropout that is not named is 0
    small: Mapping[str, Any] = field(default_factory=dict)  # where the parts' defaults will not do

    @property
    def optimiser(self) -> str:
        return self.choices.get("optimiser", USUAL["optimiser"])

    def is_optimiser_meant(self, given: Iterable[str]) -> bool:
        """Say whether a key that the user has given is meant for the paper's optimiser."""
        own = {"learning_rate", *OPTIMISERS[self.optimiser].settings}
        return not own.difference(["weight_decay", "decay_share", "clip"]).isdisjoint(given)

    def scaled(self, recipe: Mapping[str, Any], scale: Scale, data: Dataset) -> dict[str, Any]:
        """Move the parts' defaults in `recipe` to the paper's values at the paper budget. Below it,
        sizes follow the budget's width, and the other settings also the length of the run."""
        width, nearness = paper_width(scale), nearness_to_paper(scale, data)
        share = max(LEAST_SHARE, recipe["output_dropout"] / PUBLISHED_DROPOUTS["output_dropout"])
        scaled, replaced = dict(recipe), self._replaced(recipe)
        for key, value in {**dict.fromkeys(PUBLISHED_DROPOUTS, 0.0), **self.values}.items():
            if key in replaced:
                continue
            if key in ("units", "layers"):
                ratio = value / (PUBLISHED_UNITS if key == "units" else PAPER_LAYERS)
                scaled[key] = max(1, round(recipe[key] * ratio**width))
            elif isinstance(value, bool):
                scaled[key] = value
            elif key.endswith(_REGULARISERS):
                scaled[key] = round(value * share, 3)
            else:
                start = self.small.get(key, recipe[key])
                scaled[key] = _between(start, value, width if key in _SIZES else nearness)
        return scaled

    def _replaced(self, recipe: Mapping[str, Any]) -> set[str]:
        """List the settings of the parts for which the user chose others."""
        keys: set[str] = set()
        for slot, parts in PARTS.items():
            original = self.choices.get(slot, USUAL[slot])
            if recipe[slot] != original:
                own = {*parts[original].settings} - ({"hidden_ratio"} & {*recipe})
                keys |= {*own, *(_OF_EVERY_OPTIMISER if slot == "optimiser" else ())}
        return keys


def _between(small: Any, published: Any, nearness: float) -> Any:
    if nearness == 1 or small == published:
        return published
    if small and published:
        value = small * (published / small) ** nearness
    else:
        value = small + (published - small) * nearness
    return round(value) if isinstance(published, int) else float(f"{value:.3g}")


def _cuts(epochs: int, steady: int, factor: float) -> dict[str, Any]:
    """Make a schedule that divides the rate by `factor` at every epoch after the first `steady`."""
    cuts = epochs - steady
    return {"decay_share": cuts / epochs, "decay_cuts": cuts, "decay_factor": factor}


def _summed(length: int, rate: float, clip: float) -> dict[str, Any]:
    return {"learning_rate": float(rate * length), "clip": clip / length, "weight_decay": 0.0}


def _fresh_dropout(rate: float) -> dict[str, Any]:
    places = ("input_dropout", "layer_dropout", "output_dropout")
    return {**dict.fromkeys(places, rate), "locked_dropout": False}


_UNTIED = {"head": "untied", "optimiser": "sgd"}
_WIDER_START = {"initial_range": 0.15}
# In small networks a plain stack bears a higher rate than one with a dense layer above it.
_BOLD, _CAUTIOUS = {**_WIDER_START, "learning_rate": 20.0}, {"learning_rate": 7.0}
_LARGE = {"units": 1500, "initial_range": 0.04, **_summed(35, 1, 10)}
_AWD = {
    "units": 400,
    "layers": 3,
    "hidden_ratio": 1150 / 400,
    "word_dropout": 0.1,
    "input_dropout": 0.4,
    "layer_dropout": 0.25,
    "output_dropout": 0.4,
    "weight_dropout": 0.5,
    "activation_penalty": 2.0,
    "change_penalty": 1.0,
    "window": 70,
    "variable_windows": True,
    "learning_rate": 30.0,
    # The papers fix neither: they average and fine-tune for as long as it helps.
    "average_share": 0.5,
    "fine_tune_share": 0.25,
}

SYSTEMS = {
    "zaremba-medium": Published(
        "Zaremba medium",
        _UNTIED,
        {"units": 650, "initial_range": 0.05}
        | _fresh_dropout(0.5)
        | _summed(35, 1, 5)
        | _cuts(39, 6, 1.2),
        _BOLD,
    ),
    "zaremba-large": Published(
        "Zaremba large", _UNTIED, _LARGE | _fresh_dropout(0.65) | _cuts(55, 14, 1.15), _BOLD
    ),
    "variational": Published(
        "Tied variational LSTM",
        {"backbone": "variational", "optimiser": "sgd"},
        {"gate_dropout": 0.5, "state_dropout": 0.3, "output_dropout": 0.5, "word_dropout": 0.3}
        | _LARGE
        | _cuts(55, 10, 1.15),
        _BOLD,
    ),
    "melis": Published(
        "Melis LSTM",
        {"backbone": "melis", "optimiser": "rmsprop"},
        {
            "units": 723,
            "layers": 4,
            "input_dropout": 0.63,
            "layer_dropout": 0.31,
            "state_dropout": 0.64,
            "output_dropout": 0.7,
            "locked_dropout": False,
            "learning_rate": 0.00396,
            "weight_decay": 7.4e-5,
            "decay_share": 0.1,
            "clip": 10.0,
            "forget_bias": 1.0,
            "state_reset": 0.01,
        },
        {"clip": 10.0, "state_reset": 0.01},
    ),
    "awd-lstm": Published("AWD-LSTM", {"optimiser": "nt-asgd"}, _AWD),
    "mos": Published(
        "AWD-LSTM-MoS",
        {"head": "mos", "optimiser": "nt-asgd"},
        {
            **_AWD,
            "units": 280,
            "hidden_ratio": 960 / 280,
            "output_ratio": 620 / 280,
            "components": 15,
            "mixture_dropout": 0.29,
            "layer_dropout": 0.225,
            "learning_rate": 20.0,
            "fine_tune_rate": 25 / 20,
        },
        _CAUTIOUS,
    ),
    "rit": Published("AWD-LSTM-RIT", {"backbone": "rit", "optimiser": "nt-asgd"}, _AWD),
    "rmn": Published(
        "RMN",
        {"backbone": "rmn", **_UNTIED},
        {"units": 128, "layers": 1, "initial_range": 0.05, "forget_bias": 1.0}
        | _summed(SENTENCE, 1, 5)
        | _cuts(15, 4, 2.0),
        _BOLD,
    ),
    "lstmn": Published(
        "LSTMN",
        {"backbone": "lstmn", **_UNTIED},
        {"units": 150, "layers": 1, "hidden_ratio": 2.0, "output_ratio": 2.0, "memory": 35}
        | _summed(SENTENCE, 0.65, 5)
        | {"decay_share": 0.0, "stall_factor": 0.85},
        {"learning_rate": 20.0},
    ),
    "ngram-rnn": Published(
        "N-gram RNN",
        {"backbone": "ngram-rnn", "head": "untied"},
        {
            "units": 300,
            "layers": 1,
            "window": 20,
            "learning_rate": 0.001,
            "weight_decay": 0.0,
            "decay_share": 0.0,
            "clip": 5.0,
            "initial_range": 0.1,
            "forget_bias": 1.0,
        },
        {**_WIDER_START, "clip": 5.0},
    ),
    "attentive": Published(
        "Attentive LM",
        {"backbone": "attentive", "optimiser": "sgd"},
        {"units": 650, "initial_range": 0.05, "forget_bias": 1.0}
        | _fresh_dropout(0.5)
        | _summed(SENTENCE, 1, 5)
        | _cuts(24, 12, 2.0),
        _WIDER_START | _CAUTIOUS,
    ),
}
