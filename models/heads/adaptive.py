"""This is the adaptive softmax of Grave et al. (2017), tied and at full width.

Common words are predicted directly. A rarer word is predicted as its band of the vocabulary and
then within that band, so most tokens never meet most words. Probabilities are exact.
"""

import numpy as np
import torch
from torch import Tensor, nn

from corpora.dataset import Integers
from models.batching.batches import Batch
from models.hardware import upload
from models.head import SoftmaxHead, exact_losses, softmax_loss
from models.recipe import Recipe


class AdaptiveHead(SoftmaxHead):
    shares: Tensor

    def __init__(self, recipe: Recipe, counts: Tensor) -> None:
        """Cut the vocabulary, commonest first, into bands that each double the words before."""
        super().__init__(counts, recipe["mixed_precision"])
        ends = [min(recipe["shortlist"], len(counts))]
        while ends[-1] < len(counts):
            ends.append(min(2 * ends[-1], len(counts)))
        self.starts, self.sizes = np.array([0, *ends[:-1]]), np.diff([0, *ends]).tolist()
        biases = self.bias.detach().split(self.sizes)
        self.band_bias = nn.Parameter(torch.stack([part.logsumexp(0) for part in biases])[1:])
        shares = torch.block_diag(*(part.softmax(0) for part in biases))[1:]  # [bands, words]
        self.register_buffer("shares", shares, persistent=False)
        self.band_vectors = nn.Parameter(torch.zeros(len(ends) - 1, recipe["units"]))

    def softmaxes(self, embedding: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Give the weight and bias of the first softmax, and then of each band's own."""
        (words, bias), *bands = zip(
            embedding.split(self.sizes), self.bias.split(self.sizes), strict=True
        )
        names: Tensor = self.band_vectors
        width = names.shape[1]
        if embedding.shape[1] > width:  # in further columns, a band moves as its words do
            names = torch.cat([names, self.shares @ embedding[:, width:]], dim=1)
        return [(torch.cat([words, names]), torch.cat([bias, self.band_bias])), *bands]

    def _choices(self, targets: Integers, device: torch.device) -> tuple[Tensor, Tensor, list[int]]:
        """Give the rows of the rare targets, band by band; every token's choice in the first
        softmax, then the rare ones' in their bands; and each softmax's number of tokens."""
        bands = np.searchsorted(self.starts, targets, side="right") - 1
        counts = np.bincount(bands, minlength=len(self.sizes)).tolist()
        rare = np.argsort(bands, kind="stable")[counts[0] :]
        first = np.where(bands, self.sizes[0] + bands - 1, targets)
        wanted = np.append(first, (targets - self.starts[bands])[rare])
        return upload(rare, device), upload(wanted, device), [len(targets), *counts[1:]]

    def _parts(
        self, hidden: Tensor, embedding: Tensor, targets: Integers
    ) -> tuple[Tensor, list[tuple[Tensor, Tensor, Tensor, Tensor]]]:
        rare, wanted, counts = self._choices(targets, hidden.device)
        rows = [hidden, *(hidden.index_select(0, rare).split(counts[1:]) if counts[1:] else ())]
        parts = zip(rows, self.softmaxes(embedding), wanted.split(counts), strict=True)
        return rare, [(part, *layer, chosen) for part, layer, chosen in parts if len(part)]

    def forward(self, hidden: Tensor, embedding: Tensor) -> Tensor:
        first, *bands = (
            torch.addmm(bias, hidden, weight.T).log_softmax(1)
            for weight, bias in self.softmaxes(embedding)
        )
        common = self.sizes[0]
        within = (band + first[:, common + n, None] for n, band in enumerate(bands))
        return torch.cat([first[:, :common], *within], dim=1)

    def token_losses(self, hidden: Tensor, embedding: Tensor, targets: Tensor) -> Tensor:
        rare, parts = self._parts(hidden, embedding, targets.cpu().numpy())
        first, *within = (exact_losses(*part) for part in parts)
        return first.index_add(0, rare, torch.cat(within)) if within else first

    def mean_loss(self, hidden: Tensor, embedding: Tensor, batch: Batch) -> Tensor:
        _, parts = self._parts(hidden, embedding, batch.host_targets)
        losses = [softmax_loss(*part, self._dtype(hidden)) * len(part[0]) for part in parts]
        return torch.stack(losses).sum() / len(hidden)
