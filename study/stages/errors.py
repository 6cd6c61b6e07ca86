"""This module tells a failure of the worker's machine from a failure of the run itself."""

import re

# CUDA's libraries report a lack of memory in several ways, and only as text.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|can't allocate memory|cannot allocate memory|bad_alloc"
    r"|_STATUS_\w*(ALLOC_FAILED|ALLOCATION_FAILED|NOT_INITIALIZED)",
    re.IGNORECASE,
)
_CUDA_ERROR = re.compile(r"CUDA (driver )?error|cuDNN error|(CUBLAS|CUDNN|CUSPARSE)_STATUS_")


def is_worker_fault(error: BaseException) -> bool:
    """Say whether the worker ran out of memory or its GPU failed, which says little of the run."""
    text = str(error) if isinstance(error, RuntimeError | OSError) else ""
    return isinstance(error, MemoryError) or any(
        pattern.search(text) for pattern in (_OUT_OF_MEMORY, _CUDA_ERROR)
    )
