"""This module times a model's training, on a smaller stand-in where the real one would be slow."""

import time
import timeit
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from corpora.dataset import UNKNOWN, Dataset, Documents
from models.estimators.classifier import ClassifierSpec, Inputs, TextClassifier
from models.estimators.encoder import Encoder
from models.estimators.fine_tuning import epoch_count
from models.estimators.ngram import Ngram
from models.estimators.spec import EstimatorSpec
from models.pretrained.encoding import BATCH_TOKENS, TextEncoder, encoder_sizes
from models.recipe import total_steps
from models.scoring import score
from models.spec import ModelSpec
from models.training import Training, check_count

SCORED_DOCUMENTS, FITTED_DOCUMENTS = 500, 2_000
# Beyond any of these a stand-in is timed. A run's bytes are its model's own estimate.
MOST_TOKENS, MOST_WORDS, MOST_BYTES = 2_000_000, 25_000, 1_500_000_000
TRAINED_TOKENS, SCORED_TOKENS = 300_000, 1_000  # of a stand-in
FEWEST_WORDS, USUAL_WORDS = 2_000, 20_000  # of the larger of two stand-ins
# A GPU spends its first seconds on recording graphs, and a shared one serves each run in turns.
GPU_WARM_UP_SECONDS, LEAST_GPU_SECONDS = 3.0, 1.0
TRAINING_PASSES = 4  # fine-tuning on a text takes as long as reading it so many times


class Pace(NamedTuple):
    """A pace holds the seconds of a training step, and of scoring one token."""

    step: float
    token: float


