"""These checks say what every model must do. Each takes a `ModelSpec` and raises if it fails.

`DOCUMENT_CHECKS` train it on dated documents and `RUNNING_TEXT_CHECKS` on running text, which a
model with `needs_dates` or its own tokeniser must refuse. `CHECKS` holds both.

@pytest.mark.parametrize("check", CHECKS)
def test_my_model(check):
    check(MyModel())
"""

import io
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.testing import assert_close

from corpora.dataset import SPECIAL_WORDS, Dataset, Documents
from corpora.errors import InputError
from models.batching.batches import ordered_batches, scored_tokens
from models.batching.running_text import segments
from models.hardware import seeded
from models.language_model import LanguageModel
from models.own_tokens.model import TranslatingModel
from models.recipe import Recipe, Scale
from models.scoring import mean_loss, score
from models.spec import ModelSpec
from models.toolbox.composition import compose
from models.training import Training

DEVICE = torch.device("cpu")
WORDS, TIMESTEPS, TRAIN_TIMESTEPS = 12, 5, 3
SCALE = Scale(units=16, layers=2, tokens_per_step=64, epochs=2)


def _random_data(running_text: bool = False) -> Dataset:
    random = np.random.default_rng(0)

    def documents(count: int, first: int, end: int) -> Documents:
        texts = [random.integers(2, WORDS, random.integers(1, 9)).tolist() for _ in range(count)]
        return Documents.from_lists(texts, random.integers(first, end, count))

    vocabulary = (*SPECIAL_WORDS, *(f"word{n}" for n in range(2, WORDS)))
    if running_text:
        train, valid, test = (documents(count, 0, 1) for count in (40, 10, 20))
        return Dataset("static", vocabulary, 1, 1, (), False, train, valid, test)
    train, valid = documents(40, 0, TRAIN_TIMESTEPS), documents(10, 3, 4)
    test = documents(20, 0, TIMESTEPS)  # both the past and the future
    return Dataset(
        "prediction", vocabulary, TIMESTEPS, TRAIN_TIMESTEPS, (), False, train, valid, test
    )


def _training(
    spec: ModelSpec, data: Dataset, scale: Scale = SCALE, dropout: float = 0.1, seed: int = 0
) -> Training:
    """Start a run with every dropout and penalty at `dropout`."""
    spec = compose(spec, spec.recipe(scale, data))
    return Training(spec, _regularised(spec.recipe(scale, data), dropout), data, seed, DEVICE)


def _regularised(recipe: Recipe, rate: float) -> Recipe:
    return {
        key: rate if key.endswith(("_dropout", "_penalty")) and type(value) is float else value
        for key, value in recipe.items()
    }


def _trained(spec: ModelSpec, running_text: bool = False) -> tuple[LanguageModel, Dataset]:
    data = _random_data(running_text)
    training = _training(spec, data)
    list(training.run())
    return training.model, data


def _log_probabilities(model: LanguageModel, documents: Documents) -> Tensor:
    return torch.cat(
        [model.log_probabilities(batch) for batch in ordered_batches(documents, DEVICE)]
    )


def _read_as(model: LanguageModel, words: list[int], timestep: int) -> list[int]:
    """Give the tokens in which a model reads the start of a document."""
    return model.prompt(words, timestep) if isinstance(model, TranslatingModel) else words


def _through_a_file(state: dict[str, Any]) -> Any:
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def _rounding(model: LanguageModel) -> dict[str, Any]:
    """Allow for a pretrained model's logits, which can be a hundred times a small model's."""
    return {"rtol": 1e-4, "atol": 1e-4} if isinstance(model, TranslatingModel) else {}


def is_causal(spec: ModelSpec) -> None:
    """A word changes the predictions after it and none before."""
    model, _ = _trained(spec)
    first, second = (
        _log_probabilities(model, Documents.from_lists([[2, 3, 4, word, 6]], [1]))
        for word in (5, 9)
    )
    before = 1 + len(_read_as(model, [2, 3, 4], 1)) - len(_read_as(model, [2], 1))
    assert_close(first[:before], second[:before], **_rounding(model))
    assert not torch.equal(first[before:], second[before:]), "the model ignores its input"


