"""Which harness an interpreter has. Other hosts run this file's text, so it needs nothing that a release may lack."""

import hashlib
import importlib
import sys
from pathlib import Path

import harness

FOUND = "harness-found:"


def identity() -> str:
    """The version, and a digest of the sources: two commits of one version need not measure alike."""
    root, digest = Path(harness.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("[!.]*.py")):
        digest.update(f"{path.relative_to(root)}\0".encode() + path.read_bytes())
    return f"{harness.__version__}+{digest.hexdigest()[:10]}"


if __name__ == "__main__":
    # An interpreter that sees the sources through PYTHONPATH may still lack their libraries.
    importlib.import_module("msgspec")
    print(f"\n{FOUND}{identity()} {sys.executable}")
    sys.exit(identity() != sys.argv[1])