def training_seconds(
    spec: ModelSpec,
    recipe: Mapping[str, Any],
    data: Dataset,
    device: torch.device,
    seconds: float,
    when_warm: Callable[[], object] = lambda: None,
) -> float:
    """Train for some `seconds`, score a little, and scale both to a whole training run.

    Runs that share a device wait for each other in `when_warm`, just before they are timed.
    """
    words, needed = len(data.vocabulary), spec.memory(recipe, data)
    fewer = max(FEWEST_WORDS, min(USUAL_WORDS, words * MOST_BYTES // max(needed, 1)))
    # The time of a GPU, or of a pretrained model, does not grow evenly with the vocabulary.
    is_even = device.type == "cpu" and not spec.is_large
    if is_even and fewer < words and (words > MOST_WORDS or needed > MOST_BYTES):
        # The softmax and the tables cost the same for each word, and the rest does not change.
        sizes, sample = np.array([fewer // 5, fewer]), _sampled(data)
        low, high = np.array(
            [
                measure_pace(spec, recipe, _narrowed(sample, n), device, seconds / 3, when_warm)
                for n in sizes
            ]
        )
        pace = Pace(*high + np.maximum(high - low, 0) * (words - fewer) / np.ptp(sizes))
    else:
        timed = _sampled(data) if len(data.train.tokens) > MOST_TOKENS else data
        pace = measure_pace(spec, recipe, timed, device, seconds, when_warm)
    steps = total_steps(recipe, data)
    scored = check_count(recipe, steps) * len(data.valid.tokens)
    return float(steps * pace.step + scored * pace.token)


def measure_pace(
    spec: ModelSpec,
    recipe: Mapping[str, Any],
    data: Dataset,
    device: torch.device,
    seconds: float,
    when_warm: Callable[[], object],
) -> Pace:
    """Train for some `seconds`, and score a little."""
    training = Training(spec, recipe, data, 0, device)
    steps = training.run()

    def train(limit: float, until_progress: float) -> float:
        start = time.perf_counter()
        for _ in steps:
            if time.perf_counter() - start >= limit or training.progress >= until_progress:
                break
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    warm_up = timed = seconds / 2
    if device.type == "cuda":
        warm_up, timed = GPU_WARM_UP_SECONDS, max(timed, LEAST_GPU_SECONDS)
        train(0, 0)  # one step, which loads CUDA's libraries
    train(warm_up, 0.5)  # is not counted, since each new shape of batch prepares its own kernels
    when_warm()
    before, checks_before = training.progress, len(training.curve)
    elapsed = train(timed, 1)
    measured_checks = len(training.curve) - checks_before
    sample = data.valid.take(range(min(len(data.valid), SCORED_DOCUMENTS)))
    score(training.model, sample)
    start = time.perf_counter()
    score(training.model, sample)
    token = (time.perf_counter() - start) / len(sample.tokens)
    stepping = max(elapsed - measured_checks * token * len(data.valid.tokens), 0)
    return Pace(stepping / ((training.progress - before) or 1) / training.steps, token)


def fitting_seconds(
    spec: EstimatorSpec, recipe: Mapping[str, Any], data: Dataset, device: torch.device
) -> float:
    """Fit an estimator on a sample, and scale its time to all the training text."""
    if isinstance(spec, Encoder) and not spec.embeds:
        return _fine_tuning_seconds(recipe, data, device)
    train = data.train.labelled() if isinstance(spec, ClassifierSpec) else data.train
    sample = train.take(np.arange(0, len(train), -(-len(train) // FITTED_DOCUMENTS)))

    def seconds(documents: Documents) -> float:
        start = time.perf_counter()
        if isinstance(spec, ClassifierSpec):
            inputs = _timed_inputs(spec, recipe, data, documents)
            TextClassifier(spec, recipe, data, inputs, documents, 0, device.type)
        else:
            Ngram.count(replace(data, train=documents), recipe["order"])
        return time.perf_counter() - start

    seconds(sample)  # is not counted, since it imports libraries
    return seconds(sample) * len(train) / len(sample)


def _timed_inputs(
    spec: ClassifierSpec, recipe: Mapping[str, Any], data: Dataset, documents: Documents
) -> Inputs:
    """Give the texts or, for a frozen encoder, random vectors: its own are made only once."""
    assert data.written is not None
    if not spec.embeds:
        return data.written.texts_of(documents)
    shape = len(documents), encoder_sizes(recipe["snapshot"]).units
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def embedding_seconds(
    recipe: Mapping[str, Any], data: Dataset, device: torch.device, at_once: int = BATCH_TOKENS
) -> float:
    """Time an encoder on one batch of at most `at_once` usual texts, and scale that to them all."""
    written = data.written
    assert written is not None
    encoder = TextEncoder(recipe, device.type)
    texts = written.texts(np.arange(0, len(written), -(-len(written) // FITTED_DOCUMENTS)))
    lengths = np.array([len(tokens) for tokens in encoder.tokenise(texts)])
    usual = int(np.abs(lengths - lengths.mean()).argmin())
    batch = [texts[usual]] * min(at_once, max(BATCH_TOKENS // int(lengths[usual]), 1))
    # The first passes prepare the kernels and the memory.
    seconds = min(timeit.repeat(lambda: encoder.embed(batch), number=1, repeat=3))
    return float(seconds / (len(batch) * lengths[usual]) * lengths.mean() * len(written))


def _fine_tuning_seconds(recipe: Mapping[str, Any], data: Dataset, device: torch.device) -> float:
    written = data.written
    assert written is not None
    text = embedding_seconds(recipe, data, device, recipe["texts_per_step"]) / len(written)
    train, valid = (len(written.one_each(part)) for part in (data.train, data.valid))
    return text * (TRAINING_PASSES * epoch_count(recipe, train) * train + valid)


def _sampled(data: Dataset) -> Dataset:
    def spread(documents: Documents, tokens: int) -> Documents:
        every = -(-len(documents.tokens) // tokens)
        return documents.take(np.arange(0, len(documents), every))

    train, valid = spread(data.train, TRAINED_TOKENS), spread(data.valid, SCORED_TOKENS)
    return replace(data, train=train, valid=valid)


def _narrowed(data: Dataset, words: int) -> Dataset:
    """Keep the commonest words, and make the others unknown."""
    train, valid = (
        replace(part, tokens=np.where(part.tokens < words, part.tokens, UNKNOWN))
        for part in (data.train, data.valid)
    )
    return replace(data, vocabulary=data.vocabulary[:words], train=train, valid=valid)
