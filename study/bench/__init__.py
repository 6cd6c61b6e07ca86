"""This benchmark compares our training speed with a plain PyTorch loop."""
