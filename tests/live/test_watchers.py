"""What real schedulers do too seldom, or too slowly, for a test to wait for."""

import io
import json
import threading
import time
from dataclasses import fields
from types import SimpleNamespace

import pytest

from failcast.live.kubernetes.streams import Listed, Stream
from failcast.live.kubernetes.watcher import KubernetesWatcher
from failcast.live.schedulers import Refused, Unreachable
from failcast.live.slurm import watcher
from failcast.live.slurm.commands import Job
from failcast.live.slurm.submission import from_listing, split_line
from failcast.sources.slurm import EXPORT_COLUMNS
from services import until

WRAPPED = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\nsleep 2; exit 1\n"


def job(**known):
    return Job(**{field.name: "" for field in fields(Job)} | known)


@pytest.mark.parametrize(
    ("line", "known", "expected"),
    [
        (
            "sbatch -c 2 --exclusive -pgpu --mem=1G a.sh x",
            {"command": "/h/a.sh x"},
            (["-c", "2", "--exclusive", "-pgpu", "--mem=1G"], ["x"]),
        ),
        ("/bin/sbatch -J a b -d afterok:1 -W ./a.sh", {"command": "/h/./a.sh", "name": "a b"}, ([], [])),
        ("sbatch --wrap sleep 2; exit 1 -n 2", {}, (["-n", "2"], [])),
        ("sbatch --comment=c fit.sh input.dat", {"command": "/h/fit.sh", "comment": "c"}, ([], ["input.dat"])),
        ("sbatch -c 2 fit.sh input.dat 0.01", {"command": "/h/fit.sh"}, (["-c", "2"], ["input.dat", "0.01"])),
        ("sbatch --new-switch a.sh x", {"command": "/h/a.sh"}, None),
        ("sbatch a.sh x", {"command": "/h/a.sh y"}, None),
        ("sbatch -C a b a.sh", {"command": "/h/a.sh"}, None),
        ("sbatch a.sh  x", {"command": "/h/a.sh  x"}, None),
        ("sbatch --new-switch a.sh", {"command": "/h/a.sh"}, None),
        ("srun a.sh", {"command": "/h/a.sh"}, None),
    ],
)
def test_an_sbatch_command_is_recovered_exactly_or_not_at_all(line, known, expected):
    if expected:
        assert split_line(line, job(**known), WRAPPED) == expected
    else:
        with pytest.raises(Refused):
            split_line(line, job(**known), WRAPPED)


def test_an_environment_from_sacct_keeps_shell_functions_and_refuses_other_line_breaks():
    head = f"Environment used for 1 (must be batch to display)\n{'-' * 78}\n"
    function = "() {  x=1;\ny=2\n}"
    assert from_listing(f"{head}A=b=c\nBASH_FUNC_ml%%={function}\nD=\n\n") == {
        "A": "b=c",
        "BASH_FUNC_ml%%": function,
        "D": "",
    }
    for listing in ("A=one\ntwo words\n", "NONE\n"):
        with pytest.raises(Refused):
            from_listing(head + listing)


def test_slurm_attempts_keep_their_keys_as_the_window_moves_and_the_vanished_are_lost(monkeypatch):
    now = int(time.time())
    first = {"JobID": "7", "State": "REQUEUED", "Submit": now, "Start": now, "End": now, "ExitCode": "42:0"}
    second = {"JobID": "7", "State": "RUNNING", "Submit": now, "Start": now + 6, "End": "Unknown"}
    shown = [first, second]

    def sacct(*command, **_):
        if command[0] != "sacct" or "--helpformat" in command:
            return EXPORT_COLUMNS.replace(",", " ")
        between = next(word for word in command if word.startswith("--delimiter=")).partition("=")[2]
        return "".join(
            "".join(f"{row.get(name, '')}{between}" for name in EXPORT_COLUMNS.split(",")) + "\n" for row in shown
        )

    monkeypatch.setattr("failcast.sources.slurm.sacct.run", sacct)
    monkeypatch.setattr(watcher, "queue", lambda *_: [])
    monkeypatch.setattr(watcher, "require", lambda *_: None)

    def restarted(last):
        slurm_watcher = watcher.SlurmWatcher(True, 60, False)
        slurm_watcher.begin(last and last.cursor, {last.records[-1]["key"]: last.records[-1]} if last else {})
        return slurm_watcher.poll()

    both = restarted(None)
    shown.remove(first)
    later = restarted(both)
    assert both.records[0]["key"] != both.records[1]["key"] == later.records[0]["key"]
    shown.clear()
    assert [record["outcome"] for record in restarted(later).records] == ["lost"]


