import gzip
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import failcast
from failcast.errors import InputError
from failcast.problems.ranking import problems
from failcast.report.problems import wording
from failcast.sources.kubernetes.history import History
from failcast.sources.kubernetes.specs import quantity
from failcast.trace.causes import CAUSES
from support import at, outcomes, real, saved_log, sql

EVERYTHING = "select * from attempts order by job, task, attempt"


def stamp(seconds):
    return at(seconds).isoformat()


def ended(code, reason="Error", start=1, end=9):
    return {"terminated": {"exitCode": code, "reason": reason, "startedAt": stamp(start), "finishedAt": stamp(end)}}


def box(state, name="main", restarts=0, last=None):
    return {"name": name, "state": state, "restartCount": restarts, "lastState": last or {}}


def pod(*boxes, phase="Failed", policy="Never", meta=(), spec=(), **status):
    names = [{"name": box["name"]} for box in boxes] or [{"name": "main"}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "p", "namespace": "lab", "uid": "u1", "creationTimestamp": stamp(0), **dict(meta)},
        "spec": {"restartPolicy": policy, "nodeName": "n1", "containers": names, **dict(spec)},
        "status": {"phase": phase, "containerStatuses": list(boxes), **status},
    }


def endings(item):
    return [(record["outcome"], record.get("cause")) for record in History().see_pod(item)]


def attempts(*paths):
    with failcast.load(paths) as trace:
        return sql(trace, EVERYTHING)


RUNNING, WAITING = {"running": {"startedAt": stamp(10)}}, {"waiting": {"reason": "CrashLoopBackOff"}}
DONE, ERROR, COUNTED = ("finished", None), ("failed", "error"), ("failed", None)
MEMORY = ("failed", "out_of_memory")
DISRUPTED = [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]
VANISHED = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
KUEUE = {"type": "TerminationTarget", "status": "True"}
DELETING = {"deletionTimestamp": stamp(35), "deletionGracePeriodSeconds": 30}
SIDECAR = {"initContainers": [{"name": "proxy", "restartPolicy": "Always"}]}
CASES = {
    "137 alone": (pod(box(ended(137))), [ERROR]),
    "memory with exit 0": (pod(box(ended(0, "OOMKilled")), phase="Succeeded"), [MEMORY]),
    "memory in init": (pod(initContainerStatuses=[box(ended(137, "OOMKilled"), "init")]), [MEMORY]),
    "looping init": (
        pod(phase="Pending", policy="OnFailure", initContainerStatuses=[box(WAITING, "init", 1, ended(1))]),
        [COUNTED, ERROR, ("pending", None)],
    ),
    "evicted, no statuses": (pod(reason="Evicted"), [("evicted", "node_pressure")]),
    "only a condition": (pod(box(ended(137)), conditions=DISRUPTED), [("evicted", "preempted")]),
    "restarted on purpose": (
        pod(box(RUNNING, restarts=2, last=ended(0, "Completed")), phase="Running", policy="Always"),
        [DONE, DONE, ("running", None)],
    ),
    "native sidecar": (
        pod(box(ended(0)), phase="Succeeded", spec=SIDECAR, initContainerStatuses=[box(ended(137), "proxy", 3)]),
        [DONE],
    ),
    "plain sidecar": (pod(box(ended(0)), box(ended(143, end=10), "proxy")), [DONE]),
    "second container fails": (pod(box(ended(0)), box(ended(2), "other")), [ERROR]),
    "deleted": (pod(box(ended(143)), meta=DELETING), [("killed", "cancelled")]),
    "failed, then deleted": (pod(box(ended(137, end=3)), meta=DELETING), [ERROR]),
    "deadline": (pod(box(ended(137)), reason="DeadlineExceeded"), [("failed", "timeout")]),
    "work dead, the first container a sidecar": (
        pod(box(RUNNING, "istio-proxy"), box(ended(2), "train"), phase="Running"),
        [ERROR],
    ),
    "sidecar dead, work alive": (pod(box(RUNNING), box(ended(2), "proxy"), phase="Running"), [("running", None)]),
    "dead long before the deadline": (
        pod(box(ended(1)), box(ended(143, end=900), "proxy"), reason="DeadlineExceeded"),
        [ERROR],
    ),
    "removed by an eviction": (
        pod(box({"waiting": {"reason": "ContainerCreating"}}, restarts=1, last=VANISHED), reason="Evicted"),
        [("evicted", "node_pressure")],
    ),
    "own emptyDir": (pod(reason="Evicted", message='Usage of EmptyDir volume "x" exceeds the limit "1Mi".'), [ERROR]),
    "Kueue's queue stopped": (
        pod(box(ended(143)), conditions=[KUEUE | {"reason": "WorkloadEvictedDueToClusterQueueStopped"}]),
        [("evicted", "requeued")],
    ),
    "recovered": (
        pod(box(ended(0), restarts=2, last=ended(1)), phase="Succeeded", policy="OnFailure"),
        [COUNTED, ERROR, DONE],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_how_a_pod_ended(case):
    item, expected = CASES[case]
    assert endings(item) == expected
    assert all(cause is None or cause in CAUSES[outcome] for outcome, cause in expected)


@pytest.mark.parametrize(
    "item",
    [
        pod(reason="Evicted", message="Pod was rejected: The node had condition: [DiskPressure]."),
        pod(reason="TopologyAffinityError"),
        pod(box(VANISHED), reason="OutOfnvidia.com/gpu"),
        pod(box({"waiting": {"reason": "ImagePullBackOff"}}), reason="DeadlineExceeded"),
    ],
)
def test_a_pod_with_a_start_time_may_never_have_run(item):
    [record] = History().see_pod(item | {"status": item["status"] | {"startTime": stamp(1)}})
    assert (record["ran"], record["started_at"], record["nodes"]) == (False, None, None)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pods/job-indexed-partial-failure.yaml", {"failed": 6, "finished": 3}),
        ("pods/pod-crashloop.yaml", {"failed": 4}),
        ("pods/pod-deleted-due-to-missing-container.yaml", {"evicted": 1}),
        ("pods/pod-failed.yaml", {"failed": 1}),
        ("pods/pod-job-completed.yaml", {"finished": 1}),
        ("pods/pod-liveness-kill-137.yaml", {"failed": 4}),
        ("pods/pod-native-sidecar.yaml", {"running": 1}),
        ("pods/pod-non-existing-image.yaml", {"pending": 1}),
        ("test-cluster/pods-jobs.json", {"failed": 14, "finished": 1}),
        ("test-cluster/watch-pods.jsonl", {"failed": 20, "finished": 1, "killed": 1, "pending": 1}),
    ],
)
def test_real_files(name, expected):
    with failcast.load(real(f"kubernetes/{name}")) as trace:
        assert outcomes(trace) == expected


