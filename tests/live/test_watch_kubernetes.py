"""Against real Kubernetes, with the rights that the shipped manifests grant and no others."""

import json
import sys
import time
from contextlib import suppress

import pytest
import yaml

import failcast as api
from services import Service, started, until
from support import ROOT, sql

NAMESPACE = "batch"
NOWHERE = json.dumps({"spec": {"nodeSelector": {"no": "such"}}})


@pytest.fixture(scope="module")
def kube():
    with started("kube-up.sh", "kube-apiserver", "etcd", "containerd") as cluster:
        kubectl(cluster, "create", "namespace", NAMESPACE)
        for manifest in ("kubernetes.yaml", "kubernetes-act.yaml", "kubernetes-drain.yaml"):
            kubectl(cluster, "apply", "-f", ROOT / "deploy" / manifest)
        kubectl(cluster, "delete", "deployment", "failcast")
        config = yaml.safe_load((cluster.home / "kubeconfig").read_text())
        config["users"][0]["user"]["token"] = kubectl(cluster, "create", "token", "failcast")
        config["contexts"][0]["context"]["namespace"] = NAMESPACE
        (cluster.work / "config").write_text(yaml.safe_dump(config))
        cluster.inside += ["env", f"KUBECONFIG={cluster.work / 'config'}"]
        yield cluster


def kubectl(kube, *arguments, **options):
    return kube.run(kube.home / "bin" / "kubectl", "-n", NAMESPACE, *arguments, **options)


def watch(kube, store, *options):
    return Service(store, "watch", "kubernetes", "--interval", "2s", *options, prefix=kube.inside)


