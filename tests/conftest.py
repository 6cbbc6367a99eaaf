import pytest
from hypothesis import settings

from tests.support.cli import Harness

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
