import platform
import resource

import pytest
import torch

from models.hardware import keep_freed_memory


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_the_next_step_gets_no_new_pages():
    def new_pages():
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        step = [torch.ones(2**20) for _ in range(20)]  # 20,480 pages
        del step
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    keep_freed_memory()
    assert min(new_pages() for _ in range(4)) < 500