def manifest(kube, name, script, policy="OnFailure", annotations=None, labels=None):
    """A Job whose attempts, and copies, share the folder /shared."""
    container = {"name": "main", "image": "localhost/busybox:test", "imagePullPolicy": "Never"}
    container |= {"command": ["sh", "-c", script], "volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}
    container |= {
        "env": [{"name": "WORDS", "value": "a b"}],
        "resources": {"limits": {"cpu": "500m", "memory": "64Mi"}},
    }
    pod = {"containers": [container], "restartPolicy": policy, "terminationGracePeriodSeconds": 1}
    pod["volumes"] = [{"name": "shared", "hostPath": {"path": str(kube.work)}}]
    container["resources"]["requests"] = {"cpu": "10m"}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "annotations": annotations}}
    job["spec"] = {"backoffLimit": 100, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return job


def create(kube, *description):
    kubectl(kube, "create", "-f", "-", input=json.dumps(manifest(kube, *description)))


def job_of(kube, name):
    return json.loads(kubectl(kube, "get", "job", name, "-o", "json"))


def outcomes_of(store, name):
    with api.load(store) as trace:
        rows = sql(trace, f"select outcome from attempts where job = '{NAMESPACE}/{name}' order by attempt")
    return [row["outcome"] for row in rows]


def hurry(kube):
    """The kubelet looks at a failing pod only every ten seconds, unless the pod changes. A pod may go meanwhile."""
    time.sleep(1)
    with suppress(AssertionError):
        kubectl(kube, "annotate", "pods", "--all", "--overwrite", f"time={time.time()}")


def failcast(kube, *arguments):
    return kube.run(*kube.inside, sys.executable, "-m", "failcast", *arguments)


def test_a_loop_is_suspended_by_its_sixth_failure_and_a_recovery_is_left_alone(kube, tmp_path):
    looping = "echo run >>/shared/runs; sleep 2; echo KeyError: run $(wc -l </shared/runs) token=hush; exit 42"
    (kube.work / "runs").touch()

    def runs():
        return len((kube.work / "runs").read_text().split())

    with watch(kube, tmp_path / "store", "--act", "hold,move") as service:
        create(kube, "looping", looping)
        create(kube, "flaky", "! mkdir /shared/flaky", "Never")
        until(lambda: runs() >= 5 or hurry(kube))
        [hold] = until(lambda: service.entries("action = 'hold' and status = 'done'"))
        assert hold.job == f"{NAMESPACE}/looping"
        assert job_of(kube, "looping")["spec"]["suspend"]
        assert "held in a crash loop" in kubectl(kube, "describe", "job", "looping")
        assert "To release it: kubectl -n batch patch job looping" in str(job_of(kube, "looping")["metadata"])
        until(lambda: not kubectl(kube, "get", "pods", "-l", "job-name=looping", "-o", "name"))
        assert runs() <= 6
        evidence = (service.store / "evidence" / f"{hold.id}.txt").read_text()
        assert '"exitCode": 42' in evidence
        assert " token=***\n" in evidence
        assert [move.status for move in service.entries("action = 'move'")] == ["advised"]
        assert outcomes_of(service.store, "looping").count("failed") >= hold.failures
        until(lambda: job_of(kube, "flaky")["status"].get("succeeded"))
        with api.load(service.store) as trace:
            lines = sql(trace, "select attempt, error_line from attempts where error_line is not null")
        assert len(lines) >= 2
        assert all(row["error_line"] == f"KeyError: run {row['attempt']} token=***" for row in lines)
        assert service.entries("job like '%flaky'") == []

        [held] = service.entries("id = ?", hold.id)
        failcast(kube, "undo", hold.id, "--store", service.store)
        service.restart()
        until(lambda: service.entries("id = ? and failures > ?", hold.id, held.failures))
        assert not job_of(kube, "looping")["spec"]["suspend"]

        kubectl(kube, "delete", "job", "looping", "flaky")
        assert outcomes_of(service.store, "flaky") == ["failed", "finished"]


def test_a_cronjobs_loop_is_only_advised_on_and_its_next_run_starts(kube, tmp_path):
    spec = manifest(kube, "nightly", "sleep 2; exit 42")["spec"]
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}}
    cron["spec"] = {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": spec}}

    def runs():
        return [name for name in kubectl(kube, "get", "jobs", "-o", "name").split() if "nightly" in name]

    with watch(kube, tmp_path / "store", "--act", "hold") as service:
        kubectl(kube, "create", "-f", "-", input=json.dumps(cron))
        [hold] = until(lambda: service.entries("action = 'hold' and status <> 'planned'") or hurry(kube), 300)
        assert (hold.status, hold.detail) == ("advised", "CronJob nightly owns this Job: suspend or mend that instead")
        name = hold.job.partition("/")[2]
        assert not job_of(kube, name)["spec"]["suspend"]
        # A suspended Job would never reach its limit, and would block every later run.
        kubectl(kube, "patch", "job", name, "-p", json.dumps({"spec": {"backoffLimit": 1}}))
        until(lambda: len(runs()) > 1)
        kubectl(kube, "delete", "cronjob", "nightly", "--cascade=foreground")


def test_a_clone_is_faithful_and_stops_its_original_by_finishing(kube, tmp_path):
    create(
        kube,
        "late",
        "if mkdir /shared/first; then sleep 300; exit 1; fi",
        "Never",
        {"failcast/clone": "true"},
        {"team": "x"},
    )
    until(lambda: (kube.work / "first").exists())
    with watch(kube, tmp_path / "store", "--act", "clone", "--budget", "100%") as service:
        [clone] = until(lambda: service.entries("action = 'clone' and status in ('ended', 'skipped')"))
        assert "the copy finished first" in clone.detail
        original, copy = (job_of(kube, name)["spec"] for name in ("late", f"late-copy-{clone.target[:5]}"))
        assert original["suspend"]
        assert copy["template"]["metadata"]["labels"]["team"] == "x"
        assert "localhost" in str(copy["template"]["spec"].pop("affinity"))
        assert copy["template"]["spec"] == original["template"]["spec"]
        assert len(service.entries("action = 'clone'")) == 1


def test_an_outage_of_the_api_and_a_pod_deleted_unseen_are_survived(kube, tmp_path):
    with watch(kube, tmp_path / "store") as service:
        create(kube, "vanishing", "touch /shared/started; sleep 300")
        until(lambda: (kube.work / "started").exists() and outcomes_of(service.store, "vanishing") == ["running"])
        kube.do("api-kill")
        until(lambda: "Trouble polling" in service.log)
        kube.do("api-start")
        kubectl(kube, "run", "after", "--image=localhost/busybox:test", "--restart=Never", "--overrides", NOWHERE)
        until(lambda: outcomes_of(service.store, "after") == ["pending"])
        service.process.kill()
        kubectl(kube, "delete", "job", "vanishing", "--cascade=orphan", "--wait=false")
        kubectl(kube, "delete", "pod", "-l", "job-name=vanishing", "--force")
        service.restart()
        until(lambda: outcomes_of(service.store, "vanishing") == ["lost"])


def test_a_node_is_cordoned_and_put_back_but_not_if_someone_else_has_cordoned_it_since(kube):
    script = f"""
import json, subprocess
from failcast.live.decisions.log import Entry
from failcast.live.drains import Drains
from failcast.live.kubernetes.api import Api
from failcast.live.kubernetes.nodes import KubernetesNodes

def admin(*words, **options):
    command = ["{kube.home}/bin/kubectl", "--kubeconfig={kube.home}/kubeconfig", *words]
    return subprocess.check_output(command, text=True, **options)

def show(step):
    try:
        step(entry)
    except Exception as error:
        print(error)
    print(admin("get", "node", "spare", "-o", "jsonpath={{.spec.unschedulable}}") or "false")

class Overtaken(KubernetesNodes):
    "Someone runs kubectl between each look at the nodes and the change."
    def drain(self, *change):
        admin(*meanwhile), super().drain(*change)
    def resume(self, *change):
        admin(*meanwhile), super().resume(*change)

drains, entry = Drains(Overtaken(Api(None))), Entry(0, "drain", "", "", "it fails", nodes=["spare"], id=1)
ready = dict(conditions=[dict(type="Ready", status="True")])
node = dict(apiVersion="v1", kind="Node", metadata=dict(name="spare", labels=dict(role="spare")), status=ready)
admin("create", "-f", "-", input=json.dumps(node))
for number, step in enumerate((drains.apply, drains.undo, drains.apply)):
    meanwhile = ("label", "node", "spare", f"write{{number}}=harmless")
    show(step)
admin("uncordon", "spare")
meanwhile = ("cordon", "spare")
show(drains.apply)
show(drains.undo)
admin("delete", "node", "spare")
"""
    assert kube.run(*kube.inside, sys.executable, "-c", script).splitlines() == [
        *("true", "false", "true"),
        *("spare changed meanwhile: try again", "true"),
        *("someone else has drained spare since, so it is left as it is", "true"),
    ]


def test_missing_rights_are_named_at_once(kube, tmp_path):
    with pytest.raises(AssertionError, match=r'failcast: Kubernetes refuses: .*cannot list .* namespace "default"'):
        failcast(kube, "watch", "kubernetes", "-n", "default", "--store", tmp_path / "store")
