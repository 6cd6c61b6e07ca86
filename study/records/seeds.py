"""Every random seed of a study is derived from the study's own."""

import hashlib


def derive_seed(*parts: object) -> int:
    """Hash plain numbers and strings to a 31-bit seed that is the same on every machine."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4]) >> 1
