"""DRLM gives each timestep a latent state z_t, which a learnt transition carries into the future.

In the paper's notation `mean` and `log_variance` are μ and log s², `origin` is z_0,
`prior_log_variance` is log σ², and the transition is g(z) = z + r(z), r being `drift`.

It has two variants. DRLM-Id has no transition: its state takes a random walk, and is then held.
DRLM-Norm lets the state set the scale and shift of normalised word vectors, instead of appending it
to them. The paper suggests this without trying it.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from corpora.dataset import Dataset, Documents
from models.batching.batches import Batch, scored_tokens
from models.conditioning import Conditioned, Conditioning, Filtering
from models.optimisers.base import Group
from models.recipe import COUNT, POSITIVE, WEIGHT, Recipe, Scale, between
from models.spec import ModelSpec
from models.temporal.chain_draw import ChainDraw, PenaltyWeights
from models.temporal.gaussian import kl_divergence, sample

# The authors' weights on mean(μ²), mean(r²) and mean((r_{t+1} - r_t)²).
MEAN_PENALTY, DRIFT_PENALTY, BEND_PENALTY = 1e-3, 1e-3, 2.0
# About the size of a trained embedding's entries, so that the shared rates suit DRLM-Norm too.
NORM_SIZE = 0.3


class DRLM(ModelSpec):
    name, title = "drlm", "DRLM"
    needs_dates = True
    adaptation_rate: float | None = 0.06
    rules: ClassVar = {
        "latent_units": COUNT,
        "kl_weight": WEIGHT,
        "initial_variance": POSITIVE,
        "drift_units": COUNT,
        "drift_rate": POSITIVE,
    }
    search_factors: ClassVar = {"kl_weight": 10}

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {
            **super().recipe(scale, data),
            "latent_units": 10,
            "kl_weight": between(2.0, 20.0, scale, data),
            # A short run ends before a posterior that starts as wide as 1 carries any signal.
            "initial_variance": between(0.01, 1.0, scale, data),
            "drift_units": 32,
            "drift_rate": between(0.2, 1.0, scale, data),
        }

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        width, hidden = recipe["latent_units"], recipe["drift_units"]
        inner, outer = nn.Linear(width, hidden), nn.Linear(hidden, width)
        for layer in (inner, outer):  # so that the transition starts near the identity
            nn.init.orthogonal_(layer.weight, gain=0.02)
            nn.init.zeros_(layer.bias)
        return LatentChain(recipe, data, nn.Sequential(inner, nn.ReLU(), outer))


def _without_drift(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in settings.items() if k not in ("drift_units", "drift_rate")}


class DRLMId(DRLM):
    name, title = "drlm-id", "DRLM-Id"
    adaptation_rate = None
    rules: ClassVar = _without_drift(DRLM.rules)

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {**_without_drift(super().recipe(scale, data)), "kl_weight": 1.0}

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return LatentChain(recipe, data, drift=None)


class DRLMNorm(DRLM):
    name, title = "drlm-norm", "DRLM-Norm"
    adaptation_rate = None
    rules: ClassVar = {**DRLM.rules, "modulation": WEIGHT}

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {**super().recipe(scale, data), "modulation": 0.3}

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return AdaptiveNorm(recipe, super().conditioning(recipe, data))


def _usual_weights(drift: nn.Module | None) -> list[Tensor] | None:
    """List a drift's weights and biases, or give None if it is not of the kind that DRLM builds."""
    if drift is None:
        return []
    if type(drift) is not nn.Sequential or [*map(type, drift)] != [nn.Linear, nn.ReLU, nn.Linear]:
        return None
    inner, _, outer = drift
    weights: list[Any] = [inner.weight, inner.bias, outer.weight, outer.bias]
    return None if any(weight is None for weight in weights) else weights


