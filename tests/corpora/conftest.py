import pytest

from tests.corpora.mirror import mirror_environment, serve


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """Any download goes to a loopback port that has just closed, and to an empty cache."""
    with serve(tmp_path) as address:
        pass
    for name, value in mirror_environment(address, tmp_path / "cache").items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("DRIFTSTUDY_TRUST_MIRROR")
    return address
