"""The files that outlive a process: compiled kernels and the autotuner's times.

A file is a SHA-256 digest of its name and its content, then the content. The files are spread over 256 folders, each
with an equal share of the room, so that a write need only look at its own folder to keep the whole within bounds.
"""

import contextlib
import hashlib
import os
import re
import stat
import tempfile
import warnings
from pathlib import Path

from . import compiler

MOST_BYTES = 1 << 30
_FOLDERS = 256
_DIGEST_BYTES = hashlib.sha256().digest_size
#: Nothing else is ever deleted. The longer names are of files that are being written, or whose writer was killed.
_OURS = re.compile(r"[0-9a-f]{64}\.(bin|times)(\.\w+\.tmp)?")

_warned: dict[Path, object] = {}


def path_of(source: str, compiler_identity: str) -> Path:
    """The file in which the binary of `source` is cached."""
    texts = compiler_identity.encode(), source.encode(), *compiler.included_headers(source).values()
    key = hashlib.sha256(b"\0".join(texts)).hexdigest()
    chosen = os.environ.get("BARACUDA_CACHE_DIR")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return (Path(chosen) if chosen else Path(home, "baracuda_array")) / key[:2] / f"{key}.bin"


def read(path: Path) -> bytes | None:
    """The content, or None if the file is missing or damaged, or if another user could have written it."""
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
                return None
            data = file.read()
    except OSError:
        return None
    content = data[_DIGEST_BYTES:]
    if data[:_DIGEST_BYTES] != _digest(path, content):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return content


def write(path: Path, content: bytes) -> None:
    """Store `content`, so that other processes see all of the file or none of it. A failure warns, once."""
    try:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        _make_room(path.parent, _DIGEST_BYTES + len(content))
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".tmp")
        try:
            with open(descriptor, "wb") as file:
                file.write(_digest(path, content) + content)
            os.replace(temporary, path)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
    except FileNotFoundError as error:
        # Another process may trim or delete the cache at any time, and that costs no more than this file.
        if not path.parent.parent.is_dir():
            _warn_once(path.parent.parent, error)
    except OSError as error:
        _warn_once(path.parent.parent, error)


def _make_room(folder: Path, nbytes: int) -> None:
    """Delete the files that were used longest ago."""
    files = []
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name):
            with contextlib.suppress(OSError):
                status = path.lstat()
                files.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        nbytes += size
        if nbytes > MOST_BYTES // _FOLDERS:
            with contextlib.suppress(OSError):
                path.unlink()


def _digest(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _warn_once(folder: Path, error: OSError) -> None:
    if _warned.setdefault(folder, mine := object()) is mine:
        message = f"cannot cache kernels in {folder} ({error.strerror}); set BARACUDA_CACHE_DIR to a writable folder"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
