"""Which of a server's processes hold the GPU, and what they have mapped."""

import ipaddress
import re
from contextlib import suppress

import psutil

from harness.errors import HarnessError
from harness.worker.libraries import mapped_files

# A CUDA context maps these. A process that only counts the cards does not.
_CONTEXT_FILE = re.compile(r"/dev/(nvidia-uvm|dxg)")
_DRIVER = re.compile(r"/libcuda\.so[.0-9]*$")


class ServerProcesses:
    """They descend from this process. It is made once they are ready, before any request."""

    def __init__(self) -> None:
        self._before = _work_done()

    def mapped_by_holders(self) -> tuple[list[set[str]], bool]:
        """Also whether they hold a GPU. If none does: those with a CUDA driver, or else all that have run since."""
        mapped: dict[psutil.Process, set[str]] = {}
        now = _work_done()
        for process in now:
            with suppress(OSError):
                mapped[process] = mapped_files(process.pid)
        active = [files for process, files in mapped.items() if files and now[process] != self._before.get(process)]
        holders = [files for files in mapped.values() if any(map(_CONTEXT_FILE.fullmatch, files))]
        return holders or [files for files in active if any(map(_DRIVER.search, files))] or active, bool(holders)


def require_loopback(port: int) -> None:
    listeners = (each.laddr for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
    for host, _ in (each for each in listeners if each and each[1] == port):
        if not ipaddress.ip_address(host).is_loopback:
            raise HarnessError(
                f"the LLM server listens on {host}, where other machines could use it; tell it to listen on 127.0.0.1"
            )


def _work_done() -> dict[psutil.Process, object]:
    done: dict[psutil.Process, object] = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            done[process] = process.cpu_times()[:2], process.num_ctx_switches()
    return done
