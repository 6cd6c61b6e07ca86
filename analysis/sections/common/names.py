"""This module explains the names of corpora, models and settings to a reader who is new to them."""

from collections.abc import Mapping
from typing import Any

from analysis.results import Results
from analysis.results.networks import PRETRAINED, Network
from analysis.results.recipes import overrides
from study.view import RECURSIVE, ModelName

PAPER = "“Modeling Evolution of Language Through Time with Neural Networks” (Delasalles et al.)"
TEST_TEXT = {
    "prediction": "future text",
    "modeling": "text from the periods of training",
    "static": "held-out text",
    "staleness": "future text",
}
SUBWORDS = (
    "With subwords, perplexity is per word and every rare word must be spelt out. It cannot be "
    "compared with that of a closed vocabulary, which only has to predict <unk>."
)
_CORPORA = {
    "sotu": "the State of the Union addresses",
    "s2": "titles of scientific papers",
    "nyt": "New York Times headlines",
    "reddit": "titles of Reddit posts",
    "ptb": "the Penn Treebank",
}
_MODELS = {
    "lstm": "a recurrent network that ignores dates",
    "dt": "an LSTM whose word vectors are a smooth function of time",
    "dwe": "an LSTM whose word vectors take a small random step in each period",
    "drlm-id": "an LSTM that reads a learnt state for each period",
    "drlm": "an LSTM that learns a state for each period and forecasts the next",
    "drlm-norm": "a DRLM whose state scales and shifts the word vectors",
    "forecast": "an LSTM that follows each word's trend in frequency",
    "lstm-recent": "an LSTM that trains more on recent text",
    "lstm-time": "an LSTM that reads the date as a number",
    "ngram": "counts of short runs of words, with modified Kneser-Ney smoothing",
    "tfidf": "a linear classifier on the weighted counts of a text's words",
    "zaremba-medium": "the medium LSTM with dropout of Zaremba et al.",
    "zaremba-large": "the large LSTM with dropout of Zaremba et al.",
    "variational": "Press and Wolf's LSTM with variational dropout and tied embeddings",
    "melis": "the carefully tuned LSTM of Melis et al.",
    "awd-lstm": "the weight-dropped LSTM of Merity et al.",
    "mos": "an AWD-LSTM with a mixture of softmaxes",
    "rit": "an AWD-LSTM with residual connections through time",
    "rmn": "an LSTM that attends to the last few words",
    "lstmn": "an LSTM that attends to its earlier memory cells",
    "ngram-rnn": "an LSTM that predicts from its last few outputs",
    "attentive": "an LSTM that attends to its earlier outputs",
}
OPTIMISERS = {
    "adam": "Adam",
    "adamw": "AdamW",
    "averaged-adam": "AdamW with averaged weights",
    "rmsprop": "RMSProp",
    "sgd": "SGD",
    "nt-asgd": "NT-ASGD",
}
PUBLISHED_OPTIMISERS = {
    **dict.fromkeys(("zaremba-medium", "zaremba-large", "variational"), "sgd"),
    **dict.fromkeys(("rmn", "lstmn", "attentive"), "sgd"),
    **dict.fromkeys(("awd-lstm", "mos", "rit"), "nt-asgd"),
    "melis": "rmsprop",
    "ngram-rnn": "adam",
}
# What a Transformer or a pretrained model does with time, by its conditioning
_CONDITIONINGS = {
    "none": "ignores dates",
    "date": "reads the date before each document",
    "drlm-id": "reads a learnt state for each period",
    "drlm": "learns a state for each period and forecasts the next",
    "forecast": "follows each word's trend in frequency",
}
ADAPTATIONS = {
    "none": "with its weights left as they were",
    "lora": "adapted to this text by LoRA",
    "full": "fine-tuned on this text",
}
_DESCRIBED_KEYS = ("backbone", "conditioning", "source", "revision", "cutoff", "adaptation")
_UPDATES = {
    RECURSIVE: "that keeps learning from each new period after being scored on it",
    "cache": "that favours the words it has just read",
    "dynamic": "that keeps training on the text it has just been scored on",
}


def corpus_name(study: Results) -> str:
    """Name a study's text, spelling out a built-in corpus unless the user gave its files."""
    spelt = None if study.config.corpus.data else _CORPORA.get(study.corpus["builtin"] or "")
    return f"{spelt} ({study.corpus['name']})" if spelt else study.corpus["name"]


def _network_description(network: Network, chosen: Mapping[str, Any]) -> str:
    time = _CONDITIONINGS.get(network.conditioning, f"has the conditioning {network.conditioning}")
    text = f"a Transformer that {time}"
    if network.kind == PRETRAINED:
        text = (
            f"a pretrained model that {time}: {network.source}, {ADAPTATIONS[network.adaptation]}"
        )
    return _with_changes(text, chosen)


def encoder_adaptation(study: Results, model: str) -> str:
    """Say how a pretrained encoder was made into a classifier."""
    if study.folder.models[model].embeds:
        return "frozen, under a logistic regression on the mean of its last layer"
    return "fine-tuned on the labels with AdamW"


def _with_changes(text: str, chosen: Mapping[str, Any]) -> str:
    changes = [f"{key} = {value}" for key, value in chosen.items() if key not in _DESCRIBED_KEYS]
    return f"{text}, with {', '.join(changes)}" if changes else text


def description(study: Results, model: str) -> str:
    """Say in a noun phrase what a model is, or nothing if only its name is known."""
    name = ModelName(model)
    if name.update:
        how = _UPDATES.get(name.update, f"updated by the method “{name.update}”")
        return f"the {study.title(name.parent)} {how}"
    if network := study.networks[study.main_setting].get(name):
        return _network_description(network, overrides(study, name))
    if name in study.classifiers and (origin := study.folder.models[name].pretrained):
        text = f"the pretrained encoder {origin.source}, {encoder_adaptation(study, name)}"
        return _with_changes(text, overrides(study, name))
    if name in study.folder.models and (base := study.folder.models[name].base):
        changes = ", ".join(f"{key} = {value}" for key, value in overrides(study, name).items())
        return f"a variant of {base}" + (f" with {changes}" if changes else "")
    noun = "classifier" if name in study.classifiers else "model"
    return f"the user's own {noun} {name}" if ":" in name else _MODELS.get(name, "")


def introduced(study: Results, model: str) -> str:
    """Give a model's title, followed by what it is."""
    text = description(study, model)
    return f"{study.title(model)} ({text})" if text else study.title(model)
