"""This module checks, before a study begins, that a pretrained model would be scored correctly."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import torch

from corpora.dataset import Dataset
from corpora.errors import InputError
from corpora.splits.staleness import all_text
from models.batching.batches import Batch
from models.own_tokens.translation import Translation
from models.pretrained.loading import load_network, load_tokeniser, sizes_of
from models.pretrained.model import add_lora
from models.pretrained.network import PretrainedBackbone, PretrainedHead

_SAMPLE = "a model's 2,019 naïve 猫 , ⁂"
_TOLERANCE = 2e-3  # nats


@cache
@torch.no_grad()
def check_snapshot(snapshot: str, with_lora: bool = False) -> None:
    """Refuse a model that loses text, sees later tokens, has an output layer unlike ours, or cannot
    take the adapters that it is to get."""
    name, tokeniser = snapshot.rpartition("@")[0], load_tokeniser(snapshot)
    first, *others = _SAMPLE.split()
    tokens = tokeniser.plain(first) + [token for w in others for token in tokeniser.encode(w)]
    if tokeniser.end is None or tokeniser.decode(tokens).strip() != _SAMPLE:
        raise InputError(
            f"The tokeniser of {name} cannot spell every word or end a text, so its perplexity "
            "could not be compared with the other models'."
        )
    network, ids = load_network(snapshot), torch.tensor([[*tokeniser.start, *tokens]])
    expected = network(ids).logits[0, :-1].log_softmax(1)
    batch = Batch.from_rows(ids[:, :-1].numpy(), ids[:, 0].numpy() * 0, ids.device)
    backbone, head = PretrainedBackbone(network, 0, False).eval(), PretrainedHead(network, False)
    hidden, _ = backbone(network.get_input_embeddings().weight[batch.words], batch)
    fits = hidden.shape[1] == head.weight.shape[1] and len(head.weight) == tokeniser.size
    if not fits or not torch.allclose(head(hidden, head.weight), expected, atol=_TOLERANCE):
        raise InputError(
            f"{name} cannot be used: it is not causal, or its output layer is not a linear one."
        )
    if with_lora:
        try:
            add_lora(backbone.body, rank=1)
        except ValueError as error:
            raise InputError(
                f'{name} cannot take LoRA adapters, so set adaptation to "full" or "none": {error}'
            ) from None


def check_lengths(snapshot: str, data: Dataset, prefixes: Iterable[str]) -> None:
    """Refuse a dataset with any text, in any split, that is longer than the model can read."""
    if (context := sizes_of(snapshot).context) is None:
        return
    translation, text = Translation(data, load_tokeniser(snapshot)), all_text(data)
    opening = max(len(translation.opening(prefix)) for prefix in prefixes)
    # A text's last token is only predicted, and takes no place in the context.
    longest = opening + int(translation.documents(text).lengths.max()) - 1
    if longest <= context:
        return
    # Count the words that fit from each word on, over all the text laid end to end.
    ends = np.cumsum([0, *(len(own) for _, own in translation.words(text.tokens.tolist()))])
    reach = np.searchsorted(ends, ends + context - opening, side="right") - 1
    fitting = (reach - np.arange(len(ends)))[reach < len(ends) - 1]
    words = int(fitting.min(initial=len(ends))) - 1  # one of them may be a text's end
    advice = (
        f"Set max_length = {words} under [corpus] of a new study, which splits longer texts"
        if words >= 2
        else "Remove the corpus's longest words, or choose a model with a longer context"
    )
    raise InputError(
        f"The longest text has {longest:,} of the tokens of {snapshot.rpartition('@')[0]}, "
        f"which can read {context:,}. {advice}."
    )
