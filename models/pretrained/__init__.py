"""These modules put a Hugging Face causal language model into a study.

They import `transformers` and `peft` only when such a model is used.
"""
