"""These modules put a Hugging Face model into a study: a causal language model, or an encoder.

They import `transformers` and `peft` only when such a model is used.
"""