class LatentChain(Filtering):
    def __init__(self, recipe: Recipe, data: Dataset, drift: nn.Module | None) -> None:
        width, timesteps = recipe["latent_units"], data.train_timesteps
        super().__init__(timesteps, torch.empty(0, 2, width))
        start = torch.tensor(float(recipe["initial_variance"])).log()
        self.origin = nn.Parameter(torch.empty(1, width).uniform_(-0.1, 0.1))
        self.mean = nn.Parameter(torch.zeros(timesteps, width))
        self.log_variance = nn.Parameter(start.repeat(timesteps, width))
        # A prior that starts wide lets the means spread out before the KL can flatten them.
        self.prior_log_variance = nn.Parameter(torch.zeros(width))
        self.drift = drift
        self.context_width = width
        self.kl_weight, self.train_tokens = recipe["kl_weight"], scored_tokens(data.train)
        self.drift_rate = recipe.get("drift_rate", 1)

    def groups(self) -> list[Group]:
        groups = [Group(list(self.parameters(recurse=False)))]
        if self.drift is not None:
            groups.append(Group(list(self.drift.parameters()), self.drift_rate))
        return groups

    def transition(self, states: Tensor) -> Tensor:
        return states if self.drift is None else states + self.drift(states)

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        if self.training:
            states, penalty = self._draw()
        else:
            states, penalty = self.trajectory(int(batch.host_timesteps.max()) + 1)[0], None
        vectors = embedding.index_select(0, batch.words)
        return Conditioned(vectors, states.index_select(0, batch.timesteps), penalty)

    def _draw(self) -> tuple[Tensor, Tensor]:
        """Sample the states [train timesteps, width], and give their penalty."""
        mean, log_variance = self.mean, self.log_variance
        is_usual = mean.is_cpu and type(self).penalty is LatentChain.penalty
        if not is_usual or (drift := _usual_weights(self.drift)) is None:
            states = sample(mean, log_variance)
            return states, self.penalty(states)
        kl_scale = self.kl_weight / self.train_tokens
        weights = PenaltyWeights(kl_scale, MEAN_PENALTY, DRIFT_PENALTY, BEND_PENALTY)
        tables = mean, log_variance, self.origin, self.prior_log_variance
        states, penalty = ChainDraw.apply(weights, torch.randn_like(mean), *tables, *drift)
        return states, penalty

    def penalty(self, states: Tensor) -> Tensor:
        """Add the whole chain's KL divergence per training token to the authors' penalties."""
        expected = torch.cat([self.origin, states[:-1]])
        total = MEAN_PENALTY * self.mean.square().mean()
        if self.drift is not None:
            drift = self.drift(expected)
            expected = expected + drift
            total = total + DRIFT_PENALTY * drift.square().mean()
            if len(drift) > 1:
                total = total + BEND_PENALTY * drift.diff(dim=0).square().mean()
        kl = kl_divergence(self.mean, self.log_variance, expected, self.prior_log_variance)
        return total + self.kl_weight / self.train_tokens * kl.sum()

    def _known(self) -> tuple[Tensor, Tensor]:
        means = torch.cat([self.mean, self.later[:, 0]])
        return means, torch.cat([self.log_variance, self.later[:, 1]])

    def trajectory(self, timesteps: int) -> tuple[Tensor, Tensor]:
        """Give the posteriors, then forecasts: g of the last mean, with σ² more variance a step."""
        known_means, log_variances = self._known()
        means, variances = [known_means], [log_variances.exp()]
        for _ in range(timesteps - self.known_timesteps):
            means.append(self.transition(means[-1][-1:]))
            variances.append(variances[-1][-1:] + self.prior_log_variance.exp())
        return torch.cat(means)[:timesteps], torch.cat(variances)[:timesteps].sqrt()

    @torch.no_grad()
    def next_prior(self) -> Tensor:
        return torch.cat([self.transition(self._known()[0][-1:]), self.prior_log_variance[None]])

    def next_posterior(self, documents: Documents, tokens_per_step: int) -> Conditioning:
        mean, log_variance = (table[-1:].detach() for table in self._known())

        @torch.no_grad()
        def draw_prior() -> tuple[Tensor, Tensor]:
            return self.transition(sample(mean, log_variance)), self.prior_log_variance.detach()

        return NextState(self.next_prior(), draw_prior, self.kl_weight / scored_tokens(documents))


class NextState(Conditioning):
    """This is the posterior of one new timestep, while recursive inference fits it."""

    def __init__(
        self, start: Tensor, draw_prior: Callable[[], tuple[Tensor, Tensor]], kl_scale: float
    ) -> None:
        super().__init__()
        self.gaussian = nn.Parameter(start)  # [2, width]: mean, log variance
        self.draw_prior, self.kl_scale = draw_prior, kl_scale

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        mean, log_variance = self.gaussian
        context = sample(mean, log_variance).expand(len(batch), -1)
        penalty = self.kl_scale * kl_divergence(mean, log_variance, *self.draw_prior()).sum()
        return Conditioned(embedding.index_select(0, batch.words), context, penalty)


class AdaptiveNorm(Conditioning):
    """This gives NORM_SIZE · norm(E[w]) · (1 + m A z_t) + m B z_t, where m is the `modulation`."""

    def __init__(self, recipe: Recipe, chain: Conditioning) -> None:
        super().__init__()
        self.chain, self.modulation = chain, recipe["modulation"]
        self.affine = nn.Linear(chain.context_width, 2 * recipe["units"], bias=False)

    def groups(self) -> list[Group]:
        return [*self.chain.groups(), Group([self.affine.weight], decays=True)]

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        vectors, states, penalty = self.chain(batch, embedding)
        scale, shift = (self.modulation * self.affine(states)).chunk(2, dim=1)
        normalised = NORM_SIZE * nn.functional.layer_norm(vectors, vectors.shape[1:])
        return Conditioned(normalised * (1 + scale) + shift, None, penalty)

    def trajectory(self, timesteps: int) -> tuple[Tensor, Tensor] | None:
        return self.chain.trajectory(timesteps)
