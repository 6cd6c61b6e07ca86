"""This trains as the authors do, for us to measure ourselves against: with `nn.LSTM`, padded
batches of random documents, logits at every position, float32 and default Adam."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from corpora.dataset import Dataset, Documents
from models.batching.batches import scored_tokens
from models.hardware import seeded
from models.optimisers.adam import scheduled
from models.recipe import Recipe, Scale, total_steps
from models.registry import find_model
from models.spec import ModelSpec
from models.temporal.drlm import LatentChain
from models.temporal.gaussian import sample
from models.training import check_count

PADDING = -100  # the target that cross_entropy ignores


def padded(documents: Documents, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Give words and targets [longest, documents], and timesteps [documents]."""
    rows = torch.tensor(documents.tokens).long().split(documents.lengths.tolist())
    tokens = nn.utils.rnn.pad_sequence(list(rows), padding_value=PADDING).to(device)
    return tokens[:-1].clamp(min=0), tokens[1:], torch.tensor(documents.timesteps).long().to(device)


class PlainModel(nn.Module):
    """This is the LSTM, DRLM-Id or DRLM, initialised as ours are."""

    def __init__(self, spec: ModelSpec, recipe: Recipe, data: Dataset) -> None:
        super().__init__()
        ours, units = spec.build(recipe, data), recipe["units"]
        self.recipe, self.embedding, self.bias = recipe, ours.embedding, ours.head.bias
        self.conditioning = ours.conditioning
        self.layers = nn.ModuleList(
            nn.LSTM(units if n else units + self.conditioning.context_width, units)
            for n in range(recipe["layers"])
        )

    def _dropped(self, values: Tensor, key: str, *shape: int) -> Tensor:
        if not self.training or not self.recipe[key]:
            return values
        return values * nn.functional.dropout(values.new_ones(shape), self.recipe[key])

    def forward(self, words: Tensor, targets: Tensor, timesteps: Tensor) -> tuple[Tensor, Tensor]:
        """Give the mean token loss, and the latent state's penalty."""
        table = self._dropped(self.embedding, "word_dropout", len(self.embedding), 1)
        locked = (1, words.shape[1], table.shape[1])
        values = self._dropped(nn.functional.embedding(words, table), "input_dropout", *locked)
        chain, penalty = self.conditioning, values.new_zeros(())
        if isinstance(chain, LatentChain):
            if self.training:
                states = sample(chain.mean, chain.log_variance)
                penalty = chain.penalty(states)
            else:
                states = chain.trajectory(int(timesteps.max()) + 1)[0]
            values = torch.cat([values, states[timesteps].expand(len(words), -1, -1)], dim=2)
        for n, layer in enumerate(self.layers):
            if n:
                values = self._dropped(values, "layer_dropout", *locked)
            weight = layer.get_parameter("weight_hh_l0")
            dropped = {"weight_hh_l0": self._dropped(weight, "weight_dropout", *weight.shape)}
            values = torch.func.functional_call(layer, dropped, values)[0]
        hidden = self._dropped(values, "output_dropout", *locked)
        logits = nn.functional.linear(hidden, self.embedding, self.bias)
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten()), penalty


class PlainTraining:
    """This has as many steps, real tokens a step and validation checks as `Training` has."""

    def __init__(
        self, spec: ModelSpec, recipe: Recipe, data: Dataset, seed: int, device: torch.device
    ) -> None:
        with seeded(device, seed):
            self.model = model = PlainModel(spec, recipe, data).to(device)
        self._recipe, self._data, self._seed, self._device = recipe, data, seed, device
        network = [model.embedding, model.bias, *model.layers.parameters()]
        groups = [{"params": network, "weight_decay": recipe["weight_decay"], "rate": 1.0}]
        groups += [{"params": g.parameters, "rate": g.rate} for g in model.conditioning.groups()]
        self._optimiser = torch.optim.Adam(groups)
        mean_length = scored_tokens(data.train) / len(data.train)
        self._batch_size = max(1, round(recipe["tokens_per_step"] / mean_length))
        self.steps, self.step = total_steps(recipe, data), 0

    def batches(self) -> Iterator[Documents]:
        random, train = np.random.default_rng(self._seed), self._data.train
        while True:
            order = random.permutation(len(train))
            for rows in np.array_split(order, max(1, round(len(train) / self._batch_size))):
                yield train.take(rows)

    def learn(self, documents: Documents) -> None:
        recipe = self._recipe
        rate = scheduled(recipe["learning_rate"], self.step, self.steps, recipe["decay_share"])
        self.step += 1
        for group in self._optimiser.param_groups:
            group["lr"] = rate * group["rate"]
        self.model.train()
        with seeded(self._device, self._seed, self.step):
            self._optimiser.zero_grad()
            token_loss, penalty = self.model(*padded(documents, self._device))
            (token_loss + penalty).backward()
            self._optimiser.step()

    @torch.no_grad()
    def mean_loss(self, documents: Documents) -> float:
        self.model.eval()
        rows = np.arange(len(documents))
        parts = map(documents.take, np.split(rows, rows[self._batch_size :: self._batch_size]))
        losses = (self.model(*padded(p, self._device))[0].item() * scored_tokens(p) for p in parts)
        return sum(losses) / scored_tokens(documents)

    def run(self) -> float:
        """Train to the end, and give the best validation loss, or infinity if none was finite."""
        best, batches, checks = math.inf, self.batches(), check_count(self._recipe, self.steps)
        for check in range(1, checks + 1):
            while self.step < self.steps * check // checks:
                self.learn(next(batches))
            best = min(best, self.mean_loss(self._data.valid))
        return best


def train_plain(model: str, scale: Scale, data: Dataset, seed: int = 0, **settings: float) -> float:
    """Give the validation loss of a plain run on the CPU. `settings` replace the recipe's."""
    spec = find_model(model)
    recipe = {**spec.recipe(scale, data), **settings}
    return PlainTraining(spec, recipe, data, seed, torch.device("cpu")).run()
