"""An encoder gives each use of a word a vector, which depends on the words around it."""

import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from analysis.drift.counts import Floats
from corpora.dataset import Integers
from corpora.errors import InputError
from models.hardware import fast_precision

_DEPTH = 2 / 3  # of the layers are run; the last ones serve the pretraining task more than meaning
_BATCH_TOKENS, _LONGEST = 2_048, 512
_REPORTS = 10


class HubEncoder:
    """This runs a model such as BERT, from the Hugging Face Hub or from a folder."""

    def __init__(self, name: str) -> None:
        try:
            import transformers
        except ImportError:
            raise InputError(
                "--meaning needs the transformers library. "
                'In a clone of driftstudy, run: pip install ".[pretrained]"'
            ) from None

        self.name = name
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()  # it would list the layers that are left out
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            config.num_hidden_layers = max(round(_DEPTH * config.num_hidden_layers), 1)
            self._tokeniser = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            network, report = transformers.AutoModel.from_pretrained(
                name,
                config=config,
                dtype=fast_precision(self._device),
                trust_remote_code=False,
                output_loading_info=True,
            )
        except Exception as error:  # a missing, damaged or unusual model may raise anything
            why = str(error).strip().partition("\n")[0][:200]
            raise InputError(f"The encoder {name} cannot be loaded: {why}") from None
        finally:
            transformers.logging.set_verbosity(verbosity)
        if (
            config.is_encoder_decoder
            or not self._tokeniser.is_fast
            or not self._tokeniser.pad_token
        ):
            raise InputError(f"{name} is no text encoder. Give --encoder a model such as BERT.")
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(f"The encoder {name} lacks {missing[0]}, which would be left random.")
        self._network = network.to(self._device).eval()
        self._longest = min(_LONGEST, getattr(config, "max_position_embeddings", _LONGEST) - 2)

    @torch.inference_mode()
    def __call__(self, passages: Sequence[str], spans: Integers) -> Floats:
        """Average the vectors of the tokens in each span [spans, (passage, start, end)]."""
        vectors = np.zeros((len(spans), self._network.config.hidden_size), dtype=np.float16)
        by_passage = np.argsort(spans[:, 0], kind="stable")
        edges = np.searchsorted(spans[by_passage, 0], np.arange(len(passages) + 1))
        batches, began = self._batches(passages), time.monotonic()
        for done, batch in enumerate(batches, 1):
            inputs = self._tokenised(
                [passages[p] for p in batch], padding=True, return_tensors="pt"
            )
            offsets = inputs.pop("offset_mapping")  # [passages, tokens, (start, end)]
            states = self._network(**inputs.to(self._device)).last_hidden_state.float().cpu()
            uses = np.concatenate([by_passage[edges[p] : edges[p + 1]] for p in batch])
            rows = torch.from_numpy(np.repeat(np.arange(len(batch)), np.diff(edges)[batch]))
            starts, ends = torch.from_numpy(spans[uses, 1:]).T[..., None]
            use, token = torch.where((offsets[rows, :, 0] < ends) & (offsets[rows, :, 1] > starts))
            sums = torch.zeros(len(uses), states.shape[-1]).index_add_(
                0, use, states[rows[use], token]
            )
            vectors[uses] = (sums / use.bincount(minlength=len(uses)).clamp(min=1)[:, None]).numpy()
            _report(done, len(batches), time.monotonic() - began)
        return vectors

    def _tokenised(self, passages: Sequence[str], **options: object) -> Any:
        return self._tokeniser(
            list(passages),
            truncation=True,
            max_length=self._longest,
            return_offsets_mapping=True,
            split_special_tokens=True,
            **options,
        )

    def _batches(self, passages: Sequence[str]) -> list[Integers]:
        """Put passages of one length together, so that none is padded."""
        lengths = np.array(
            [
                len(tokens)
                for start in range(0, len(passages), _BATCH_TOKENS)
                for tokens in self._tokenised(passages[start : start + _BATCH_TOKENS])["input_ids"]
            ]
        )
        batches: list[Integers] = []
        for length in np.unique(lengths).tolist():
            rows, size = np.flatnonzero(lengths == length), max(_BATCH_TOKENS // length, 1)
            batches += np.split(rows, range(size, len(rows), size))
        return batches


def _report(done: int, total: int, seconds: float) -> None:
    if done * _REPORTS // total > (done - 1) * _REPORTS // total:
        left = f", about {seconds * (total - done) / done:.0f} s left" if done < total else ""
        print(f"Encoding the uses of words: {done / total:.0%}{left}", file=sys.stderr, flush=True)