def test_a_resized_job_stays_one_attempt_once_its_first_row_has_left_the_window(monkeypatch):
    now = int(time.time())
    first = {"JobID": "7", "State": "RESIZING", "Submit": now - 20, "Start": now - 20, "End": now - 10}
    second = {"JobID": "7", "State": "FAILED", "Submit": now - 10, "Start": now - 10, "End": now}
    rows = [first | {"AllocTRES": "cpu=8"}, second | {"AllocTRES": "cpu=2"}]
    window = list(rows)

    def answer(_, *filters):
        shown = rows if "--jobs=7" in filters else window
        return [[str(row.get(name, "")) for name in EXPORT_COLUMNS.split(",")] for row in shown]

    monkeypatch.setattr("failcast.sources.slurm.sacct.run", lambda *_: EXPORT_COLUMNS.replace(",", " "))
    monkeypatch.setattr(watcher.Sacct, "rows", answer)
    monkeypatch.setattr(watcher, "queue", lambda *_: [])
    monkeypatch.setattr(watcher, "require", lambda *_: None)
    both = watcher.SlurmWatcher(True, 60, False).poll()
    del window[0]
    restarted = watcher.SlurmWatcher(True, 60, False)
    restarted.begin(both.cursor, {})
    assert restarted.poll().records == both.records
    assert [record["cpus"] * record["elapsed"] for record in both.records] == [100]


def test_a_step_that_ended_before_the_window_still_counts(monkeypatch):
    now = int(time.time())
    whole = {"JobID": "7", "State": "FAILED", "Submit": now - 900, "Start": now - 900, "End": now, "ExitCode": "1:0"}
    step = whole | {"JobID": "7.0", "State": "OUT_OF_MEMORY", "End": now - 800, "ExitCode": "0:125", "MaxRSS": "2G"}

    def answer(_, *filters):
        shown = [whole, step] if "--jobs=7" in filters else [whole]
        return [[str(row.get(name, "")) for name in EXPORT_COLUMNS.split(",")] for row in shown]

    monkeypatch.setattr("failcast.sources.slurm.sacct.run", lambda *_: EXPORT_COLUMNS.replace(",", " "))
    monkeypatch.setattr(watcher.Sacct, "rows", answer)
    monkeypatch.setattr(watcher, "queue", lambda *_: [])
    monkeypatch.setattr(watcher, "require", lambda *_: None)
    [record] = watcher.SlurmWatcher(True, 60, False).poll().records
    assert (record["cause"], record["max_memory"]) == ("out_of_memory", 2)


class Answer(io.BytesIO):
    data = property(io.BytesIO.getvalue)


def test_a_watch_resumes_after_a_drop_and_lists_again_once_its_version_has_expired():
    def pod(name):
        return {"metadata": {"uid": name, "resourceVersion": name}}

    answers = [
        json.dumps({"metadata": {"continue": "more", "resourceVersion": "2"}, "items": [pod("1")]}),
        json.dumps({"metadata": {"resourceVersion": "2"}, "items": [pod("2")]}),
        json.dumps({"type": "ADDED", "object": pod("3")}) + '\n{"type": "ADD',
        json.dumps({"type": "ERROR", "object": {"code": 410}}),
        json.dumps({"metadata": {"resourceVersion": "9"}, "items": [pod("3")]}),
        "",
    ]
    versions, told = [], []

    def api(watch=False, resource_version=None, **_):
        versions.extend([resource_version] * watch)
        return Answer(answers.pop(0).encode())

    stream = Stream("pod", None, (api,), told.append)
    with pytest.raises(Unreachable):
        stream.step()
    stream.step()
    stream.step()
    assert versions == ["2", "3", "9"]
    assert [news.uids for news in told if isinstance(news, Listed)] == [{"1", "2"}, {"3"}]


def test_a_running_pod_has_its_jobs_consent_though_the_jobs_are_slow_to_list():
    job = {"metadata": {"name": "j", "namespace": "lab", "uid": "j", "annotations": {"failcast/clone": "true"}}}
    owners = [{"kind": "Job", "name": "j", "uid": "j"}]
    running = {"name": "main", "state": {"running": {"startedAt": "2026-03-01T00:00:00Z"}}}
    pod = {
        "metadata": {"name": "j-1", "namespace": "lab", "uid": "p", "ownerReferences": owners},
        "spec": {"containers": [{"name": "main"}]},
        "status": {"phase": "Running", "containerStatuses": [running]},
    }

    def api(item, watch=False, **_):
        if watch:
            threading.Event().wait()
        time.sleep(0.3 if item is job else 0)
        return Answer(json.dumps({"metadata": {}, "items": [item]}).encode())

    cluster = SimpleNamespace(lister=lambda kind, _: (api, job if kind == "job" else pod), context=None)
    watching = KubernetesWatcher(cluster, ["lab"], None)
    watching.begin(None, {})
    poll = until(lambda: (news := watching.poll()).records and news)
    assert poll.clonable == {"p/main/0"}
