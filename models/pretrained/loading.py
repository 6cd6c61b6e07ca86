"""This module loads a snapshot through `transformers`, which may never run the model's own code."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, NamedTuple

import torch

from corpora.errors import InputError
from models.own_tokens import Tokeniser
from models.pretrained.source import locate

SAFE: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
_KEYS_SHOWN = 3
_DROPOUT_KEY = re.compile(r"(dropout|pdrop|dropout_prob|dropout_rate)$")


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Yield `transformers` without its progress bars and reports."""
    import transformers

    had_bars = transformers.logging.is_progress_bar_enabled()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(verbosity)
        if had_bars:
            transformers.logging.enable_progress_bar()


@contextmanager
def loading(snapshot: str, kind: str = "a causal language model") -> Iterator[Any]:
    """Yield a quiet `transformers`, and word whatever goes wrong."""
    locate(snapshot)
    try:
        with quiet_transformers() as transformers:
            yield transformers
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged or unusual model may raise anything
        why = str(error).strip().partition("\n")[0][:200]
        if "trust_remote_code" in str(error):
            why = "it needs code of its own, which driftstudy never runs"
        name = snapshot.rpartition("@")[0]
        raise InputError(f"{name} cannot be loaded as {kind}: {why}") from None


class Sizes(NamedTuple):
    units: int
    layers: int
    words: int
    parameters: int
    context: int | None  # the most tokens that it can read, if there is a limit


@cache
def sizes_of(snapshot: str) -> Sizes:
    """Measure a model without its weights."""
    with loading(snapshot) as transformers:
        config = transformers.AutoConfig.from_pretrained(locate(snapshot), **SAFE)
        if getattr(config.get_text_config(), "hidden_size_per_layer_input", None):
            raise InputError(
                f"{snapshot.rpartition('@')[0]} cannot be used: it has embeddings for each layer, "
                "and a study gives a model only its first layer's input vectors."
            )
        with torch.device("meta"):
            model = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
        words, units = model.get_input_embeddings().weight.shape
        layers = config.get_text_config().num_hidden_layers
        context = getattr(config.get_text_config(), "max_position_embeddings", None) or None
        return Sizes(units, layers, words, model.num_parameters(), context)


def load_network(snapshot: str, dropout: float = 0.0) -> Any:
    """Load the causal model in float32, with every dropout of its configuration at one rate."""
    with loading(snapshot) as transformers:
        folder = locate(snapshot, weights=True)
        config = transformers.AutoConfig.from_pretrained(folder, **SAFE)
        for key, value in config.to_dict().items():
            if _DROPOUT_KEY.search(key) and type(value) in (int, float):
                setattr(config, key, float(dropout))
            elif value == "gelu_new":  # the same function, in one kernel
                setattr(config, key, "gelu_pytorch_tanh")
        network, report = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            use_kernels=False,  # which are code from the Hub
            output_loading_info=True,
            **SAFE,
        )
    refuse_missing(snapshot, report["missing_keys"], report["unexpected_keys"])
    return network


def refuse_missing(snapshot: str, missing: Collection[str], unused: Collection[str]) -> None:
    """Refuse a checkpoint that lacks some weights. Its unused ones often show why."""
    if missing:
        instead = f" It has {_some(unused)}, which the model does not use." if unused else ""
        raise InputError(
            f"{snapshot.rpartition('@')[0]} cannot be used: its checkpoint lacks {_some(missing)}, "
            f"which would be left random.{instead} Save the whole model with save_pretrained, "
            "outside any wrapper such as torch.compile's or DistributedDataParallel."
        )


def _some(keys: Collection[str]) -> str:
    more = f" and {len(keys) - _KEYS_SHOWN} more" if len(keys) > _KEYS_SHOWN else ""
    return ", ".join(sorted(keys)[:_KEYS_SHOWN]) + more


class HubTokeniser(Tokeniser):
    """This gives a word the tokens that it has within a sentence, after a space."""

    def __init__(self, snapshot: str) -> None:
        with loading(snapshot) as transformers:
            self.inner = transformers.AutoTokenizer.from_pretrained(locate(snapshot), **SAFE)
        self.size, self.end = sizes_of(snapshot).words, self.inner.eos_token_id
        # Without a token of its own, a text starts after the end of another.
        self.start = [self.end if self.inner.bos_token_id is None else self.inner.bos_token_id]
        self._anchor = len(self.plain("a"))

    @cached_property
    def word_starts(self) -> list[int]:
        """List the tokens that begin with a space, and the end of a text."""
        anchor = self.plain("a")
        before = len(self.decode(anchor))
        pairs = [[*anchor, token] for token in range(min(self.size, len(self.inner)))]
        texts = self.inner.batch_decode(pairs, clean_up_tokenization_spaces=False)
        spaced = (token for token, text in enumerate(texts) if text[before:].startswith(" "))
        return sorted({self.end, *spaced})

    def plain(self, text: str) -> list[int]:
        """Tokenise some text whole, as text even where it spells a special token."""
        return self.inner.encode(text, add_special_tokens=False, split_special_tokens=True)

    def encode(self, word: str) -> Sequence[int]:
        # Tokenisers treat a text's first space in different ways, but agree after a word.
        return self.plain(f"a {word}")[self._anchor :]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.inner.decode(tokens, clean_up_tokenization_spaces=False)


load_tokeniser = cache(HubTokeniser)
