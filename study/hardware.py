"""These functions say what this machine, or its container, can take on, and when it has failed."""

import math
import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import torch

from corpora.errors import InputError

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The wheels that pip takes by default need driver 580 and a card of 2018 or later.
_OLDER_WHEEL = (
    'Install the CUDA 12.6 wheel: pip install --force-reinstall "torch<2.15" '
    "--index-url https://download.pytorch.org/whl/cu126"
)
# CUDA's libraries report a lack of memory in several ways, and only as text.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|can't allocate memory|cannot allocate memory|bad_alloc"
    r"|_STATUS_\w*(ALLOC_FAILED|ALLOCATION_FAILED|NOT_INITIALIZED)",
    re.IGNORECASE,
)
_CUDA_ERROR = re.compile(r"CUDA (driver )?error|cuDNN error|(CUBLAS|CUDNN|CUSPARSE)_STATUS_")


def _limits(*names: str) -> Iterator[list[int]]:
    """Read the numbers in these files, for each control group above this process that sets them."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                texts = [(CGROUPS / controllers / folder / name).read_text() for name in names]
                yield [int(word) for word in " ".join(texts).split()]


def cores() -> int:
    """Count the cores that this process may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("cpu.max"), *_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([usable or 1, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def memory() -> int:
    """Give the bytes of memory that this process and its children may use."""
    limits = [*_limits("memory.max"), *_limits("memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for [limit] in limits)])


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
            f"capability {major}.{minor}). {_OLDER_WHEEL}"
        )
    return True


def driver_problem() -> str | None:
    """Say what to do if torch sees no GPU only because the NVIDIA driver is too old for it."""
    try:
        if torch.version.cuda:
            torch.cuda.init()
    except RuntimeError as error:
        if "too old" in str(error):
            return f"the NVIDIA driver is too old for CUDA {torch.version.cuda}. {_OLDER_WHEEL}"
    return None


def cards_are_exclusive() -> bool:
    """Say whether a card admits one process at a time, as on many clusters. Torch cannot tell."""
    query = ["nvidia-smi", "--query-gpu=compute_mode", "--format=csv,noheader"]
    try:
        return b"Exclusive" in subprocess.run(query, capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False


def card_memory() -> float:
    """Give the bytes of this machine's first GPU, or infinity if it has none."""
    return torch.cuda.get_device_properties(0).total_memory if has_usable_gpu() else math.inf


@cache
def device_name(device: torch.device) -> str:
    """Name the processor or the card."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name.strip()} ({torch.backends.cpu.get_cpu_capability()})"


def is_worker_fault(error: BaseException) -> bool:
    """Say whether the worker ran out of memory or its GPU failed, which says little of the run."""
    text = str(error) if isinstance(error, RuntimeError | OSError) else ""
    if _CUDA_ERROR.search(text):
        # A kernel's assert is the run's own mistake, such as an index out of range. It surfaces in
        # some later call, which may word it as any error of its own.
        return "device-side assert" not in text + _lasting_cuda_error()
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(text))


def _lasting_cuda_error() -> str:
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as error:
        return str(error)
    return ""
