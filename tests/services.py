"""What the live tests share: the service as a process, a webhook receiver, and throw-away clusters."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from failcast.config import Mail
from failcast.errors import FailcastError
from failcast.live.decisions.log import opened
from markers import needs
from support import ROOT, need


def until(condition, seconds=120):
    """The condition's first true value. A store that has no jobs yet is waited for too."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        try:
            if value := condition():
                return value
        except FailcastError as error:
            if "no jobs yet" not in str(error):
                raise
        assert time.monotonic() < deadline, f"not so after {seconds}s"
        # A costly question, asked without a rest, would take the CPU from what it waits for.
        time.sleep(min(max(0.25, time.monotonic() - began), 3))


class Service:
    """`failcast serve` or `failcast watch`, on a free port."""

    def __init__(self, store, *arguments, prefix=(), env=None):
        self.store, self._env = store, env
        self._command = [*prefix, sys.executable, "-m", "failcast", *arguments, "--store", store, "--port", 0]
        self._log = store.with_suffix(".log")
        self._log.touch()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        earlier = len(self.log)
        with self._log.open("a") as log:
            self.process = subprocess.Popen(list(map(str, self._command)), stderr=log, env=self._env)
        address = re.compile(r"Status at (\S+)")
        try:
            until(lambda: address.search(self.log, earlier) or self.process.poll() is not None)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.process.kill()
            raise
        self.link = address.search(self.log, earlier)[1]
        self.url, _, self.token = self.link.partition("?token=")
        self.http = self.client(headers={"authorization": f"Bearer {self.token}"} if self.token else {})
        return self

    __enter__ = start

    def client(self, **options):
        """One that has no token, unless it is given one."""
        return httpx.Client(base_url=self.url, timeout=120, trust_env=False, **options)

    def restart(self):
        """After `kill -9`."""
        self.process.kill()
        self.process.wait()
        self.start()

    def __exit__(self, *failure):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
        if failure[0]:
            print(self.log[-6000:])
        assert "Traceback" not in self.log, self.log[-6000:]

    def post(self, events=(), usage=(), **query):
        answer = self.http.post("/v1/events", json={"events": list(events), "usage": list(usage)}, params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def entries(self, where="true", *values):
        with opened(self.store) as decisions:
            return decisions.find(where, *values)


class Webhook:
    def __init__(self):
        self.messages, self.alive, self.refused = [], True, 0
        self.answer = lambda text: (200 if self.alive else 502, {})
        """The status and headers for a message."""
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status, headers = receiver.answer(body["text"])
                if status == 200:
                    receiver.messages.append(body["text"])
                receiver.refused += status != 200
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def mailbox():
    """A mail server on loopback: the settings that reach it, and the mails that it has taken."""
    from aiosmtpd.controller import Controller
    from aiosmtpd.handlers import Message

    mails = []

    class Inbox(Message):
        def handle_message(self, message):
            mails.append(message_from_bytes(message.as_bytes(), policy=policy.default))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    server = Controller(Inbox(), "127.0.0.1", port, ready_timeout=60)
    server.start()
    try:
        yield Mail("127.0.0.1", port, "none", sender="hpc@example.org", address="{user}@example.org"), mails
    finally:
        server.stop()


class Cluster:
    def __init__(self, script, folder):
        self._script, self.home, self.work = ROOT / "tests" / "clusters" / script, folder / "c", folder / "work"
        self.inside = [self.home / "bin" / "in-cluster"]
        """Runs the command that follows it in the cluster's network."""
        self.env = os.environ | {"PATH": f"{self.home / 'bin'}:{os.environ['PATH']}"}

    def do(self, order):
        done = subprocess.run(["bash", self._script, order, self.home], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    def run(self, *command, **options):
        options = {"env": self.env, "cwd": self.work} | options
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@needs("scheduler")
@contextmanager
def started(script, *programs):
    """A real cluster in namespaces of its own, all of whose processes, mounts and devices end with its first one."""
    path = os.pathsep.join([os.environ.get("KUBE_BIN", ""), os.environ["PATH"], "/usr/sbin"])
    present = sys.platform == "linux" and os.geteuid() == 0 and all(shutil.which(name, path=path) for name in programs)
    need(present, f"needs root, and the packages that tests/clusters/{script} lists")
    # Sockets need a short path, and jobs one that other users can reach.
    with tempfile.TemporaryDirectory(prefix="failcast-", dir="/tmp") as folder:
        cluster = Cluster(script, Path(folder))
        cluster.work.mkdir()
        cluster.work.chmod(0o1777)
        cluster.work.parent.chmod(0o755)
        try:
            try:
                cluster.do("up")
            except AssertionError:
                # On a busy machine a daemon may give up waiting for another.
                cluster.do("down")
                shutil.rmtree(cluster.home, ignore_errors=True)
                cluster.do("up")
            yield cluster
        finally:
            cluster.do("down")


@contextmanager
def exporter(metrics):
    """The address of a server on loopback that gives this text, or fails if there is none."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if metrics else 500)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(metrics.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@needs("prometheus")
@contextmanager
def prometheus(folder, targets, rules):
    """A real one that scrapes the targets every few seconds. It gives a function that asks its API."""
    program = shutil.which("prometheus", path=os.pathsep.join([os.environ.get("KUBE_BIN", ""), os.environ["PATH"]]))
    need(program, "needs Prometheus")
    config = {
        "global": {"scrape_interval": "6s", "scrape_timeout": "6s", "evaluation_interval": "1s"},
        "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "failcast", "static_configs": [{"targets": targets}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    with (log := folder / "prometheus.log").open("w") as file:
        process = subprocess.Popen([program, f"--web.listen-address={address}"], cwd=folder, stderr=file)
    try:
        until(lambda: "Server is ready" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        with httpx.Client(base_url=f"http://{address}/api/v1", timeout=60, trust_env=False) as api:
            yield lambda path, **query: api.get(path, params=query).raise_for_status().json()["data"]
    finally:
        process.kill()
        process.wait()


def pushed(trace, size):
    """A Google trace's events as a scheduler would post them, in batches."""
    for batch in trace.batches(f"""
        select job, task, epoch_us(time) / 1e6 as time, event, node, j."user", name,
               priority, scheduling_class, cpus, memory
        from {trace.tables["events"]} e join {trace.jobs} j using (job)
        where event <> 'update' order by e.time, seq"""):
        for start in range(0, len(batch), size):
            yield batch.slice(start, size).to_pylist()