def test_a_jobs_pods_are_attempts_of_one_task():
    rows = [row for row in attempts(real("kubernetes/test-cluster/pods-jobs.json")) if row["job"] == "default/never"]
    assert [(row["task"], row["attempt"], row["exit_code"]) for row in rows] == [("", 1, 3), ("", 2, 3), ("", 3, 3)]


def test_every_form_gives_the_same_attempts(tmp_path):
    listed = json.loads(real("kubernetes/test-cluster/pods-jobs.json").read_text())
    pods = [item for item in listed["items"] if item["kind"] == "Pod"]
    bare = [{name: item[name] for name in ("metadata", "spec", "status")} for item in pods]
    forms = [
        json.dumps(listed | {"items": pods}),
        json.dumps({"kind": "PodList", "apiVersion": "v1", "items": bare}),
        "\ufeff" + yaml.safe_dump(listed | {"items": pods}).replace("\n", "\r\n"),
        yaml.safe_dump_all(pods),
        "\n".join(json.dumps(item, indent=4) for item in pods),
        "\n".join(json.dumps({"type": "ADDED", "object": item}) for item in pods * 40) + '\n{"type": "MODI',
    ]
    for n, form in enumerate(forms):
        (tmp_path / f"{n}.gz").write_bytes(gzip.compress(form.encode()))
    first, *others = (attempts(tmp_path / f"{n}.gz") for n in range(len(forms)))
    assert len(first) == 13
    assert all(other == first for other in others)


def test_a_later_snapshot_completes_an_earlier_one(tmp_path):
    early = pod(box(RUNNING, restarts=1, last=ended(7)), phase="Running", policy="OnFailure")
    late = pod(box(WAITING, restarts=2, last=ended(8, start=30, end=40)), phase="Running", policy="OnFailure")
    (tmp_path / "early.json").write_text(json.dumps(early))
    (tmp_path / "late.json").write_text(json.dumps(late))
    rows = attempts(tmp_path)
    assert [(row["outcome"], row["exit_code"], row["elapsed"]) for row in rows] == [
        ("failed", 7, 8),
        ("failed", None, None),
        ("failed", 8, 10),
    ]


def test_requests_add_up_as_the_scheduler_adds_them():
    def asking(name, **requests):
        return {"name": name, "resources": {"requests": requests, "limits": {"nvidia.com/gpu": 1}}}

    spec = {
        "containers": [asking("main", cpu="500m", memory="1Gi"), asking("other", cpu=1, memory="512Mi")],
        "initContainers": [asking("init", cpu="4")],
    }
    [record] = History().see_pod(pod(box(ended(1)), spec=spec))
    assert (record["cpus"], record["memory"], record["gpus"]) == (4, 1.5, 2)


@given(st.integers(0, 10**6))
def test_quantities_agree_across_units(n):
    assert quantity(f"{n * 1024}Ki") == quantity(f"{n}Mi")
    assert quantity(f"{n}e3") == quantity(f"{n}k") == pytest.approx(quantity(f"{n * 10**6}m"))


