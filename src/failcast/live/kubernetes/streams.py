"""One endless list-and-watch."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from failcast.errors import FailcastError
from failcast.live.kubernetes.api import Denied, Object, pages, watching
from failcast.live.schedulers import Unreachable

log = logging.getLogger(__name__)

LONGEST_PAUSE = 15


class Seen(NamedTuple):
    kind: str
    item: Object
    deleted: bool = False


class Listed(NamedTuple):
    """A whole list has been seen. What it lacks is gone, whether or not a watch told so."""

    kind: str
    namespace: str | None
    uids: set[str]


class Stream(threading.Thread):
    def __init__(
        self,
        kind: str,
        namespace: str | None,
        lister: tuple[Any, ...],
        emit: Callable[[Seen | Listed], None],
        after: threading.Event | None = None,
        **filters: Any,
    ) -> None:
        """It begins once `after` is set."""
        super().__init__(daemon=True)
        self._kind, self._namespace, self._lister, self._emit, self._filters = kind, namespace, lister, emit, filters
        self._version: str | None = None
        self._failures = 0
        self._after, self.listed = after, threading.Event()
        self.problem: str | None = None

    def run(self) -> None:
        if self._after:
            self._after.wait()
        while True:
            try:
                self.step()
            except FailcastError as error:
                self.problem = str(error)
            except Exception as error:  # The thread must outlive whatever a credential plugin or a proxy does.
                self.problem, self._version = f"the watch failed ({error!r})", None
            self._failures += bool(self.problem)
            time.sleep(min(LONGEST_PAUSE, 0.25 * 2 ** min(self._failures, 10)))

    def step(self) -> None:
        """Lists if need be, then watches until the server hangs up."""
        try:
            self._version = self._version or self._list()
            with watching(*self._lister, resource_version=self._version, **self._filters) as events:
                self.problem, self._failures = None, 0
                for event in events:
                    self._take(event["type"], event["object"])
        except Denied as error:
            if error.status != 410:
                raise
            log.info("The watch of %ss has expired, so they are listed again", self._kind)
            self._version = None

    def _list(self) -> str:
        uids, versions = set(), []

        def items() -> Iterator[Object]:
            for page in pages(*self._lister, **self._filters):
                versions.append(page["metadata"].get("resourceVersion"))
                yield from page["items"]

        # A list is in the order of names, but a retry must come after the pod that it replaces.
        for _, siblings in itertools.groupby(items(), lambda item: item["metadata"].get("generateName") or object()):
            for item in sorted(siblings, key=lambda item: item["metadata"].get("creationTimestamp", "")):
                uids.add(item["metadata"]["uid"])
                self._emit(Seen(self._kind, item))
        self._emit(Listed(self._kind, self._namespace, uids))
        self.listed.set()
        return str(versions[-1])

    def _take(self, change: str, item: Object) -> None:
        # It comes inside an answer whose own status is 200.
        if change == "ERROR":
            self._version = None
            if item.get("code") == 410:
                raise Denied(410, "expired")
            raise Unreachable(f"the Kubernetes API ended a watch: {item.get('message')}")
        if change != "BOOKMARK":
            self._emit(Seen(self._kind, item, change == "DELETED"))
        self._version = item["metadata"]["resourceVersion"]
