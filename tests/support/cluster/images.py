"""The two images that the test nodes hold. Neither has Python in it: every container mounts this machine's."""

import hashlib
import io
import json
import platform
import re
import subprocess
import sys
import tarfile
from collections import defaultdict
from pathlib import Path

from tests.support.cli import PYTHON_FOLDERS, REPOSITORY

IMAGE = "localhost/harness:test"
PAUSE_IMAGE = "localhost/pause:test"
MOUNTED = sorted({Path("/usr"), *PYTHON_FOLDERS, REPOSITORY})


def write_images(folder):
    pause = folder / "pause"
    source = "#include <unistd.h>\nint main(void) { for (;;) pause(); }"
    subprocess.run(["gcc", "-static", "-xc", "-", "-o", pause], input=source, text=True, check=True)
    _write(folder / "pause.tar", PAUSE_IMAGE, {"pause": pause.read_bytes()}, {"Entrypoint": ["/pause"]})
    files = {name: Path("usr", name) for name in ("bin", "sbin", "lib", "lib64")}
    files |= {"tmp": 0o1777, "results": 0o777, "etc": 0o755, "etc/passwd": b"harness:x:1000:1000::/tmp:/bin/sh\n"}
    _write(folder / "harness.tar", IMAGE, files, _settings_of_the_dockerfile())


def _settings_of_the_dockerfile():
    """Containers start as those of the real image would, but find the harness in this checkout."""
    stage = dockerfile_stages()[-1]
    env = dict(word.split("=", 1) for line in stage["ENV"] for word in line.split())
    env |= {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/usr/sbin", "PYTHONPATH": REPOSITORY}
    return {
        "Entrypoint": json.loads(stage["ENTRYPOINT"][-1]),
        "User": stage["USER"][-1],
        "WorkingDir": stage["WORKDIR"][-1],
        "StopSignal": stage["STOPSIGNAL"][-1],
        "Env": [f"{name}={value}" for name, value in env.items()],
    }


def dockerfile_stages():
    """For each stage, the arguments of its instructions by their name."""
    stages = []
    for name, arguments in re.findall(r"^([A-Z]+) (.*)", (REPOSITORY / "Dockerfile").read_text(), re.MULTILINE):
        if name == "FROM":
            stages.append(defaultdict(list))
        elif stages:
            stages[-1][name].append(arguments)
    return stages


def _write(path, name, files, settings):
    layer = _archive(files)
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    described = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    path.write_bytes(_archive({"layer.tar": layer, **described}))


def _archive(files):
    """Bytes make a file, a path makes a link to it, and a mode makes a folder."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                entry.size, entry.mode = len(content), 0o755
                archive.addfile(entry, io.BytesIO(content))
                continue
            if isinstance(content, Path):
                entry.type, entry.linkname = tarfile.SYMTYPE, str(content)
            else:
                entry.type, entry.mode = tarfile.DIRTYPE, content
            archive.addfile(entry)
    return buffer.getvalue()
