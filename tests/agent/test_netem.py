import sys
from pathlib import Path

from tests.support.guest import run_in_guest


def test_netem_on_a_real_kernel(tmp_path):
    checks = Path(__file__).with_name("netem_in_guest.py")
    command = [sys.executable, "-m", "pytest", checks, "-p", "no:cacheprovider", "--basetemp", tmp_path / "guest"]
    code, output = run_in_guest([*command, "--durations=0", "--tb=short"], tmp_path)
    print(output)
    assert code == 0
    assert "skipped" not in output