def is_normalised(spec: ModelSpec) -> None:
    """Probabilities sum to one, and they are the ones that are scored."""
    model, data = _trained(spec)
    log_probabilities = _log_probabilities(model, data.test)
    assert_close(
        log_probabilities.exp().sum(1).cpu(), torch.ones(len(log_probabilities)), **_rounding(model)
    )
    batches = ordered_batches(data.test, DEVICE)
    own = map(model.translated, batches) if isinstance(model, TranslatingModel) else batches
    total = -log_probabilities.gather(1, torch.cat([one.targets for one in own])[:, None]).sum()
    expected = float(total) / scored_tokens(data.test)
    assert_close(mean_loss(model, data.test), expected, rtol=1e-5, atol=0)


def scores_documents_independently(spec: ModelSpec) -> None:
    model, data = _trained(spec)
    alone = [data.test.take([row]) for row in range(len(data.test))]
    losses = np.concatenate([score(model, document)["loss"] for document in alone])
    assert_close(score(model, data.test)["loss"], losses, rtol=1e-5, atol=1e-5)
    assert_close(model.features(data.test), torch.cat([model.features(one) for one in alone]))


def carries_its_state(spec: ModelSpec) -> None:
    """Reading word by word, with the rows swapped halfway, equals reading whole documents."""
    model, _ = _trained(spec)
    # Both rows have the same words, so that they are equally long in any tokens.
    texts, timesteps, swap = [[2, 3, 7], [7, 2, 3]], np.array([0, TIMESTEPS - 1]), [1, 0]
    words = torch.tensor([_read_as(model, *row) for row in zip(texts, timesteps, strict=True)])
    _, state = model.next_words(words[:, :-1], timesteps)
    last, _ = model.next_words(words[swap, -1:], timesteps[swap], tuple(s[swap] for s in state))
    whole = [
        _log_probabilities(model, Documents.from_lists([texts[n]], timesteps[[n]])) for n in swap
    ]
    assert_close(last, torch.stack([each[-1] for each in whole]), **_rounding(model))


def saves_and_loads(spec: ModelSpec, running_text: bool = False) -> None:
    model, data = _trained(spec, running_text)
    loaded = _training(spec, data, seed=1).model
    loaded.load_state_dict(_through_a_file(model.state_dict()))
    assert_close(score(loaded, data.test), score(model, data.test), rtol=0, atol=0)


def resumes_exactly(spec: ModelSpec, running_text: bool = False) -> None:
    """A run that is rebuilt from a checkpoint after every step ends with the same bits."""
    data = _random_data(running_text)
    whole, resumed = _training(spec, data), _training(spec, data)
    list(whole.run())
    while not resumed.finished:
        next(resumed.run())
        state = _through_a_file(resumed.state_dict())
        resumed = _training(spec, data)
        resumed.load_state_dict(state)
    assert_close(resumed.curve, whole.curve, rtol=0, atol=0)
    assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def overfits_a_tiny_text(spec: ModelSpec, running_text: bool = False) -> None:
    """Which word follows the second depends on the first, so this also needs memory. In running
    text so does a line's first word, on the line before."""
    text = Documents.from_lists(
        [[2, 3, 4, 5], [6, 3, 7, 8]] * 30, [0] * 60 if running_text else [0, 1, 2] * 20
    )
    data = replace(_random_data(running_text), train=text, valid=text)
    steps = 160 if running_text else 100  # plain SGD needs longer to remember across a line's end
    training = _training(spec, data, Scale(16, 1, 64, steps=steps), dropout=0.0)
    has_learnt = any(training.valid_loss < 0.1 for _ in training.run())
    assert has_learnt, f"the loss is still {training.valid_loss:.2f}"


