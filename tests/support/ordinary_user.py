"""Runs a command as nobody, in a mount namespace where /dev/net/tun and Python are as open as on a desktop."""

import os
import shlex

from tests.support.cli import PYTHON_FOLDERS, REPOSITORY
from tests.support.needs import need_program, need_root


def as_nobody(scratch):
    """A prefix for the command. `scratch` becomes writable for it."""
    need_root()
    for program in ("unshare", "setpriv"):
        need_program(program)
    wanted = [*PYTHON_FOLDERS, REPOSITORY.resolve(), scratch.resolve()]
    scratch.chmod(0o777)
    script = [
        "set -e",
        "mount -t tmpfs none /dev/net",
        "mknod -m 666 /dev/net/tun c 10 200",
        "mount -t tmpfs none /mnt",
    ]
    # A private folder on the way is covered by an empty one, and only what is wanted is put back.
    closed = {path: [above for above in path.parents if not above.stat().st_mode & os.X_OK] for path in wanted}
    hidden = {index: shlex.quote(str(path)) for index, path in enumerate(wanted) if closed[path]}
    script += [f"mkdir /mnt/{index}; mount --bind {path} /mnt/{index}" for index, path in hidden.items()]
    script += [f"mount -t tmpfs none {shlex.quote(str(top))}" for top in {own[-1] for own in closed.values() if own}]
    script += [f"mkdir -p {path}; mount --bind /mnt/{index} {path}" for index, path in hidden.items()]
    script += [f"cd {shlex.quote(str(scratch))}", 'exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@"']
    return ["unshare", "--mount", "sh", "-c", "\n".join(script), "sh"]
