"""This module handles what differs between devices: precision, memory and random state."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

# These are the options of glibc's `mallopt`.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def keep_freed_memory() -> None:
    """Have this process keep the memory of a step's tensors for the next step.

    By default glibc hands it back to the system, and getting its pages again can take a fifth of
    a step's time. Tensors of over 32 MB are still handed back.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in {_TRIM_THRESHOLD: 256, _TOP_PAD: 64, _MMAP_THRESHOLD: 32}.items():
            ctypes.CDLL(None).mallopt(option, megabytes * 2**20)


def fast_precision(device: torch.device) -> torch.dtype:
    """Choose bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and any(map(features.get, ("avx512_bf16", "amx_bf16")))
    return torch.bfloat16 if native else torch.float32


def kernel_rows(rows: int, precision: torch.dtype) -> int:
    """Round up the rows of a CPU's multiply. In bfloat16 each new shape compiles a kernel, which
    takes milliseconds and stays in memory."""
    return rows + -rows % 16 if precision == torch.bfloat16 else rows


def attention_kernels(device: torch.device) -> AbstractContextManager[None]:
    """Keep a GPU's attention off cuDNN, which spends long on a plan for each new shape."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(others) if device.type == "cuda" else nullcontext()


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued on it."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


@contextmanager
def seeded(device: torch.device, *key: int) -> Iterator[None]:
    """Make torch's random draws a function of `key`, and restore the caller's state afterwards.

    Denormal numbers are flushed meanwhile: weight decay breeds them, and they stall many CPUs.
    """
    generators = [torch.default_generator]
    if device.type == "cuda":
        current = torch.cuda.current_device()  # also creates the generators
        index = current if device.index is None else device.index
        generators.append(torch.cuda.default_generators[index])
    states = [generator.get_state() for generator in generators]
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    for generator in generators:
        generator.manual_seed(seed)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
