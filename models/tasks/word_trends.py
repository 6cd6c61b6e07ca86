"""This module finds the words whose probability under a model rose and fell most."""

from dataclasses import replace
from typing import Any

import numpy as np

from corpora.dataset import Dataset, Documents
from corpora.text.subwords import spell
from models.batching.batches import Epoch
from models.conditioning import Conditioning
from models.head import LOGITS_AT_ONCE
from models.language_model import LanguageModel
from models.own_tokens.model import TranslatingModel
from models.tasks.generation import real_words

CONTEXT_TOKENS = 1000
WORDS = 5  # in each direction
LEAST_COUNT = 10  # in the training text
LEAST_CHANGE = 1e-4  # of a log-probability; less is rounding


def word_trends(model: LanguageModel, data: Dataset) -> dict[str, list[Any]]:
    """Make a table with a row for each chosen word and timestep, the strongest risers first.

    The last third of the training timesteps is compared with the first, by ratio: the largest
    differences belong to "the" and "of".
    """
    if type(model.conditioning) is Conditioning and isinstance(model, TranslatingModel):
        return {"word": []}  # it ignores time, which would be dear to find out by running it
    probabilities = word_probabilities(model, _contexts(data.train), data.timesteps)
    if isinstance(model, TranslatingModel):  # only a word that is one of its tokens can be followed
        own = [model.translation.tokens([word]) for word in range(len(data.vocabulary))]
        columns = [tokens[0] if len(tokens) == 1 else -1 for tokens in own]
        probabilities = np.pad(probabilities, ((0, 0), (0, 1)))[:, columns]
    trained = probabilities[np.unique(data.train.timesteps)]
    third = max(1, len(trained) // 3)
    early, late = (np.maximum(part.mean(0), 1e-30) for part in (trained[:third], trained[-third:]))
    common = np.bincount(data.train.tokens, minlength=len(late)) >= LEAST_COUNT
    change = np.log(late / early) * (common & real_words(data))
    order = np.argsort(-np.abs(change), kind="stable")
    rose, fell = (order[sign * change[order] > LEAST_CHANGE][:WORDS] for sign in (1, -1))
    words = np.concatenate([rose, fell])
    return {
        "word": [spell(data, [word]) for word in words for _ in range(data.timesteps)],
        "timestep": list(range(data.timesteps)) * len(words),
        "probability": probabilities[:, words].T.ravel().tolist(),
    }


def word_probabilities(model: LanguageModel, contexts: Documents, timesteps: int) -> np.ndarray:
    """Give the mean next-word distribution [timesteps, words], with `contexts` at each date."""
    words = len(model.embedding)
    totals, tokens = np.zeros((timesteps, words)), 0
    for timestep in range(timesteps):
        dated = replace(contexts, timesteps=np.full(len(contexts), timestep))
        for batch in Epoch(dated, np.arange(len(dated)), 1 + LOGITS_AT_ONCE // words, model.device):
            following = model.log_probabilities(batch).exp_()
            totals[timestep] += following.sum(0).cpu().numpy()
            tokens += len(following)
    return totals / (tokens // timesteps)


def _contexts(documents: Documents) -> Documents:
    """Draw a sample from all periods, which is the same for every model and seed."""
    order = np.random.default_rng(0).permutation(len(documents))
    enough = np.searchsorted(np.cumsum(documents.lengths[order] - 1), CONTEXT_TOKENS) + 1
    return documents.take(order[:enough])
