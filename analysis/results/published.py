"""This module quotes the DRLM paper's Tables 1 to 4, and says whether a study is comparable."""

from collections.abc import Collection, Mapping
from typing import Any

from corpora.options import CorpusOptions
from study.view import RECURSIVE, ModelName

LATENT_MODELS = ("drlm", "drlm-id")  # the paper illustrates these, in this order
_DWE_F = ModelName("dwe").updated_by(RECURSIVE)
_PERPLEXITY = ("micro_ppl", "macro_ppl")
_MULTI_LABEL = ("precision", "recall", "f1")
_TOP_K = ("top1", "top3", "top5")

# corpus -> its metrics, and for each setting and model their values as printed (top-k in percent)
PUBLISHED: dict[str, dict[str, Any]] = {
    "s2": {
        "metrics": _PERPLEXITY + _MULTI_LABEL,
        "modeling": {
            "lstm": (62.8, 66.2, 0.427, 0.171, 0.221),
            "dt": (70.7, 73.9, 0.272, 0.077, 0.110),
            "dwe": (65.9, 69.8, 0.371, 0.129, 0.174),
            "drlm-id": (60.6, 61.3, 0.429, 0.176, 0.226),
            "drlm": (60.2, 61.2, 0.435, 0.177, 0.227),
        },
        "prediction": {
            "lstm": (84.7, 82.7, 0.378, 0.144, 0.190),
            "dt": (92.0, 89.6, 0.357, 0.111, 0.154),
            "dwe": (87.0, 84.8, 0.358, 0.134, 0.177),
            "drlm-id": (81.2, 79.2, 0.385, 0.144, 0.193),
            "drlm": (79.7, 77.8, 0.370, 0.167, 0.208),
            _DWE_F: (None, None, 0.317, 0.166, 0.186),
        },
    },
    "nyt": {
        "metrics": _PERPLEXITY + _TOP_K,
        "modeling": {
            "lstm": (109.9, 110.4, 41.4, 63.2, 74.3),
            "dt": (125.6, 120.4, 17.3, 40.9, 57.5),
            "dwe": (119.9, 120.4, 24.8, 51.0, 66.9),
            "drlm-id": (104.0, 104.4, 44.3, 68.2, 79.5),
            "drlm": (103.5, 103.9, 44.8, 68.8, 80.0),
        },
        "prediction": {
            "lstm": (128.5, 128.4, 35.1, 54.7, 65.9),
            "dt": (137.1, 137.0, 19.1, 45.1, 62.1),
            "dwe": (140.1, 140.0, 33.4, 55.0, 66.8),
            "drlm-id": (123.7, 123.6, 42.3, 66.9, 77.6),
            "drlm": (123.3, 123.1, 41.2, 60.0, 68.9),
            _DWE_F: (None, None, 31.4, 53.4, 65.0),
        },
    },
    "reddit": {
        "metrics": _PERPLEXITY + _TOP_K,
        "modeling": {
            "lstm": (116.7, 123.0, 44.0, 66.7, 74.8),
            "dt": (136.8, 147.7, 40.9, 56.4, 63.3),
            "dwe": (129.4, 139.6, 44.5, 64.0, 71.5),
            "drlm-id": (115.5, 121.5, 45.6, 68.6, 76.7),
            "drlm": (114.7, 120.4, 45.2, 68.7, 76.8),
        },
        "prediction": {
            "lstm": (125.8, 126.1, 32.0, 52.8, 63.4),
            "dt": (151.1, 151.6, 12.5, 26.0, 33.2),
            "dwe": (136.5, 139.9, 34.3, 51.0, 60.8),
            "drlm-id": (124.7, 125.0, 41.6, 58.3, 67.0),
            "drlm": (123.9, 124.3, 38.0, 56.2, 66.7),
            _DWE_F: (None, None, 34.8, 50.7, 59.7),
        },
    },
}
_OTHER_TEXT = {
    "s2": "the text is not the authors' file",
    "nyt": "the paper's sample of headlines was not released",
    "reddit": "the paper's sample of posts was not released",
}
_PREPARATION = ("period", "train_until", "min_count", "max_vocabulary", "rewind", "subwords")


def published_figures(corpus: str, setting: str, metric: str) -> dict[str, float]:
    """Look up each model's published value, with top-k as a fraction like ours."""
    entry = PUBLISHED[corpus]
    column = entry["metrics"].index(metric)
    return {
        model: row[column] / (100 if metric in _TOP_K else 1)
        for model, row in entry[setting].items()
        if row[column] is not None
    }


def departures(
    corpus: Mapping[str, Any],
    options: CorpusOptions,
    recipes: Collection[Mapping[str, Any]],
    overridden: Collection[str],
    classification: bool,
) -> list[str]:
    """List the reasons why a study of one of the paper's corpora is not comparable with it.

    `recipes` are those that the paper's models were trained with, and `overridden` names the keys
    that the study's configuration set in them.
    """
    other_text = corpus["builtin"] != "s2" or not corpus["original_source"]
    prepared = [key for key in _PREPARATION if getattr(options, key) is not None]
    sizes = sorted({(recipe["layers"], recipe["units"]) for recipe in recipes} - {(2, 400)})
    lengths = {(recipe["epochs"], recipe["steps"]) for recipe in recipes} - {(0, 47_500)}
    changed = sorted(set(overridden) - {"layers", "units", "epochs", "steps"})
    shown = " or ".join(f"{layers} × {units}" for layers, units in sizes)
    reasons = {
        _OTHER_TEXT[corpus["builtin"]]: other_text,
        "the authors' labels were not released": classification,
        "the corpus is subsampled": options.max_tokens is not None,
        f"the corpus is prepared with its own {', '.join(prepared)}": prepared,
        "dates are shuffled": corpus["shuffle_dates"],
        "periods are of equal size": corpus["equal_timesteps"],
        "none of the paper's models has a result": not recipes,
        f"networks have {shown} units, not 2 × 400": sizes,
        "training is not the paper's 47,500 steps": lengths,
        f"recipes set their own {', '.join(changed)}": changed,
    }
    return [reason for reason, holds in reasons.items() if holds]