def searches_around_its_recipe(spec: ModelSpec) -> None:
    """At every size the ranges contain the recipe, and their ends are valid."""
    data = _random_data()
    spec = compose(spec, spec.recipe(SCALE, data))
    for units in (8, 48, 128, 400, 1000):
        scale = replace(SCALE, units=units)
        recipe = spec.recipe(scale, data)
        for key, span in spec.space(scale, data).items():
            assert key in recipe, f"{key} is searched, but the recipe lacks it"
            assert span.low <= recipe[key] <= span.high, f"{key} lies outside {span}"
            spec.check({**recipe, key: span.low})
            spec.check({**recipe, key: span.high})


def scores_running_text_whole(spec: ModelSpec) -> None:
    """Every token is scored by a normalised distribution, given all before it and nothing after,
    wherever the text is cut."""
    model, data = _trained(spec, running_text=True)
    text = data.test.take(range(8))
    losses, state = [], None
    for batch in segments(text, 1, DEVICE):
        following, state = model.next_words(batch.words[None], [0], state)
        assert_close(following.exp().sum().cpu(), torch.tensor(1.0))
        losses.append(-following[0, batch.targets[0]].item())
    scores = score(model, text)
    assert_close(scores["tokens"], text.lengths)
    assert_close(scores["loss"], np.add.reduceat(losses, text.offsets[:-1]), rtol=1e-4, atol=1e-4)


def _on_running_text(check: Callable[..., None], **arguments: bool) -> Callable[[ModelSpec], None]:
    def checked(spec: ModelSpec) -> None:
        if not (spec.needs_dates or spec.brings_tokeniser):
            return check(spec, **arguments)
        try:
            spec.recipe(SCALE, _random_data(running_text=True))
        except InputError:
            return None
        raise AssertionError("a model that needs dates or whole documents accepts running text")

    checked.__name__ = check.__name__ + ("_on_running_text" if arguments else "")
    return checked


DOCUMENT_CHECKS = (
    is_causal,
    is_normalised,
    scores_documents_independently,
    carries_its_state,
    saves_and_loads,
    resumes_exactly,
    overfits_a_tiny_text,
    searches_around_its_recipe,
)
RUNNING_TEXT_CHECKS = (
    _on_running_text(scores_running_text_whole),
    _on_running_text(saves_and_loads, running_text=True),
    _on_running_text(resumes_exactly, running_text=True),
    _on_running_text(overfits_a_tiny_text, running_text=True),
)
CHECKS = DOCUMENT_CHECKS + RUNNING_TEXT_CHECKS

# These take a moment each, and each has the sentence that tells a user what its failure means.
_QUICK_CHECKS: dict[Callable[[ModelSpec], None], str] = {
    is_causal: "sees later words, or ignores its input, so its perplexities mean nothing",
    is_normalised: "does not score with probabilities that sum to one",
    scores_documents_independently: "scores a document differently beside other documents",
    carries_its_state: "does not carry its state from word to word, so it would generate wrongly",
    saves_and_loads: "scores differently once it has been saved and loaded",
    RUNNING_TEXT_CHECKS[0]: "scores running text differently depending on where it is cut",
}


def quick_problems(spec: ModelSpec, recipe: Recipe) -> list[str]:
    """Run the quick checks on a tiny model with `recipe`'s parts, and describe each failure."""
    problems = []
    for check, meaning in _QUICK_CHECKS.items():
        try:
            with seeded(DEVICE, 0):  # leaves the caller's random numbers alone
                check(compose(spec, recipe))
        except AssertionError as error:
            # The model's own code may assert too, and then the check has shown nothing.
            problems.append(meaning if _is_ours(error) else _raised(error))
        except (Exception, SystemExit) as error:  # the user's code may raise anything
            problems.append(_raised(error))
    return [f"{spec.title} {problem}." for problem in dict.fromkeys(problems)]


def _is_ours(error: AssertionError) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals["__name__"].startswith((__name__, "torch.testing"))


def _raised(error: BaseException) -> str:
    first_line = str(error).partition("\n")[0].rstrip(".")
    return f"fails on a tiny text with {type(error).__name__}: {first_line}"
