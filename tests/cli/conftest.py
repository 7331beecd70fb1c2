import tempfile

import pytest

from tests.support.docker import docker_image, engine  # noqa: F401


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """An empty TMPDIR, for this process and those that it starts."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder
