import os
import stat
import uuid
from contextlib import suppress
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """Whole or not at all. A file that is there keeps its mode and owner, and a link to it stays a link."""
    target = Path(os.path.realpath(path))
    staged = target.with_name(f".harness-{uuid.uuid4().hex}")
    try:
        with staged.open("xb") as file:
            if target.exists():
                before = target.stat()
                # Only root may give a file away.
                with suppress(OSError):
                    os.fchown(file.fileno(), before.st_uid, before.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(before.st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        staged.replace(target)
    except OSError as error:
        # The staged file's name would mean nothing to the user.
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            staged.unlink()