@given(st.data())
def test_a_damaged_pod_is_read_or_refused(data):
    item = place = json.loads(json.dumps(data.draw(st.sampled_from([item for item, _ in CASES.values()]))))
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not (place[key] and isinstance(place[key], dict | list) and data.draw(st.integers(0, 4))):
            break
        place = place[key]
    place[key] = data.draw(st.sampled_from([None, "x", -1, 1e30, [], [1], {}, True]))
    try:
        records = list(History().see_pod(item))
    except InputError:
        return
    assert all(isinstance(record["job"], str) and record["outcome"] for record in records)


BOMB = "apiVersion: v1\na0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases stand for"),
        ("apiVersion: v1\nitems: " + "[" * 150 + "]" * 150, "line 2: nested deeper"),
        ('{"apiVersion": "v1", "items": ' + "[" * 100_000, "nested deeper"),
        ('{"apiVersion": "v1",\n"items": [', "line 2: the JSON is cut short"),
        ('{"apiVersion": "v1",\n"items": oops,\n"kind": "List"}', "line 2: not valid JSON"),
        ('{"apiVersion": "v1", "kind": "List", "items": []}', "no pod here"),
        ("NAME   READY   STATUS   RESTARTS   AGE\np   0/1   Error   3   1m\n", "-o json"),
        (json.dumps(pod(box(RUNNING, restarts=10**9))), "over the limit"),
        (json.dumps(pod(box(ended("many")))), "Pod p is not as kubectl writes it"),
    ],
    ids=range(9),
)
def test_bad_input_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "pods").write_text(text)
    with pytest.raises(failcast.FailcastError, match=message):
        failcast.load(tmp_path / "pods")


@pytest.mark.parametrize(
    ("first", "memory", "outcome"),
    [("cache", "8Gi", "failed"), ("cache", "1Mi", "running"), ("logger", "1Mi", "failed")],
)
def test_the_work_may_be_the_second_container(first, memory, outcome):
    sizes = {first: "1Gi", "train": memory}
    containers = [{"name": name, "resources": {"requests": {"memory": size}}} for name, size in sizes.items()]
    boxes = box({"running": {"startedAt": stamp(1)}}, first), box(ended(137, "OOMKilled"), "train")
    [record] = History().see_pod(pod(*boxes, phase="Running", spec={"containers": containers}))
    assert record["outcome"] == outcome


def test_a_termination_message_is_masked():
    state = ended(1)
    state["terminated"]["message"] = "starting\nlogin failed: PASSWORD=hunter2\n"
    [record] = History().see_pod(pod(box(state)))
    assert record["detail"].endswith("login failed: PASSWORD=***")


@pytest.mark.parametrize(("form", "name"), [("exports", "w"), ("reversed", "w"), ("watch", "w"), ("exports", "p")])
def test_a_pod_that_outlives_its_owner_is_counted_once_and_as_the_owners(tmp_path, form, name):
    owner = {"ownerReferences": [{"kind": "Workflow", "name": name, "uid": "w1", "controller": True}]}
    owned = pod(box(RUNNING, restarts=1, last=ended(1)), phase="Running", policy="OnFailure", meta=owner)
    alone = pod(box(ended(0, start=30, end=40), restarts=2, last=ended(1, start=10, end=20)), phase="Succeeded")
    files = {"exports": [[owned], [alone]], "reversed": [[alone], [owned]], "watch": [[owned, alone]]}[form]
    paths = [saved_log(tmp_path, "\n".join(map(json.dumps, items)), f"{n}.json") for n, items in enumerate(files)]
    found = [(row["job"], row["attempt"], row["outcome"]) for row in attempts(*paths)]
    assert found == [(f"lab/{name}", n, outcome) for n, outcome in enumerate(("failed", "failed", "finished"), 1)]


def test_a_pod_that_outlives_its_owner_in_its_first_run_is_the_owners(tmp_path):
    owner = {"ownerReferences": [{"kind": "Workflow", "name": "w", "uid": "w1", "controller": True}]}
    seen = [pod(box(RUNNING), phase="Running", meta=owner), pod(box(RUNNING), phase="Running"), pod(box(ended(1)))]
    stream = saved_log(tmp_path, "\n".join(map(json.dumps, seen)), "stream.json")
    assert [(row["job"], row["outcome"]) for row in attempts(stream)] == [("lab/w", "failed")]


def test_the_short_form_of_a_step_keeps_the_manifests_key_whole(tmp_path):
    spec = {"containers": [{"name": "main", "resources": {"limits": {"memory": "64Mi"}}}]}
    (tmp_path / "pod.json").write_text(json.dumps(pod(box(ended(137, "OOMKilled")), spec=spec)))
    with failcast.load(tmp_path / "pod.json") as trace:
        [problem] = problems(trace)
        assert wording(trace, problem).action == "Try 128 MiB (memory: 128Mi), twice the 64 MiB that it ran out of"
