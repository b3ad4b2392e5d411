"""Standard output and error that outlive their readers, so that `failcast ... | head` still does all its work."""

import errno
import io
import os
import sys
from pathlib import Path
from typing import Any, TextIO


def outlive_readers() -> None:
    """From now on, what is printed to a closed pipe or a closed terminal is dropped.

    It is done beneath `sys.stdout` and `sys.stderr` because Click and Rich each exit when they meet a broken pipe.
    """
    sys.stdout, sys.stderr = _forgiving(sys.stdout), _forgiving(sys.stderr)


def _forgiving(stream: TextIO | None) -> TextIO:
    if stream is None:
        # The shell closed it, as with `>&-`.
        return Path(os.devnull).open("w", encoding="utf-8")
    if os.name != "posix" or not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.flush()
    return io.TextIOWrapper(
        io.BufferedWriter(_Outlet(stream.fileno())),
        stream.encoding,
        stream.errors,
        line_buffering=stream.line_buffering or stream.write_through,
    )


class _Outlet(io.FileIO):
    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        # From a file, an I/O error means lost output, as a full disk does, and must be told.
        self._reader_gone = {errno.EPIPE, errno.ECONNRESET} | ({errno.EIO} if self.isatty() else set())

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in self._reader_gone:
                raise
            return len(data)
