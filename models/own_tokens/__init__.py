"""A model may bring a tokeniser of its own. It is still handed the study's text in the study's
batches, and gives a loss for each word, so everything that works on a model works on it."""

from models.own_tokens.translation import Tokeniser

__all__ = ["Tokeniser"]
