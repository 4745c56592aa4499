import pytest

pytest.register_assert_rewrite("installed")

from installed import PREFIX  # noqa: E402


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test starts in an empty project, as a new user who has the prefix on PATH."""
    home = tmp_path / "home"
    (home / "project").mkdir(parents=True)
    monkeypatch.chdir(home / "project")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{PREFIX}/bin:/usr/bin:/bin")
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    return home / "project"
