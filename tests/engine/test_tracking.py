"""A wrong callback is refused. test_watching.py has those that work, and one that raises."""

import pytest

from tests.studies import run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("callback", "message"),
    [("nowhere:Logger", "cannot make nowhere:Logger"), ("pathlib:Path", "not a subclass")],
)
def test_a_wrong_callback_is_refused_before_anything_is_written(
    planted_file, tmp_path, callback, message
):
    (tmp_path / "study.toml").write_text(f'[tracking]\ncallbacks = ["{callback}"]')
    flags = ["--corpus", planted_file, "--budget", "smoke", "--config", "study.toml"]
    assert message in run("study.tune", *flags, cwd=tmp_path, status=2)
    assert not (tmp_path / "studies").exists()
