"""What a real kubelet and Job controller write, read from an export, by asking and by watching."""

import json
import os
import sys
from contextlib import suppress

import pytest
import yaml

import failcast
from failcast.sources.kubernetes.kubectl import ONE_NAMESPACE
from failcast.sources.kubernetes.profile import PROFILE
from services import Service, started, until
from support import ROOT, sql

ATTEMPTS = "select * from attempts order by job, task, attempt"


def box(script, name="main", **more):
    image = {"image": "localhost/busybox:test", "imagePullPolicy": "Never"}
    return {"name": name, "command": ["sh", "-c", script]} | image | more


def job(name, *containers, pod=(), **spec):
    pod = {"containers": containers, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1, **dict(pod)}
    spec = {"backoffLimit": 0, "template": {"spec": pod}} | spec
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def capped(name, script, retries):
    """A Job with the settings that a report prints."""
    printed = yaml.safe_load(PROFILE.retry_cap.setting(retries, [42, 0, 3]))["spec"]
    return job(name, box(script), pod=printed.pop("template")["spec"], **printed)


JOBS = [
    job("wide", box("sleep 1"), parallelism=3, completions=4),
    job("sidecar", box("echo hi; cat absent; exit 7"), box("sleep 999", "helper")),
    job(
        "disk",
        box("head -c 9000000 /dev/zero >/data/x; sleep 999", volumeMounts=[{"name": "data", "mountPath": "/data"}]),
        pod={"volumes": [{"name": "data", "emptyDir": {"sizeLimit": "1Mi"}}]},
    ),
    job("refused", box("true", resources={"requests": {"cpu": "999"}}), pod={"nodeName": "localhost"}),
    job("no-image", box("true", image="localhost/absent:test")),
    job("no-node", box("true"), pod={"nodeSelector": {"no": "such"}}),
    job("suspended", box("true"), suspend=True),
    job("late", box("sleep 999"), activeDeadlineSeconds=20),
    job("limited", box("sleep 999"), pod=yaml.safe_load(PROFILE.requests["time"](20))),
    job("sized", box("true", resources={"limits": yaml.safe_load(PROFILE.requests["memory"](0.125))})),
    capped("capped", "exit 1", 1),
    capped("hopeless", "exit 42", 5),
    capped("drained", "sleep 999", 0),
]
ERROR, RUNNING = ("failed", "error", True, None), ("running", None, True, None)
EXPECTED = {
    "wide": [[("finished", None, True, None)]] * 4,
    "sidecar": [[ERROR]],
    "disk": [[ERROR]],
    "refused": [[("evicted", "node_pressure", False, None)]],
    "no-image": [[("pending", None, False, "ErrImageNeverPull")]],
    "no-node": [[("pending", None, False, "Unschedulable")]],
    "suspended": [[("pending", None, False, "Suspended")]],
    "late": [[("failed", "timeout", True, None)]],
    "limited": [[("failed", "timeout", True, None)]],
    "sized": [[("finished", None, True, None)]],
    "capped": [[ERROR, ERROR]],
    "hopeless": [[ERROR]],
    "drained": [[RUNNING]],
}
WATCHED = EXPECTED | {"drained": [[("evicted", "preempted", True, None), RUNNING]]}


def kubectl(kube, *arguments, **options):
    return kube.run(kube.home / "bin" / "kubectl", "-n", "batch", *arguments, **options)


def states(kube):
    """Each Job's reason for ending, if it has ended."""
    jobs = json.loads(kubectl(kube, "get", "jobs", "-o", "json"))["items"]
    ended = ((each, state) for each in jobs for state in each["status"].get("conditions", ()))
    return {
        each["metadata"]["name"]: state["reason"] for each, state in ended if state["type"] in ("Failed", "Complete")
    }


@pytest.fixture(scope="module")
def kube():
    with started("kube-up.sh", "kube-apiserver", "etcd", "containerd") as kube:
        kubectl(kube, "create", "namespace", "batch")
        kubectl(kube, "apply", "-f", ROOT / "deploy" / "kubernetes.yaml")
        kubectl(kube, "delete", "deployment", "failcast")
        with Service(kube.work / "watched", "watch", "kubernetes", "-n", "batch", prefix=kube.inside):
            kubectl(kube, "create", "-f", "-", input=yaml.safe_dump_all(json.loads(json.dumps(JOBS))))
            running = (
                "get",
                "pods",
                "-l",
                "job-name=drained",
                "--field-selector",
                "status.phase=Running",
                "-o",
                "name",
            )
            name = until(lambda: kubectl(kube, *running)).removeprefix("pod/")
            eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
            kubectl(
                kube, "create", "--raw", f"/api/v1/namespaces/batch/pods/{name}/eviction", "-f", "-", input=eviction
            )
            until(lambda: states(kube).keys() >= {"wide", "disk", "late", "limited", "capped", "hopeless"}, 300)
            until(lambda: kubectl(kube, *running) not in ("", f"pod/{name}"))
            (kube.work / "export.json").write_text(kubectl(kube, "get", "pods,jobs", "-o", "json"))
            catch_up(kube.work / "watched", WATCHED)
        yield kube


