"""Every update method is tuned, and followed through held-out text, in the same way.

That holds for the -F models, `+cache`, `+dynamic` and the policies of the staleness setting.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from corpora.dataset import Dataset, Documents
from models.language_model import LanguageModel
from models.scoring import Scores, joined, loss_per_token, score
from models.spec import ModelSpec
from models.training import Diverged

HELD_OUT_SHARE = 0.3

Choice = Mapping[str, Any]  # a method's settings, ready for JSON
Tried = dict[str, Any]  # a choice with its `loss`


class Followed(NamedTuple):
    """This holds a row for each validation document, and then for each test document."""

    scores: Scores
    trajectory: dict[str, NDArray[Any]] | None = None
    features: NDArray[Any] | None = None
    updates: Sequence[dict[str, Any]] = ()  # the timestep, steps and seconds of a policy's updates


class UpdateMethod(ABC):
    """This lets a trained model learn from new text, and leaves the trained model as it was."""

    # Whether the updated model has classification features and a trajectory of its own.
    has_features: ClassVar[bool] = False
    # On running text, settings are chosen on this many of the first validation tokens.
    tuning_tokens: ClassVar[int] = 20_000
    # A run has diverged if its loss is this many times that of a uniform guess.
    divergence_factor: ClassVar[float] = 2
    # Whether an update reads earlier text again.
    rereads_text: ClassVar[bool] = False
    # Whether an update discards the model, so that only the last of several matters.
    starts_afresh: ClassVar[bool] = False

    def __init__(
        self,
        spec: ModelSpec,
        model: LanguageModel,
        data: Dataset,
        seed: int,
        fixed: Choice | None = None,
    ) -> None:
        """`fixed` holds settings that `choose` does not tune. With an interval, `every`, among
        them, it follows the validation periods in order."""
        self.spec, self.trained, self.data, self.seed = spec, model, data, seed
        self.fixed = fixed or {}
        self.model = model  # a method that changes weights puts its own copy here

    @abstractmethod
    def learn(self, documents: Documents, timestep: int, choice: Choice) -> None:
        """Learn from the documents of one timestep, which follows those learnt so far."""

    @abstractmethod
    def forget(self) -> None:
        """Undo all that `learn` did."""

    @abstractmethod
    def search(self, past: Documents, held_out: Documents) -> Iterator[Tried]:
        """Yield candidate settings, each with its `loss` on `held_out` after learning `past`."""

    def score(self, documents: Documents, choice: Choice) -> Scores:
        """Score documents with what has been learnt so far."""
        return score(self.model, documents)

    def copy(self) -> Self:
        """Give a twin that can go on learning while this one stays as it is."""
        shared = self.spec, self.data, self.trained, *self.trained.parameters()
        return copy.deepcopy(self, {id(part): part for part in shared})

    @property
    def holds_text(self) -> bool:
        """Say whether text could be read back from `state_dict`."""
        return False

    def text_statistics(self) -> dict[str, Any]:
        """Give what was computed from the training text, and is in no state dict."""
        return {"trained": self.trained.text_buffers(), "model": self.model.text_buffers()}

    def load_text_statistics(self, statistics: Mapping[str, Any]) -> None:
        """Take over those of another, if this one was built on a stand-in for the text."""
        self.trained.load_text_buffers(statistics["trained"])
        self.model.load_text_buffers(statistics["model"])

    def state_dict(self) -> dict[str, Any]:
        """Give all that has been learnt, as tensors and plain values."""
        return {"model": self.model.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over what another of this kind has learnt from the same trained model."""
        if self.model is self.trained:
            self.model = copy.deepcopy(self.trained)
        self.model.load_state_dict(state["model"])

    def loss_after(self, past: Documents, held_out: Documents, choice: Choice) -> float:
        """Learn `past`, and give the loss a token on `held_out`."""
        first = self.data.train_timesteps
        if "every" not in self.fixed:
            self.learn(past, first, choice)
            return loss_per_token(self.score(held_out, choice))
        parts, documents = [], past
        for timestep in range(first, int(held_out.timesteps.max())):
            self.learn(documents, timestep, choice)
            documents = held_out.take(held_out.timesteps == timestep + 1)
            parts.append(self.score(documents, choice))
        return loss_per_token(joined(parts))

    def attempt(self, past: Documents, held_out: Documents, choice: Choice) -> Tried:
        """Return `choice` with its `loss` on `held_out` after learning `past`."""
        loss = self.loss_after(past, held_out, choice)
        self.forget()
        return {**choice, "loss": loss if math.isfinite(loss) else math.inf}

    def climb(
        self,
        past: Documents,
        held_out: Documents,
        start: Choice,
        ladders: Mapping[str, Sequence[Sequence[float]]],
        least_gain: float,
    ) -> Generator[Tried, None, Tried]:
        """Tune one setting at a time, yielding each attempt and returning the one that it keeps.

        A setting has ladders of values that lead away from its start. It goes along the first
        ladder that pays, for as long as each value gains `least_gain` nats.
        """
        yield (best := self.attempt(past, held_out, start))
        for key, directions in ladders.items():
            before = best
            for ladder in directions:
                for value in ladder:
                    yield (tried := self.attempt(past, held_out, best | {key: value}))
                    if not tried["loss"] < best["loss"] - least_gain:
                        break
                    best = tried
                if best is not before:
                    break
        return best

    def validation_parts(self) -> tuple[Documents, Documents]:
        """Split the validation text into a part that plays the past, and a part to score."""
        valid = self.data.valid
        if self.model.reads_running_text:
            return valid.take([]), valid.take(valid.offsets[:-1] < self.tuning_tokens)
        if "every" in self.fixed:  # no update can help the first period, so it plays the past
            first = valid.timesteps == self.data.train_timesteps
            return valid.take(first), valid.take(~first)
        return split_sources(valid, self.seed)

    def choose(self) -> dict[str, Any]:
        """Pick the best candidate on validation text."""
        past, held_out = self.validation_parts()
        tried = [choice for choice in self.search(past, held_out) if math.isfinite(choice["loss"])]
        if not tried:
            raise Diverged("Every setting gave a loss that was not finite.")
        best = min(tried, key=lambda choice: choice["loss"])
        return {key: value for key, value in best.items() if key != "loss"} | {"tried": tried}

    def follow(self, choice: Choice) -> Followed:
        """Score each timestep from earlier ones only, or each split of running text afresh."""
        data = self.data
        if self.model.reads_running_text:
            followed = Followed(joined([self.score(s, choice) for s in (data.valid, data.test)]))
        else:
            followed = self._follow_timesteps(choice)
        limit = self.divergence_factor * math.log(len(data.vocabulary))
        if not loss_per_token(followed.scores) < limit:
            raise Diverged("Held-out text was predicted far worse than by guessing.")
        return followed

    def _follow_timesteps(self, choice: Choice) -> Followed:
        data, parts, features = self.data, [], []
        future = data.valid.followed_by(data.test)
        # Nothing is predicted from the last timestep, but a latent state's trajectory includes it.
        learns_last = self.has_features and self.model.conditioning.context_width
        end = data.timesteps if learns_last else int(future.timesteps.max()) + 1
        for timestep in range(data.train_timesteps, end):
            documents = future.take(future.timesteps == timestep)
            parts.append(self.score(documents, choice))
            if not np.isfinite(parts[-1]["loss"]).all():
                raise Diverged(f"The loss was not finite at timestep {timestep}.")
            if self.has_features:
                features.append(self.model.mean_vectors(documents).cpu().numpy())
            if timestep + 1 < end or learns_last:
                self.learn(documents, timestep, choice)
        order = np.argsort(np.argsort(future.timesteps, kind="stable"))
        scores = {key: column[order] for key, column in joined(parts).items()}
        if not self.has_features:
            return Followed(scores)
        trajectory = self.model.trajectory(data.timesteps)
        return Followed(scores, trajectory, np.concatenate(features)[order])


def split_sources(documents: Documents, seed: int) -> tuple[Documents, Documents]:
    """Split off documents to hold out. A source stays whole, unless it is the only one."""
    names, sources = np.unique(documents.clusters, return_inverse=True)
    if len(names) < 2:
        sources = np.arange(len(documents))
    count = int(sources.max()) + 1
    ranks = np.random.default_rng(seed).permutation(count)
    held = ranks[sources] < math.ceil(HELD_OUT_SHARE * count)
    return documents.take(~held), documents.take(held)
