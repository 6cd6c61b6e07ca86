"""Beam search completes the same opening words at every timestep (the paper's Table 5)."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from corpora.dataset import END, SPECIAL_WORDS, UNKNOWN, Dataset
from corpora.text.subwords import spell
from models.head import LOGITS_AT_ONCE
from models.language_model import LanguageModel
from models.own_tokens.model import TranslatingModel

PROMPTS, PROMPT_WORDS = 3, 3
WIDTH, MAX_WORDS = 5, 20


class Completion(NamedTuple):
    words: list[int]  # without the prompt and `END`
    log_probability: float  # of the words and `END`, given the prompt


def generate_table(model: LanguageModel, data: Dataset) -> dict[str, list[Any]]:
    """Make a table with a row for each prompt and timestep. `text` begins with its prompt."""
    table: dict[str, list[Any]] = {"prompt": [], "timestep": [], "text": [], "log_probability": []}
    for prompt in frequent_openings(data):
        texts = completed_texts(model, data, prompt, range(data.timesteps))
        for timestep, (text, log_probability) in enumerate(texts):
            table["prompt"].append(spell(data, prompt))
            table["timestep"].append(timestep)
            table["text"].append(text)
            table["log_probability"].append(log_probability)
    return table


def completed_texts(
    model: LanguageModel,
    data: Dataset,
    prompt: list[int],
    timesteps: Sequence[int],
    normalise: bool = False,
) -> list[tuple[str, float]]:
    """Give the best text that begins with `prompt` at each timestep, and its log-probability."""
    if not isinstance(model, TranslatingModel):
        start = [END] * model.reads_running_text  # a line follows the end of another
        found = beam_search(model, start + prompt, timesteps, normalise=normalise)
        return [(spell(data, prompt + words), value) for words, value in found]

    @cache
    def complete(own: tuple[int, ...], timestep: int) -> tuple[str, float]:
        [(tokens, value)] = beam_search(model, own, [timestep], normalise=normalise)
        return translation.tokeniser.decode(translation.tokens(prompt) + tokens).strip(), value

    # Without weights for time the prompt alone decides the text, and such a model is dear to run.
    translation, reads_time = model.translation, any(True for _ in model.conditioning.parameters())
    reads_time |= model.conditioning.context_width > 0
    return [complete(tuple(model.prompt(prompt, t)), t * reads_time) for t in timesteps]


def real_words(data: Dataset) -> np.ndarray:
    """Mark the words and their last pieces, as against punctuation, numbers and special tokens."""
    stand_ins = (*SPECIAL_WORDS, "N")  # the paper's corpora write every number as N
    names = (spell(data, [token]) for token in range(len(data.vocabulary)))
    real = np.array([name not in stand_ins and any(map(str.isalpha, name)) for name in names])
    return real if (word_ends := data.word_ends) is None else real & word_ends


def frequent_openings(data: Dataset) -> list[list[int]]:
    """Find the commonest first words of training documents.

    Triplets with punctuation, and then with unknown words, are taken only for want of others.
    """
    lengths = data.train.lengths - 1
    size = min(PROMPT_WORDS, lengths.max())
    starts = data.train.offsets[:-1][lengths >= size]
    openings = data.train.tokens[starts[:, None] + np.arange(size)]
    openings, counts = np.unique(openings, axis=0, return_counts=True)
    unknown, marks = (openings == UNKNOWN).any(1), ~real_words(data)[openings].all(1)
    return openings[np.lexsort((-counts, marks, unknown))[:PROMPTS]].tolist()


def beam_search(
    model: LanguageModel,
    prompt: Sequence[int],
    timesteps: Sequence[int],
    width: int = WIDTH,
    max_words: int = MAX_WORDS,
    normalise: bool = False,
) -> list[Completion]:
    """Find the best completion at each of `timesteps`, searching them all together.

    The unknown word is never chosen, and after `max_words` the text must end. Finished texts are
    ranked by their log-probability, or with `normalise` by its mean over their tokens.
    """
    at_once = max(1, LOGITS_AT_ONCE // (width * len(model.embedding)))
    if not 0 < len(timesteps) <= at_once:
        parts = (timesteps[start : start + at_once] for start in range(0, len(timesteps), at_once))
        found = (beam_search(model, prompt, part, width, max_words, normalise) for part in parts)
        return [completion for part in found for completion in part]
    times, end = torch.tensor(timesteps), model.end_token
    searches, device = torch.arange(len(times), device=model.device), model.device
    following, state = model.next_words(torch.tensor(prompt).repeat(len(times), 1), times)
    if isinstance(model, TranslatingModel):
        following = model.after_given_words(following)
    scores = torch.zeros(len(times), 1, device=device)  # [searches, beams]
    texts = torch.zeros(len(times), 0, dtype=torch.int64, device=device)  # [rows, length]
    best = [Completion([], -np.inf)] * len(times)
    best_ranks = torch.full((len(times),), -torch.inf, device=device)
    for length in range(1, max_words + 2):
        beams, vocabulary = scores.shape[1], following.shape[1]
        if model.unknown_token is not None:
            following[:, model.unknown_token] = -torch.inf
        if length > max_words:
            following[:, :end] = following[:, end + 1 :] = -torch.inf
        scores, chosen = _top((scores.view(-1, 1) + following).view(len(times), -1), width)
        parents = (searches[:, None] * beams + chosen // vocabulary).flatten()
        texts, words = texts[parents], chosen % vocabulary

        ended, beam = scores.masked_fill(words != end, -torch.inf).max(1)
        ranks = ended / length if normalise else ended
        for search in (ranks > best_ranks).nonzero()[:, 0].tolist():
            text = texts[search * width + beam[search]].tolist()
            best[search] = Completion(text, float(ended[search]))
        best_ranks = torch.maximum(best_ranks, ranks)
        scores = scores.masked_fill(words == end, -torch.inf)
        # Log-probabilities only fall, which bounds what an unfinished text can reach.
        if (scores.amax(1) / (max_words + 1 if normalise else 1) <= best_ranks).all():
            break
        texts = torch.cat([texts, words.view(-1, 1)], dim=1)
        state = tuple(part[parents] for part in state)
        following, state = model.next_words(texts[:, -1:], times.repeat_interleave(width), state)
    return best


def _top(candidates: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Do as `topk`, but give a tie to the earlier column on any device. It overwrites its input."""
    values, columns = [], []
    for _ in range(count):
        value, column = candidates.max(1, keepdim=True)
        candidates.scatter_(1, column, -torch.inf)
        values.append(value)
        columns.append(column)
    return torch.cat(values, dim=1), torch.cat(columns, dim=1)
