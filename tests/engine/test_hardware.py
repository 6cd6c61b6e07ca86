"""A study is sized to the cores, memory and cards that it may use."""

import subprocess
from unittest.mock import Mock

import pytest
import torch

from corpora.errors import InputError
from study import hardware
from study.execution.driver import Driver
from study.execution.preflight import measure_runs_per_gpu
from study.hardware import has_usable_gpu, is_worker_fault
from tests.pretend_cuda import pretend_cuda
from tests.studies import ROOT, drafted, request

GB = 2**30


@pytest.mark.parametrize(
    "text",
    [
        "CUDA out of memory. Tried to allocate 2.00 GiB",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED",
        "CUDA error: device-side assert triggered",
    ],
)
def test_a_cards_errors_are_not_blamed_on_a_trials_values(text):
    assert is_worker_fault(RuntimeError(text))
    assert not is_worker_fault(KeyError(text))
    assert not is_worker_fault(RuntimeError("mat1 and mat2 shapes cannot be multiplied"))


def test_a_card_too_old_for_the_wheel_is_told_which_wheel_to_install():
    with pretend_cuda(capability=(7, 0)):
        assert has_usable_gpu()
        torch.cuda.get_arch_list.return_value = ["sm_75", "sm_90a", "compute_120"]
        with pytest.raises(InputError, match=r"capability 7\.0.*pip install.*cu126"):
            has_usable_gpu()


@pytest.mark.parametrize(("peak", "runs"), [(GB // 4, 8), (2 * GB, 4), (15 * GB, 1)])
def test_a_card_is_shared_by_what_fits_even_if_a_recipe_diverges(
    planted_file, tmp_path, monkeypatch, peak, runs
):
    monkeypatch.setattr("study.execution.preflight._PROBE_STEPS", 3)
    given = {"models": "lstm,dt", "settings": "modeling", "recipe": {"dt": {"learning_rate": 1e20}}}
    draft = drafted(planted_file, tmp_path, **given)
    datasets = {name: data.to_plain() for name, data in draft.datasets.items()}
    with pretend_cuda(total_memory=16 * GB, peak_memory=peak):
        assert measure_runs_per_gpu(draft.definition, datasets) == runs


@pytest.mark.parametrize(("share", "budget"), [(None, "paper"), (0, "quick")])
def test_the_default_budget_follows_the_devices_that_runs_get(
    planted_file, tmp_path, monkeypatch, capsys, share, budget
):
    monkeypatch.setattr("study.hardware.has_usable_gpu", lambda: True)
    monkeypatch.setattr("study.define.estimate.estimate", Mock(return_value=(1, 1)))
    asked = request(planted_file, tmp_path, models="lstm", resources={"gpus_per_run": share})
    del asked.given["budget"]
    Driver(asked).dry_run()
    assert f"at the {budget} budget" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {"job/memory.max": GB, "job/step/memory.max": "max", "job/cpu.max": "50000 100000"},
        ),
        (
            "4:memory:/job\n3:cpu:/job",
            {
                "memory/job/memory.limit_in_bytes": GB,
                "cpu/job/cpu.cfs_quota_us": 50000,
                "cpu/job/cpu.cfs_period_us": 100000,
            },
        ),
    ],
)
def test_a_containers_limits_are_respected(planted_file, tmp_path, monkeypatch, membership, files):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(hardware, "CGROUPS", tmp_path)
    monkeypatch.setattr(hardware, "MEMBERSHIP", tmp_path / "membership")
    assert (hardware.memory(), hardware.cores()) == (GB, 1)
    large = request(planted_file, tmp_path / "s", models="lstm", network={"units": 4000})
    with pytest.raises(InputError, match="the limit is 1 GB"):
        Driver(large).dry_run()


def test_the_slurm_script_is_whole():
    page = (ROOT / "docs" / "clusters.md").read_text()
    script = page.split("```bash\n")[1].split("```")[0]
    assert script.startswith("#!/bin/bash\n#SBATCH")
    assert all(f" --{asked}=" in script for asked in ("cpus-per-task", "mem", "time"))
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
