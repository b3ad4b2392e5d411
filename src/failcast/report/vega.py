"""The chart library, as one script. Bundling it takes two seconds, so it is kept in the user's cache.

What is kept there goes into every page, and a cache may be shared or damaged. So only a file that is the user's alone,
and that matches its checksum, is read. Any other is made again.
"""

import functools
import hashlib
import os
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import vl_convert

from failcast.engine.scratch import Scratch

_ENTRY = "window.vegaEmbed = vegaEmbed;"


@functools.cache
def chart_library() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (it never raises)
    path = Path(cache, "failcast", f"vega-{version('vl-convert-python')}.js")
    if sys.platform == "win32" or not path.is_absolute():
        return _bundled()
    with suppress(OSError):
        if kept := _read(path):
            return kept
    script = _bundled()
    with suppress(OSError):
        _write(path, script.encode())
    return script


def _bundled() -> str:
    return vl_convert.javascript_bundle(_ENTRY).replace("</script", r"<\/script")


def _read(path: Path) -> str | None:
    with open(path, "rb", opener=_open_privately) as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_mode & 0o077 or not status.st_size:
            return None
        checksum, script = file.readline(), file.read()
    return script.decode() if checksum == _checksum(path, script) else None


def _write(path: Path, script: bytes) -> None:
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(0o700, exist_ok=True)
    with Scratch(path.parent, hidden=True) as drafts:
        with open(drafts / path.name, "xb", opener=_open_privately) as file:
            file.write(_checksum(path, script) + script)
        (drafts / path.name).replace(path)


def _open_privately(path: str, flags: int) -> int:
    """Follows no link, and waits for no pipe."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def _checksum(path: Path, script: bytes) -> bytes:
    return b"// %b\n" % hashlib.sha256((path.name + _ENTRY).encode() + script).hexdigest().encode()
