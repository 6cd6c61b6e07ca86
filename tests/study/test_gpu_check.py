"""`make gpu-check` leaves one file, whatever goes wrong."""

import subprocess
import sys
import tarfile
import zipfile

import pytest

from study.bench import gpu
from study.bench.gpu import Part
from tests.studies import ROOT


def contents(file):
    with tarfile.open(file) as archive:
        files = [member for member in archive if member.isfile()]
        return {
            one.name.removeprefix("gpu-check/"): archive.extractfile(one).read() for one in files
        }


@pytest.fixture
def check(tmp_path, monkeypatch):
    """This runs the command with other parts, and gives its status and what its file holds."""

    def run(parts):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(gpu, "parts", lambda results, on_cpu: parts(results))
        monkeypatch.setattr(sys, "argv", ["gpu"])
        with pytest.raises(SystemExit) as ended:
            gpu.main()
        return ended.value.code, contents("gpu-check.tar.gz")

    return run


def test_the_other_parts_run_after_one_fails_or_hangs(check):
    status, files = check(
        lambda results: [
            Part("tests", ["-c", "raise ValueError('broken')"], 60),
            Part("steps", ["-c", "import time; time.sleep(60)"], 0.1),
            Part("study", ["-c", f"open({str(results / 'weights.pt')!r}, 'w'); print('done')"], 60),
        ]
    )
    assert status == 1
    assert set(files) == {"summary.txt", "tests.log", "steps.log", "study.log"}
    outcomes = [line.split(" after ")[0] for line in files["summary.txt"].decode().splitlines()]
    assert outcomes == ["tests   failed", "steps   ran out of time", "study   passed"]
    assert b"ValueError: broken" in files["tests.log"]


@pytest.mark.slow
def test_a_carried_wheel_is_used_without_being_installed(check, tmp_path):
    (tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(tmp_path / "wheels" / "carried-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("carried.py", "print('here')")
        wheel.writestr(
            "carried-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: carried\nVersion: 1"
        )
        wheel.writestr("carried-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("carried-1.dist-info/RECORD", "")
    status, files = check(lambda _: [Part("study", ["-c", "import carried"], 60)])
    assert (status, files["study.log"].strip()) == (0, b"here")
    assert subprocess.run([sys.executable, "-c", "import carried"], capture_output=True).returncode


@pytest.mark.slow
def test_it_starts_on_a_bare_python_and_stops_without_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    flags = ["--out", tmp_path / "sent.tar.gz", "--wheels", tmp_path]
    line = [sys.executable, "-S", "-m", "study.bench.gpu", *flags]  # -S hides every library
    ended = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (1, "")
    assert "torch finds no GPU" in ended.stdout
    assert set(contents(tmp_path / "sent.tar.gz")) == {"summary.txt", "machine.log", "study.toml"}
