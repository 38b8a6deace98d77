import pytest

from tests.agents.working import open_desk
from tests.model_server import KEY, OFFLINE, ModelServer


@pytest.fixture(scope="module")
def desk(engine, demo):
    with open_desk(engine, demo.tasks[0]) as desk:
        yield desk


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def provider_env(tmp_path, monkeypatch):
    """The scripted provider's key is in SCRIPTED, and mini-swe-agent reads nothing of the user's."""
    for name, value in (OFFLINE | {"MSWEA_GLOBAL_CONFIG_DIR": str(tmp_path / "mini"), "SCRIPTED": KEY}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def netrc(tmp_path, monkeypatch):
    """The user has a login that HTTP clients would offer to any host."""
    (tmp_path / "netrc").write_text("default login me password of-another-service\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
