"""This module loads a Hugging Face encoder, batches texts for it, and turns them into vectors."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from corpora.errors import InputError
from models.hardware import attention_kernels, fast_precision, upload
from models.pretrained.loading import SAFE, loading, quiet_transformers, refuse_missing
from models.pretrained.source import locate
from models.recipe import Recipe

BATCH_TOKENS = 2_048  # with their padding
# Texts are padded to a multiple of so many tokens, since each new shape compiles its own kernels.
_LENGTH_STEP = 4
_TOKENISED_AT_ONCE = 100  # texts. A long one takes much memory until it has been cut.
_KIND = "a text encoder"


class EncoderSizes(NamedTuple):
    units: int
    layers: int
    heads: int  # of attention
    parameters: int


@cache
def encoder_sizes(snapshot: str) -> EncoderSizes:
    """Measure an encoder without its weights."""
    with loading(snapshot, _KIND) as transformers:
        config = transformers.AutoConfig.from_pretrained(locate(snapshot), **SAFE)
        if config.is_encoder_decoder:
            raise ValueError("it has a decoder too. Choose a model such as BERT")
        with torch.device("meta"):
            network = transformers.AutoModel.from_config(config, trust_remote_code=False)
        shape = config.hidden_size, config.num_hidden_layers, config.num_attention_heads
        return EncoderSizes(*shape, network.num_parameters())


class TextEncoder:
    """This holds a `network` and its `tokeniser`, both plain objects of `transformers`.

    With `head`, the options of a classification head, the network gets a new one.
    """

    def __init__(self, recipe: Recipe, device: str, **head: Any) -> None:
        self.device = torch.device(device)
        self.tokeniser = _load_tokeniser(recipe["snapshot"], recipe["tokens_per_text"])
        self.network = _load_network(recipe["snapshot"], head).to(self.device).eval()
        self._mixed = recipe["mixed_precision"] and fast_precision(self.device) == torch.bfloat16

    def save(self, folder: Path) -> None:
        """Write the network and its tokeniser, as `transformers` loads them."""
        with quiet_transformers():
            self.network.save_pretrained(folder)
            self.tokeniser.save_pretrained(folder)

    def tokenise(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Give each text's tokens, as far as the encoder reads."""
        tokens = []
        for start in range(0, len(texts), _TOKENISED_AT_ONCE):
            some = list(texts[start : start + _TOKENISED_AT_ONCE])
            rows = self.tokeniser(some, truncation=True)["input_ids"]
            # A tokeniser may drop all of a text, and attention needs something to attend to.
            tokens += [np.array(row or [self.tokeniser.pad_token_id], np.int32) for row in rows]
        return tokens

    def batches(
        self, tokens: Sequence[np.ndarray]
    ) -> Iterator[tuple[np.ndarray, dict[str, Tensor]]]:
        """Yield the numbers of some texts of similar length, and the network's inputs for them."""
        lengths = np.array([len(row) for row in tokens])
        padded = np.minimum(lengths + -lengths % _LENGTH_STEP, self.tokeniser.model_max_length)
        left = np.argsort(-lengths, kind="stable")
        while len(left):
            width = int(padded[left[0]])
            rows, left = np.split(left, [max(BATCH_TOKENS // width, 1)])
            mask = np.arange(width) < lengths[rows, None]  # [texts, tokens]
            ids = np.full(mask.shape, self.tokeniser.pad_token_id, np.int64)
            ids[mask] = np.concatenate([tokens[row] for row in rows])
            inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
            yield rows, {name: upload(array, self.device) for name, array in inputs.items()}

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Run the network in the precision, and with the kernels, that suit the device."""
        precision = torch.autocast(self.device.type, torch.bfloat16, enabled=self._mixed)
        with precision, attention_kernels(self.device):
            yield

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Average the last layer over each text's tokens, scaled to length 1 [texts, units]."""
        vectors = np.zeros((len(texts), self.network.config.hidden_size), np.float32)
        with self.computing():
            for rows, inputs in self.batches(self.tokenise(texts)):
                states = self.network.base_model(**inputs).last_hidden_state.float()
                sums = (states * inputs["attention_mask"][..., None]).sum(dim=1)
                vectors[rows] = torch.nn.functional.normalize(sums).cpu().numpy()
        return vectors


def _load_tokeniser(snapshot: str, most_tokens: int) -> Any:
    """Load a tokeniser that cuts where we do, and reads "[SEP]" in a text as text."""
    with loading(snapshot, _KIND) as transformers:
        config = transformers.AutoConfig.from_pretrained(locate(snapshot), **SAFE)
        tokeniser = transformers.AutoTokenizer.from_pretrained(
            locate(snapshot), split_special_tokens=True, padding_side="right", **SAFE
        )
        if tokeniser.pad_token_id is None:
            raise ValueError("its tokeniser cannot pad. Choose a model such as BERT")
    limit, positions = tokeniser.model_max_length, getattr(config, "max_position_embeddings", 0)
    if 0 < positions < limit:  # the tokeniser does not know the limit
        limit = positions - 2  # RoBERTa and its kin start at position 2
    tokeniser.model_max_length = min(limit, most_tokens)
    return tokeniser


def _load_network(snapshot: str, head: dict[str, Any]) -> Any:
    with loading(snapshot, _KIND) as transformers:
        kind = transformers.AutoModelForSequenceClassification if head else transformers.AutoModel
        network, report = kind.from_pretrained(
            locate(snapshot, weights=True),
            dtype=torch.float32,
            use_kernels=False,  # which are code from the Hub
            output_loading_info=True,
            ignore_mismatched_sizes=bool(head),  # it may have a head for other labels
            **head,
            **SAFE,
        )
    prefix = f"{network.base_model_prefix}." if head else ""
    refuse_missing(snapshot, _pretrained(report["missing_keys"], prefix), report["unexpected_keys"])
    return network


def _pretrained(keys: Collection[str], prefix: str) -> list[str]:
    """Leave out the head, and the pooler, which serves only a head and is seldom pretrained."""
    return [key for key in keys if key.startswith(prefix) and "pooler." not in key]


def check_encoder(recipe: Recipe) -> None:
    """Refuse, before a study begins, a model that gives no vector for a long text."""
    encoder_sizes(snapshot := recipe["snapshot"])
    encoder = TextEncoder(recipe, "cpu")
    with loading(snapshot, _KIND):
        vectors = encoder.embed(["a " * BATCH_TOKENS])
    if not np.isfinite(vectors).all():
        raise InputError(f"{snapshot.rpartition('@')[0]} gives vectors that are not numbers.")
