"""Runs the cluster's programs where they cannot change the machine, until its input ends.

They get namespaces of their own, in which root is an ordinary user of the machine. So the kernel itself keeps kubelet
from the machine's network, sysctls, cgroups and mounts, and ends every process with this one.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ROOT_ID = 1_900_000_000
ID_COUNT = 65536
API_ADDRESS = "10.99.0.1"
API_SERVICE_ADDRESS = "10.96.0.1"


def main():
    listener = socket.socket(fileno=int(sys.argv[1]))
    order = json.loads(sys.stdin.readline())
    folder = Path(order["folder"])
    expose([folder, *map(Path, order["shared"])])
    become_namespace_root()
    if pid := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    run("mount", "-t", "proc", "proc", "/proc")
    run("ip", "link", "set", "lo", "up")
    # With the service's address here, pods reach the API server without kube-proxy.
    for address in (API_ADDRESS, API_SERVICE_ADDRESS):
        run("ip", "address", "add", address, "dev", "lo")
    for name, command in order["commands"].items():
        with (folder / f"{name}.log").open("w") as log:
            subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    asyncio.run(forward(listener))


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def expose(paths):
    """Makes the paths reachable for any user, in a private view, by covering the closed folders above them."""
    os.unshare(os.CLONE_NEWNS)
    run("mount", "--make-rprivate", "/")
    paths += [entry for path in paths if is_closed(path) for entry in path.iterdir() if entry.is_dir()]
    handles = {path: os.open(path, os.O_PATH) for path in sorted(paths)}
    # The nodes make their folders in these.
    for folder in ("/run", "/var/lib"):
        run("mount", "-t", "tmpfs", "tmpfs", folder)
    for path, handle in handles.items():
        if closed := [parent for parent in path.parents if parent.exists() and is_closed(parent)]:
            run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", closed[-1])
        if not path.exists():
            path.mkdir(parents=True)
            run("mount", "--no-canonicalize", "--rbind", f"/proc/{os.getpid()}/fd/{handle}", path)


def is_closed(folder):
    status = folder.stat()
    return status.st_uid != ROOT_ID and not status.st_mode & 0o001


def become_namespace_root():
    # Only a process that stays outside may map a range of users.
    entered, announce = os.pipe()
    if not (mapper := os.fork()):
        os.close(announce)
        os.read(entered, 1)
        for kind in ("uid", "gid"):
            Path(f"/proc/{os.getppid()}/{kind}_map").write_text(f"0 {ROOT_ID} {ID_COUNT}")
        os._exit(0)
    os.unshare(
        os.CLONE_NEWUSER | os.CLONE_NEWNS | os.CLONE_NEWNET | os.CLONE_NEWUTS | os.CLONE_NEWIPC | os.CLONE_NEWPID
    )
    os.close(announce)
    os.waitpid(mapper, 0)
    os.setgroups([])
    os.setgid(0)
    os.setuid(0)


async def forward(listener):
    """Joins a port on the machine's loopback to the API server."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
        writer.close()

    async def join(reader, writer):
        try:
            api_reader, api_writer = await asyncio.open_connection(API_ADDRESS, 443)
        except OSError:
            writer.close()
        else:
            await asyncio.gather(copy(reader, api_writer), copy(api_reader, writer))

    await asyncio.start_server(join, sock=listener)
    ended = asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, ended.set)
    await ended.wait()
    os._exit(0)


if __name__ == "__main__":
    main()
