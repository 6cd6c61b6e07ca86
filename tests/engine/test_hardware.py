"""A study is sized to the cores, memory and cards that it may use."""

import os
import re
import subprocess
from unittest.mock import Mock

import pytest
import torch

from corpora.errors import InputError
from study import hardware
from study.define import estimate
from study.execution.driver import Driver
from study.execution.preflight import measure_runs_per_gpu
from study.hardware import has_usable_gpu, is_worker_fault
from tests.models.building import CPU
from tests.pretend_cuda import pretend_cuda
from tests.studies import ROOT, drafted, request

GB = 2**30


def write_program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize(
    "text",
    [
        "CUDA out of memory. Tried to allocate 2.00 GiB",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED",
        "CUDA error: an illegal memory access was encountered",
    ],
)
def test_a_cards_errors_are_not_blamed_on_a_trials_values(text):
    assert is_worker_fault(RuntimeError(text))
    assert not is_worker_fault(KeyError(text))
    assert not is_worker_fault(RuntimeError("mat1 and mat2 shapes cannot be multiplied"))


def test_a_kernels_assert_is_the_runs_own_error_however_it_is_worded(monkeypatch):
    cause = RuntimeError("CUDA error: device-side assert triggered")
    later = RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`")
    assert not is_worker_fault(cause)
    assert is_worker_fault(later)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", Mock(side_effect=cause))
    assert not is_worker_fault(later)


@pytest.mark.parametrize(
    ("refusal", "warned"),
    [
        ("The NVIDIA driver on your system is too old (found version 12040).", True),
        ("Found no NVIDIA driver on your system.", False),
    ],
)
def test_a_driver_too_old_for_the_wheel_is_told_which_wheel_to_install(
    planted_file, tmp_path, monkeypatch, refusal, warned
):
    warnings = []
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=RuntimeError(refusal)))
    monkeypatch.setattr("study.execution.driver.warn", warnings.append)
    monkeypatch.setattr(estimate, "estimate", Mock(return_value=1))
    Driver(request(planted_file, tmp_path, models="lstm")).dry_run()
    assert any('"torch<2.15"' in text and "cu126" in text for text in warnings) == warned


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
    monkeypatch.setattr(estimate, "estimate", Mock(return_value=1))
    asked = request(planted_file, tmp_path, models="lstm", resources={"gpus_per_run": share})
    del asked.given["budget"]
    with pretend_cuda():
        Driver(asked).dry_run()
    assert f"at the {budget} budget" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("mode", "resources", "workers"),
    [
        ("Default", {}, 8),
        ("Exclusive_Process", {}, 1),
        ("Default", {"gpus_per_run": 0.25}, 4),
        ("Default", {"workers": 3}, 3),
        ("Default", {"cpus_per_run": 8}, 2),
    ],
)
def test_a_study_on_a_gpu_starts_with_an_estimate_for_the_runs_that_share_it(
    planted_file, tmp_path, monkeypatch, capsys, mode, resources, workers
):
    write_program(tmp_path, "nvidia-smi", f"echo {mode}")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(hardware, "cores", lambda: 16)
    monkeypatch.setattr(hardware, "memory", lambda: 64 * GB)
    monkeypatch.setattr(estimate, "time_searches", timed := Mock(return_value={}))
    monkeypatch.setattr(Driver, "_connect", lambda *_: 1 / 0)
    asked = request(planted_file, tmp_path / "study", resources=resources)
    with pretend_cuda(), Driver(asked) as driver, pytest.raises(ZeroDivisionError):
        driver.run()
    assert re.search(rf"Estimated time: .* on {workers} worker", capsys.readouterr().out)
    assert timed.call_args.args[2].per_card == workers


@pytest.mark.slow
def test_runs_that_share_a_device_are_timed_together_in_other_processes(
    planted_file, tmp_path, monkeypatch
):
    warnings = []
    monkeypatch.setattr(estimate, "warn", warnings.append)
    monkeypatch.setattr("study.define.timing.Training", None)  # in this process only
    given = {"models": "dt,lstm", "settings": "modeling", "recipe": {"dt": {"learning_rate": 1e20}}}
    draft, sharing = drafted(planted_file, tmp_path, **given), estimate.Workers(2, 1, CPU, 2)
    searches = draft.definition.network_searches
    diverged, timed = estimate.time_searches(draft, searches, sharing, 9).values()
    assert diverged == 0 < timed
    assert len(warnings) == 1
    assert "Diverged" in warnings[0]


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


def test_the_slurm_script_waits_for_its_head_and_tells_ray_the_jobs_limits(tmp_path):
    script = (ROOT / "docs" / "clusters.md").read_text().split("```bash\n")[1].split("```")[0]
    assert script.startswith("#!/bin/bash\n#SBATCH")
    assert all(f" --{asked}=" in script for asked in ("cpus-per-task", "mem", "time"))
    programs = {
        "scontrol": "echo first; echo second",
        "srun": 'echo "$@"',
        "ray": "test -e asked || { touch asked; exit 1; }",  # the head answers the second time
        "sleep": "echo waits",
        "driftstudy": 'echo "$@"',
    }
    for name, program in programs.items():
        write_program(tmp_path, name, program)
    job = {"JOB_ID": "7", "MEM_PER_NODE": "10240", "CPUS_PER_TASK": "16", "JOB_NUM_NODES": "2"}
    variables = {f"SLURM_{key}": value for key, value in job.items()}
    variables["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    printed = subprocess.check_output(
        ["bash", "-c", script], cwd=tmp_path, env=variables, text=True
    )
    assert printed.count(f"--memory={7 * GB} --object-store-memory={2 * GB}") == 2
    for wanted in ("--head --port=20021", "--address=first:20021", "--address first:20021"):
        assert wanted in printed
    assert printed.index("waits") < printed.index("tune")