def read(*sources):
    """Each Job's tasks, and their attempts."""
    jobs = {}
    with failcast.load(sources) as trace:
        for row in sql(trace, ATTEMPTS):
            attempts = jobs.setdefault(row["job"].removeprefix("batch/"), {}).setdefault(row["task"], [])
            attempts.append((row["outcome"], row["cause"], row["ran"], row["wait_reason"]))
    return {name: list(tasks.values()) for name, tasks in jobs.items()}


def catch_up(store, expected):
    """Gives a service the time to store all that there is. If it does not, a test shows the difference."""
    with suppress(AssertionError):
        until(lambda: read(store) == expected)


def test_an_export_tells_what_happened(kube):
    assert read(kube.work / "export.json") == EXPECTED


def test_the_watch_tells_the_same_and_an_export_adds_nothing_to_it(kube):
    assert read(kube.work / "watched") == WATCHED
    assert read(kube.work / "watched", kube.work / "export.json") == WATCHED


def test_the_printed_settings_cap_retries_give_up_early_and_forgive_evictions(kube):
    ended = states(kube)
    assert (ended["capped"], ended["hopeless"]) == ("BackoffLimitExceeded", "PodFailurePolicy")
    assert "drained" not in ended


def test_the_cluster_is_asked_for_as_much_as_the_credentials_allow(kube):
    config = yaml.safe_load((kube.home / "kubeconfig").read_text())
    config["users"][0]["user"]["token"] = kubectl(kube, "create", "token", "failcast")
    config["contexts"][0]["context"]["namespace"] = "batch"
    (kube.work / "config").write_text(yaml.safe_dump(config))
    for name, file in {"all": kube.home / "kubeconfig", "own": kube.work / "config"}.items():
        # The cluster's own kubectl on PATH is a wrapper that would bring the administrator's credentials back.
        path = f"PATH={os.environ.get('KUBE_BIN', '')}:{os.environ['PATH']}"
        command = (sys.executable, "-m", "failcast", "import", "kubernetes", "--into", kube.work / name)
        kube.run(*kube.inside, "env", path, f"KUBECONFIG={file}", f"KUBECACHEDIR={kube.work / 'cache'}", *command)
        assert read(kube.work / name) == EXPECTED
        with failcast.load(kube.work / name) as trace:
            assert (ONE_NAMESPACE in trace.accounting.notes) == (name == "own")


def test_a_watch_that_begins_late_reads_the_jobs_counts(kube, tmp_path):
    with Service(tmp_path / "store", "watch", "kubernetes", "-n", "batch", prefix=kube.inside) as service:
        catch_up(service.store, EXPECTED)
    assert read(service.store) == EXPECTED


def test_explain_reads_the_failed_container_or_its_previous_run(kube, monkeypatch):
    monkeypatch.setenv("PATH", kube.env["PATH"])
    monkeypatch.setenv("KUBECONFIG", str(kube.home / "kubeconfig"))
    error = failcast.explain("batch/job/sidecar").error
    assert (error.kind, error.line_number) == ("missing_file", 2)
    assert failcast.explain("batch/late").steps[0].advice.asked == 20
    with pytest.raises(failcast.FailcastError, match="absent"):
        failcast.explain("batch/absent")

    once = box("[ -e /v/x ] && sleep 999; touch /v/x; no-such", volumeMounts=[{"name": "v", "mountPath": "/v"}])
    spec = {"containers": [once], "volumes": [{"name": "v", "emptyDir": {}}], "terminationGracePeriodSeconds": 1}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "again"}, "spec": spec}
    kubectl(kube, "create", "-f", "-", input=json.dumps(pod))
    state = "--output=jsonpath={.status.containerStatuses[0]['restartCount','ready']}"
    until(lambda: kubectl(kube, "get", "pod", "again", state) == "1 true")
    error = failcast.explain("batch/again").error
    kubectl(kube, "delete", "pod", "again")
    assert (error.kind, "--previous" in error.file) == ("missing_software", True)
