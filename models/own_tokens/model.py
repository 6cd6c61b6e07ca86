"""This is the language model of a specification that brings a tokeniser."""

import torch
from torch import Tensor

from corpora.dataset import Documents, Integers
from models.backbones.fused_lstm import State
from models.batching.batches import Batch
from models.hardware import upload
from models.head import LOGITS_AT_ONCE
from models.language_model import LanguageModel, Reading
from models.own_tokens.translation import OwnBatch, Translation


class TranslatingModel(LanguageModel):
    """This takes batches and documents in the study's tokens, and puts a word's whole loss on its
    last piece. Only `next_words` takes its own tokens; it and `log_probabilities` give them."""

    translation: Translation
    unknown_token = None
    # If a space belongs to the word after it, the tokens that begin a word or end the text. Only
    # such a token shows that the word before has ended, and of a given word that is given too.
    word_starts: Integers | None = None

    @property
    def end_token(self) -> int:
        return self.translation.tokeniser.end

    def translated(self, batch: Batch) -> OwnBatch:
        return self.translation.batch(batch, self.conditioning.prefix)

    def prompt(self, tokens: list[int], timestep: int) -> list[int]:
        """Give the own tokens with which a document of this timestep begins so."""
        opening = self.translation.opening(self.conditioning.prefix(timestep))
        return opening + self.translation.tokens(tokens)

    def forward(
        self, batch: Batch, state: State | None = None
    ) -> tuple[Tensor, State, Tensor | None]:
        hidden, carried, penalty = super().forward(batch, state)
        if isinstance(batch, OwnBatch):
            hidden = hidden.index_select(0, batch.scored)
        return hidden, carried, penalty

    def loss_from(self, batch: Batch, state: State | None) -> tuple[Tensor, Tensor, State]:
        return super().loss_from(self.translated(batch), state)

    def read(self, batch: Batch, state: State | None = None) -> Reading:
        own = self.translated(batch)
        outputs, losses, carried = super().read(own, state)
        if self.word_starts is not None:
            firsts, starts = (upload(a, self.device) for a in (own.host_firsts, self.word_starts))
            rows = outputs.index_select(0, firsts).split(1 + LOGITS_AT_ONCE // len(self.embedding))
            ended = [self.head(part, self._table)[:, starts].logsumexp(1) for part in rows]
            losses = losses.index_add(0, firsts, torch.cat(ended))
        by_word = losses.new_zeros(len(batch)).index_add(0, own.places, losses)
        return Reading(outputs, by_word, carried)

    def log_probabilities(self, batch: Batch) -> Tensor:
        own = self.translated(batch)
        found, firsts = super().log_probabilities(own), upload(own.host_firsts, self.device)
        return found.index_copy_(0, firsts, self.after_given_words(found[firsts]))

    def after_given_words(self, log_probabilities: Tensor) -> Tensor:
        """Condition the next token [rows, tokens] on the last word's having ended."""
        if self.word_starts is None:
            return log_probabilities
        starts = upload(self.word_starts, self.device)
        impossible = torch.full_like(log_probabilities, -torch.inf)
        return impossible.index_copy_(1, starts, log_probabilities[:, starts].log_softmax(1))

    def features(self, documents: Documents) -> Tensor:
        return super().features(self.translation.documents(documents))
