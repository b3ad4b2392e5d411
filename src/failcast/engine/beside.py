"""Runs a long piece of work in a second thread."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event
from typing import TypeVar

T = TypeVar("T")

_unwanted: ContextVar[Event | None] = ContextVar("unwanted", default=None)


@contextmanager
def beside(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Gives a function that waits for the result. If the caller leaves first, the work ends at its next table."""
    unwanted, context = Event(), copy_context()
    context.run(_unwanted.set, unwanted)
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(context.run, work).result
        finally:
            unwanted.set()


def stop_if_unwanted() -> None:
    if (unwanted := _unwanted.get()) and unwanted.is_set():
        raise CancelledError
