"""Turns the changes of pods and Jobs into attempts."""

import logging
import queue
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from failcast.analysis.diagnosis.recording import OutputReader
from failcast.errors import FailcastError, InputError
from failcast.live.constants import KEPT_UNREAD
from failcast.live.events.jobs import BoundedDict
from failcast.live.events.records import as_row, is_open, lost
from failcast.live.kubernetes.api import Api, Denied, call
from failcast.live.kubernetes.controls import KubernetesControls, opts_in
from failcast.live.kubernetes.job_errors import log_of, text_of
from failcast.live.kubernetes.streams import Listed, Seen, Stream
from failcast.live.schedulers import Poll, Scheduler, Unreachable
from failcast.sources.asking import Errors
from failcast.sources.kubernetes import SOURCE
from failcast.sources.kubernetes.history import History, pod_of
from failcast.sources.kubernetes.logs import ContainerLog
from failcast.sources.kubernetes.specs import uid
from failcast.store.journal import Row

log = logging.getLogger(__name__)

MOST_WAITING = 5_000
SHORTEST_WAIT = 0.5


class KubernetesWatcher:
    source = SOURCE

    def __init__(self, api: Api, namespaces: Sequence[str | None], selector: str | None) -> None:
        """A namespace of None is all of them."""
        self._notices: queue.Queue[Seen | Listed] = queue.Queue(MOST_WAITING)
        self._arrived = threading.Event()
        self._history = History(endless=True)
        self._open: dict[str, Row] = {}
        self._present: dict[str, tuple[str, str]] = {}
        """The kind and namespace of each object, by uid."""
        self._consenting: set[str] = set()
        self._api = api
        self._logs: BoundedDict[str, ContainerLog] = BoundedDict(KEPT_UNREAD)
        """Of failed attempts, by key."""
        where = "all namespaces" if None in namespaces else f"namespace {', '.join(map(str, namespaces))} only"
        self._scope = f"the pods{f' labelled {selector}' if selector else ''} and Jobs of {where}"
        self._streams: list[Stream] = []
        self._unlisted = set() if selector else {(kind, name) for kind in ("job", "pod") for name in namespaces}
        """The first lists yet to come. With a selector, a pod that is not listed may still exist."""
        filters = {"label_selector": selector} if selector else {}
        for namespace in namespaces:
            jobs, pods = api.lister("job", namespace), api.lister("pod", namespace)
            _check_access(jobs, {})
            _check_access(pods, filters)
            # A pod is read by its Job's spec and consent, so the Jobs come first.
            first = Stream("job", namespace, jobs, self._emit)
            self._streams += [first, Stream("pod", namespace, pods, self._emit, first.listed, **filters)]

    def begin(self, cursor: Any, unfinished: Mapping[str, Row]) -> None:
        log.info("Watching %s", self._scope)
        self._open = dict(unfinished)
        for key, record in unfinished.items():
            self._history.tasks.remember(pod_of(key), record.get("instance", ""), record["task"])
        for stream in self._streams:
            stream.start()

    def _emit(self, notice: Seen | Listed) -> None:
        self._notices.put(notice)
        self._arrived.set()

    def wait(self, seconds: float) -> None:
        time.sleep(SHORTEST_WAIT)
        self._arrived.wait(seconds - SHORTEST_WAIT)

    def poll(self) -> Poll:
        self._arrived.clear()
        records: dict[str, Row] = {}
        waiting = [self._notices.get() for _ in range(self._notices.qsize())]
        for notice in waiting:
            for record in self._listed(notice) if isinstance(notice, Listed) else self._changed(notice):
                records[record["key"]] = self._open[record["key"]] = record
                if not is_open(record) or record.get("stand_in"):
                    del self._open[record["key"]]
        if not records and (problem := next((stream.problem for stream in self._streams if stream.problem), None)):
            raise Unreachable(problem)
        clonable = {key for key, row in records.items() if {row["instance"], pod_of(key)} & self._consenting}
        # A restart lists everything anyway. The context is kept for `undo`, which must reach the same cluster.
        return Poll(list(records.values()), clonable=clonable, cursor=self._api.context)

    def errors(self, failed: Sequence[Row], reader: OutputReader, seconds: float) -> Errors:
        """Our own jobs are those of the context's namespace."""
        deadline, found = time.monotonic() + seconds, {}
        for record in failed:
            if time.monotonic() > deadline:
                break
            where = self._logs.get(record["key"])
            allowed = where and (reader.others or where.namespace == self._api.namespace)
            text = text_of(self._api, record, where) if where and allowed else None
            found[record["key"]] = reader.of_log(text) if text else {}
        return found

    def _changed(self, seen: Seen) -> list[Row]:
        item, records = seen.item, []
        self._present[uid(item)] = seen.kind, item["metadata"]["namespace"]
        (self._consenting.add if opts_in(item) else self._consenting.discard)(uid(item))
        try:
            if seen.kind == "job":
                records = [as_row(record) for record in self._history.see_job(item, seen.deleted)]
            else:
                records = [as_row(record) for record in self._history.see_pod(item, seen.deleted)]
                failed = (record for record in records if record["outcome"] == "failed")
                self._logs.update({record["key"]: where for record in failed if (where := log_of(record, item))})
        except InputError as error:
            log.warning("Left out: %s", error)
        if seen.deleted:
            self._forget(uid(item))
        return records

    def _listed(self, listed: Listed) -> list[Row]:
        """Once all is listed, the Jobs' counts tell of the pods that were deleted before the watch began."""
        records, first = self._vanished(listed), (listed.kind, listed.namespace)
        if self._unlisted == {first}:
            try:
                records += map(as_row, self._history.stand_ins())
            except InputError as error:
                log.warning("Left out: %s", error)
        self._unlisted.discard(first)
        return records

    def _vanished(self, listed: Listed) -> list[Row]:
        """The endings of attempts whose pods were deleted while nobody watched."""
        for gone, (kind, namespace) in list(self._present.items()):
            if kind == listed.kind and listed.namespace in (None, namespace) and gone not in listed.uids:
                self._forget(gone)
        if listed.kind != "pod":
            return []
        ours = (record for record in self._open.values() if listed.namespace in (None, record.get("user")))
        endings = [lost(record) for record in ours if pod_of(record["key"]) not in listed.uids]
        for record in endings:
            self._history.open.pop(record["key"], None)
        return endings

    def _forget(self, gone: str) -> None:
        self._history.forget(gone)
        self._consenting.discard(gone)
        del self._present[gone]


def _check_access(lister: tuple[Any, ...], filters: Mapping[str, str]) -> None:
    """Wrong rights or options end the command at once. An API that is down is waited for."""
    try:
        with suppress(Unreachable):
            call(*lister, limit=1, **filters)
    except Denied as error:
        remedy = "check --selector" if error.status == 400 else "check the credentials, and the Role in the manual"
        raise FailcastError(f"Kubernetes refuses: {error}: {remedy}") from None


def _connect(
    namespaces: Sequence[str], all_namespaces: bool, selector: str | None, context: str | None
) -> tuple[KubernetesWatcher, KubernetesControls]:
    api = Api(context)
    watched: Sequence[str | None] = [None] if all_namespaces else sorted(set(namespaces or [api.namespace]))
    return KubernetesWatcher(api, watched, selector), KubernetesControls(api)


SCHEDULER = Scheduler(
    _connect,
    reconnect=lambda context: KubernetesControls(Api(context)),
    # Kubernetes forbids a change of nodes to a Job that has run.
    advice_only=frozenset({"move"}),
)
