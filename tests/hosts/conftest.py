import pytest

from tests.support.ssh import open_lab


@pytest.fixture(scope="package")
def running_lab(tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(running_lab, harness, monkeypatch):
    """The test and its commands run on the laptop, with the test's folder as their home."""
    running_lab.reset(harness.folder, {name: harness.env[name] for name in ("HARNESS_TEST_MARK", "TMPDIR")})
    monkeypatch.setenv("HOME", str(harness.folder))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.chdir(harness.folder)
    harness.env.pop("SSH_AUTH_SOCK", None)
    harness.env["HOME"] = str(harness.folder)
    with running_lab.entered("laptop"):
        yield running_lab
