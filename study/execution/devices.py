"""These functions find out which device a process has, and whether torch can use it."""

import math
import platform
from functools import cache

import torch

from corpora.errors import InputError

_OLD_CARDS_WHEEL = "https://download.pytorch.org/whl/cu126"


def has_usable_gpu() -> bool:
    """Say whether torch sees a GPU. One that this build has no kernels for is an error."""
    if not torch.cuda.is_available():
        return False
    major, minor = torch.cuda.get_device_capability()
    built = [
        int(digits)
        for name in torch.cuda.get_arch_list()
        if name.startswith("sm_")
        if (digits := name[3:].rstrip("af"))
    ]
    if built and 10 * major + minor < min(built):
        raise InputError(
            f"this build of torch has no kernels for the {torch.cuda.get_device_name()} (compute "
            f"capability {major}.{minor}). Install the CUDA 12.6 wheel: pip install "
            f"--force-reinstall torch --index-url {_OLD_CARDS_WHEEL}"
        )
    return True


def card_memory() -> float:
    """Give the bytes of this machine's first GPU, or infinity if it has none."""
    return torch.cuda.get_device_properties(0).total_memory if has_usable_gpu() else math.inf


@cache
def hardware(device: torch.device) -> str:
    """Name the processor or the card."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name.strip()} ({torch.backends.cpu.get_cpu_capability()})"
