import os
import signal

import pytest
from hypothesis import settings

from tests.support.cli import REPOSITORY, Harness
from tests.support.cluster import running_cluster

pytest.register_assert_rewrite("tests.support.links")

LONGEST = ("test_known_losses.py", "test_serving.py", "test_suite.py", "test_statuses.py")

# `make tools` puts the cluster's programs, helm and actionlint there.
os.environ["PATH"] = os.pathsep.join([str(REPOSITORY / ".tools/bin"), os.environ["PATH"]])

# A shell starts its background jobs with Ctrl-C ignored, and the harness under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture
def harness(tmp_path):
    runner = Harness(tmp_path)
    yield runner
    leftovers = runner.leftovers(patience_s=10)
    for process in runner.processes():
        process.kill()
    assert leftovers == []


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """It ends with its module, so that it is not busy beside tests that look at a clock."""
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


def pytest_collection_modifyitems(items):
    """The longest go first, so that no lane is left alone with one at the end."""
    items.sort(key=lambda item: not (item.path.parent.name == "end_to_end" and item.path.name in LONGEST))


def pytest_configure():
    """Tests that run side by side get cores of their own, so that each sees an idle machine."""
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        cores, count = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
        os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) :: count] or cores)
