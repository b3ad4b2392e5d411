"""A store's folder: who may enter it, who is using it, and which of its files can go."""

import logging
import os
import secrets
import stat
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from failcast.engine.files import cannot_write, make_folder, modified, remove
from failcast.engine.paths import StorePath
from failcast.errors import FailcastError
from failcast.store import manifest

if sys.platform != "win32":
    import fcntl

log = logging.getLogger(__name__)

LOCK = "failcast-store.lock"
READERS = "failcast-store.readers"
JOURNAL = "failcast-journal.sqlite"
MAILED, MAILED_LOCK = "failcast-mailed.json", "failcast-mailed.lock"
GRACE_SECONDS = 6 * 3600
"""The longest that a replaced file stays, for commands that opened the store earlier."""
_IDLE = ".idle"


def new_file(table: str) -> str:
    return f"data/{table}-{secrets.token_hex(8)}.parquet"


def create(store: StorePath) -> None:
    """Makes the folder if need be, closed to other accounts."""
    is_ours = manifest.is_store(store) or (store / LOCK).exists()
    if not is_ours and store.is_dir() and any(path.name not in ("lost+found", LOCK) for path in store.iterdir()):
        raise FailcastError(f"{store}: this folder holds other files and is not a store: name a new or empty one")
    try:
        if not store.is_dir():
            make_folder(store.parent)
            store.mkdir(0o700, parents=True, exist_ok=True)
        protect(store)
        if not (store / LOCK).exists():
            (store / LOCK).write_bytes(b"")
    except OSError as error:
        raise cannot_write(store, error) from error


def protect(store: StorePath) -> None:
    """Closes a folder that anyone may enter. A group that its owner has let in gets the same rights to its files."""
    if not isinstance(store, Path) or sys.platform == "win32":
        return
    folder = store.stat()
    group = 0 if folder.st_mode & stat.S_IRWXO else folder.st_mode & stat.S_IRWXG
    own = [
        store / name for name in (manifest.NAME, manifest.BACKUP, LOCK, READERS, JOURNAL, MAILED, MAILED_LOCK, "data")
    ]
    for path in (store, *own, *(store / "data").rglob("*")):
        # Only its owner may change a file, and another command may be removing it.
        with suppress(PermissionError, FileNotFoundError):
            found = path.lstat()
            if stat.S_ISLNK(found.st_mode) and path != store:
                continue
            mode = (0o700 | group) & (0o777 if path.is_dir() else 0o666) | found.st_mode & stat.S_ISGID
            if group and found.st_gid != folder.st_gid and not _given_to(path, folder.st_gid):
                mode &= ~stat.S_IRWXG
            if stat.S_IMODE(found.st_mode) != mode:
                path.chmod(mode)


def _given_to(path: Path, group: int) -> bool:
    with suppress(PermissionError):
        os.chown(path, -1, group)
    return path.stat().st_gid == group


@contextmanager
def writing(store: StorePath) -> Iterator[None]:
    """Waits for other writers. Only a local store can be locked: elsewhere, a writer looks for a rival at the end."""
    from filelock import FileLock, Timeout

    create(store)
    if not isinstance(store, Path):
        yield
        return
    lock = FileLock(store / LOCK)
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.info("Waiting for another command that is changing %s", store)
            lock.acquire()
        yield
    except OSError as error:
        raise cannot_write(store, error) from error
    finally:
        lock.release()
        protect(store)


@contextmanager
def reading(store: StorePath) -> Iterator[None]:
    """Keeps the files that the store has now from being removed. Enter it before reading the manifest."""
    if not isinstance(store, Path) or sys.platform == "win32" or not os.access(store / READERS, os.R_OK):
        yield
        return
    with (store / READERS).open("rb") as file:
        with suppress(OSError):  # Where locks do not work, writers cannot take theirs either, and so they wait.
            fcntl.flock(file, fcntl.LOCK_SH)
        yield


def _may_be_read(store: StorePath) -> bool:
    if not isinstance(store, Path) or sys.platform == "win32":
        return True
    try:
        with (store / READERS).open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return True
    return False


def tidy(store: StorePath, listed: Collection[str], replaced: Collection[str]) -> None:
    """Removes replaced files once nobody reads them, and what interrupted imports left once it is old.

    A note beside a replaced file says since when it has been idle.
    """
    data = store / "data"
    for name in replaced:
        (store / (name + _IDLE)).write_bytes(b"")
    kept = {Path(name).name for name in listed}
    spare = {path.name: modified(path) for path in data.iterdir() if path.name not in kept}
    unread = not _may_be_read(store)
    for name, changed in sorted(spare.items()):
        idle_since = spare.get(name.removesuffix(_IDLE) + _IDLE)
        if (unread and idle_since) or time.time() - (idle_since or changed) > GRACE_SECONDS:
            remove(data / name)
    if not (store / READERS).exists():
        (store / READERS).write_bytes(b"")


def size(store: StorePath) -> int | None:
    """Bytes on the disk; None for a store that is not on this machine."""
    if not isinstance(store, Path):
        return None
    total = 0
    for path in store.rglob("*"):
        with suppress(FileNotFoundError, PermissionError):
            total += path.stat().st_size if path.is_file() else 0
    return total
