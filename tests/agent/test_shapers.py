import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.plan.model import Link
from tests.support import links
from tests.support.cli import ONE_ROUND, REPOSITORY, causes, workload
from tests.support.needs import need_shaper
from tests.support.ordinary_user import as_nobody


@pytest.fixture(params=["tun", "relay"])
def shaper(request):
    need_shaper(request.param)
    return request.param


@pytest.mark.parametrize("check", [links.check_delay, links.check_jitter, links.check_rate])
def test_the_link_does_what_it_is_told(shaper, check):
    check(shaper)


def test_tun_loses_packets():
    need_shaper("tun")
    links.check_packet_loss("tun")


def test_a_private_server_cannot_be_seen_from_the_host():
    need_shaper("tun")
    with links.open_link("tun", Link()) as link:
        assert Path(link.route.server_namespaces[-1]).readlink() != Path("/proc/self/ns/net").readlink()
        assert not re.search(rf":{link.route.bind_port:04X} \S+ 0A", Path("/proc/net/tcp").read_text())


def test_an_ordinary_user_gets_the_same_link_and_a_whole_comparison(shaper, harness):
    if os.geteuid() == 0:
        harness.prefix = as_nobody(harness.folder)
        harness.scratch.chmod(0o777)
    script = f"import os; assert os.geteuid(); from tests.support.links import *; check_delay({shaper!r})"
    env = harness.env | {"PYTHONPATH": str(REPOSITORY)}
    result = subprocess.run([*harness.prefix, sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    flags = ("--scenarios", "local,cross-az", "--models", workload("steady"), "--device", "cpu", *ONE_ROUND)
    summary = harness.summary("compare", "--shaper", shaper, *flags)
    assert causes(summary) == {}
    assert summary["columns"][2]["shaper"] == shaper


def test_without_privilege_the_next_shaper_is_used_and_the_cause_is_named(harness):
    need_shaper("tun")
    # As in a container: no capabilities, and no further user namespaces.
    script = 'echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --bounding-set -all --inh-caps -all "$@"'
    harness.prefix = ["unshare", "--user", "--map-root-user", "sh", "-c", script, "sh"]
    assert "shaper netem: no privilege" in harness("doctor", "--device", "cpu").stdout
    flags = ("--scenarios", "cross-az", "--models", workload("steady"), "--device", "cpu", *ONE_ROUND)
    assert harness.summary("compare", *flags)["columns"][1]["shaper"] == "relay"
