"""This module loads a snapshot through `transformers`, which may never run the model's own code."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch

from corpora.errors import InputError
from models.own_tokens import Tokeniser
from models.pretrained.source import locate

_SAFE: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
_DROPOUT_KEY = re.compile(r"(dropout|pdrop|dropout_prob|dropout_rate)$")


@contextmanager
def _loading(snapshot: str) -> Iterator[Any]:
    """Yield `transformers` without its progress bars, and word whatever goes wrong."""
    locate(snapshot)
    import transformers

    had_bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged or unusual model may raise anything
        why = str(error).strip().partition("\n")[0][:200]
        if "trust_remote_code" in str(error):
            why = "it needs code of its own, which driftstudy never runs"
        name = snapshot.rpartition("@")[0]
        raise InputError(f"{name} cannot be loaded as a causal language model: {why}") from None
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()


class Sizes(NamedTuple):
    units: int
    layers: int
    words: int
    parameters: int


@cache
def sizes_of(snapshot: str) -> Sizes:
    """Measure a model without its weights."""
    with _loading(snapshot) as transformers:
        config = transformers.AutoConfig.from_pretrained(locate(snapshot), **_SAFE)
        with torch.device("meta"):
            model = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
        words, units = model.get_input_embeddings().weight.shape
        layers = config.get_text_config().num_hidden_layers
        return Sizes(units, layers, words, model.num_parameters())


def load_network(snapshot: str, dropout: float = 0.0) -> Any:
    """Load the causal model in float32, with every dropout of its configuration at one rate."""
    with _loading(snapshot) as transformers:
        folder = locate(snapshot, weights=True)
        config = transformers.AutoConfig.from_pretrained(folder, **_SAFE)
        for key, value in config.to_dict().items():
            if _DROPOUT_KEY.search(key) and type(value) in (int, float):
                setattr(config, key, float(dropout))
            elif value == "gelu_new":  # the same function, in one kernel
                setattr(config, key, "gelu_pytorch_tanh")
        load = transformers.AutoModelForCausalLM.from_pretrained
        return load(folder, config=config, dtype=torch.float32, **_SAFE)


class HubTokeniser(Tokeniser):
    """This gives a word the tokens that it has within a sentence, after a space."""

    def __init__(self, snapshot: str) -> None:
        with _loading(snapshot) as transformers:
            self.inner = transformers.AutoTokenizer.from_pretrained(locate(snapshot), **_SAFE)
        self.size, self.end = sizes_of(snapshot).words, self.inner.eos_token_id
        # Without a token of its own, a text starts after the end of another.
        self.start = [self.end if self.inner.bos_token_id is None else self.inner.bos_token_id]
        self._anchor = len(self.plain("a"))

    def plain(self, text: str) -> list[int]:
        """Tokenise some text whole, as text even where it spells a special token."""
        return self.inner.encode(text, add_special_tokens=False, split_special_tokens=True)

    def encode(self, word: str) -> Sequence[int]:
        # Tokenisers treat a text's first space in different ways, but agree after a word.
        return self.plain(f"a {word}")[self._anchor :]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.inner.decode(tokens, clean_up_tokenization_spaces=False)


load_tokeniser = cache(HubTokeniser)
