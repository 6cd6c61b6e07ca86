"""This is the language model of a specification that brings a tokeniser."""

from torch import Tensor

from corpora.dataset import Documents
from models.backbones.fused_lstm import State
from models.batching.batches import Batch
from models.language_model import LanguageModel, Reading
from models.own_tokens.translation import OwnBatch, Translation


class TranslatingModel(LanguageModel):
    """This takes batches and documents in the study's tokens, and puts a word's whole loss on its
    last piece. Only `next_words` takes its own tokens; it and `log_probabilities` give them."""

    translation: Translation
    unknown_token = None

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
        by_word = losses.new_zeros(len(batch)).index_add(0, own.places, losses)
        return Reading(outputs, by_word, carried)

    def log_probabilities(self, batch: Batch) -> Tensor:
        return super().log_probabilities(self.translated(batch))

    def features(self, documents: Documents) -> Tensor:
        return super().features(self.translation.documents(documents))
