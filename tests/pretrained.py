"""Tiny Hugging Face models with random weights, and a real one for where it can be had."""

import pytest
import torch

from corpora.errors import InputError
from models.pretrained.source import find_snapshot, locate
from models.pretrained.spec import Pretrained
from tests.planted import VOCABULARY

END_OF_TEXT = "<|endoftext|>"
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
NARROW = {"intermediate_size": 32, "num_key_value_heads": 2}
# Between them these tie and untie their tables, scale and cap, and attend or do not.
ARCHITECTURES = {
    "gpt2": {"n_positions": 128},
    "llama": NARROW,
    "gemma2": {**NARROW, "head_dim": 8, "final_logit_softcapping": 1.0, "sliding_window": 4},
    "granite": {**NARROW, "logits_scaling": 3.0, "embedding_multiplier": 2.0},
    "phi": NARROW,
    "bloom": {},
    "mamba": {"state_size": 4},
    "bert": {"intermediate_size": 32, "is_decoder": True},  # has more in its head than we allow
}


def write_tiny_model(folder, architecture="gpt2", seed=0):
    import tokenizers
    import transformers

    bytes_ = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner = tokenizers.Tokenizer(tokenizers.models.BPE())
    inner.pre_tokenizer, inner.decoder = bytes_, tokenizers.decoders.ByteLevel()
    settings = {"initial_alphabet": bytes_.alphabet(), "special_tokens": [END_OF_TEXT]}
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=270, show_progress=False, **settings)
    inner.train_from_iterator(["a word and the words of a word"], trainer)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token=END_OF_TEXT
    ).save_pretrained(folder)
    sizes = {**SIZES, **ARCHITECTURES[architecture], "vocab_size": inner.get_vocab_size()}
    special = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
    config = transformers.AutoConfig.for_model(
        architecture, **sizes, **special, initializer_range=0.2
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def write_tiny_encoder(folder, architecture="bert"):
    """It knows the planted words, reads 32 tokens, and has a pretraining head but no pooler."""
    import tokenizers
    import transformers

    special = {"cls_token": "[CLS]", "pad_token": "[PAD]", "unk_token": "[UNK]"}
    words = {word: n for n, word in enumerate([*special.values(), *VOCABULARY])}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "[UNK]"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    inner.post_processor = tokenizers.processors.TemplateProcessing(
        "[CLS] $A", special_tokens=[("[CLS]", 0)]
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **special).save_pretrained(folder)
    sizes = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "max_position_embeddings": 34, "vocab_size": len(words)}
    config = transformers.AutoConfig.for_model(architecture, **sizes, pad_token_id=1)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    return str(folder)


def real_model():
    name = "distilbert/distilgpt2"
    try:
        locate(find_snapshot(name, "main"), weights=True)
    except InputError as error:
        pytest.skip(str(error))
    return name


class Hurried(Pretrained):
    """A random network has everything to learn, which the usual rates are too low for."""

    def recipe(self, scale, data):
        return {**super().recipe(scale, data), "learning_rate": 0.02}
