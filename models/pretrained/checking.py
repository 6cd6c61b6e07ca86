"""This module checks, before a study begins, that a pretrained model would be scored correctly."""

from functools import cache

import torch

from corpora.errors import InputError
from models.batching.batches import Batch
from models.pretrained.loading import load_network, load_tokeniser
from models.pretrained.network import PretrainedBackbone, PretrainedHead

_SAMPLE = "a model's 2,019 naïve 猫 , ⁂"
_TOLERANCE = 2e-3  # nats


@cache
@torch.no_grad()
def check_snapshot(snapshot: str) -> None:
    """Refuse a model that loses text, sees later tokens, or has an output layer unlike ours."""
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
