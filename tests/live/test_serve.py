import asyncio
import json
import random
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from click.testing import CliRunner
from starlette.responses import PlainTextResponse

import failcast as api
from failcast.cli.app import app
from failcast.live.service import runner
from failcast.live.settings import Settings, stored_token
from failcast.live.web.guard import LARGEST_BODY, Guard
from services import Service, Webhook, until
from support import T0, failcast, need, outcomes, sql

NASTY = "<img src=x onerror=alert(1)> <!channel> $(touch x)\x1b[2J"
TOKEN = "0123456789abcdef"


def event(job, kind, second, **more):
    return {"job": job, "event": kind, "time": (T0 + timedelta(seconds=second)).isoformat(), **more}


def loop(job, tries, first=0, **more):
    """Attempts of ten seconds on changing nodes, which all exit 42."""
    return [
        change
        for n in range(first, first + tries)
        for change in (
            event(job, "start", 20 * n, node=f"{job}-{n}", cpus=2, **{"user": "ada", "name": job} | more),
            event(job, "fail", 20 * n + 10, exit_code=42, task=more.get("task", "")),
        )
    ]


def stored(store):
    with api.load(store) as trace:
        return outcomes(trace)


@pytest.fixture(scope="module")
def hook():
    with Webhook() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def service(tmp_path_factory, hook):
    with Service(tmp_path_factory.mktemp("live") / "store", "serve", "--webhook", hook.url) as running:
        yield running


def test_a_loop_is_advised_on_once_and_a_recovery_never(service):
    assert service.post([*loop("once", 1), event("once", "start", 30), event("once", "finish", 40)])["advice"] == []
    assert service.post(loop("always", 2))["advice"] == []
    answer = service.post(loop("always", 6, first=2))
    [advice] = answer["advice"]
    assert (advice["action"], advice["job"], advice["status"]) == ("hold", "always", "advised")
    assert "exit code 42" in advice["reason"]
    assert "failcast train" in answer["risks_note"]
    assert service.http.get("/v1/advice", params={"after": advice["id"] - 1}).json() == [advice]
    assert advice["reason"] in service.log
    assert advice["reason"] in failcast("actions", "--store", service.store, "--advice").stdout
    assert "nothing to undo" in failcast("undo", advice["id"], "--store", service.store, ok=False).stderr


def test_duplicate_late_and_malformed_events(service):
    good = loop("odd", 2)
    bad = [
        None,
        {"job": "odd"},
        event("odd", "explode", 1),
        event("odd", "start", 1, cpus=-1),
        event("odd", "start", 1, cpus=float("nan")),
        event("odd", "start", 1, priority=2**70),
        event("odd", "start", 1, user="\ud800"),
        event("odd", "start", 1, cores=2),
        event("odd", "start", 10**11),
        event("", "start", 1),
    ]
    body = json.dumps({"events": [*bad, good[1], good[1]]})
    answer = service.http.post("/v1/events", content=body, headers={"content-type": "application/json"}).json()
    assert (answer["accepted"], answer["duplicates"]) == (1, 1)
    assert [item["index"] for item in answer["rejected"]] == list(range(len(bad)))
    assert [service.post(good)[count] for count in ("accepted", "accepted")] == [3, 0]
    with api.load(service.store) as trace:
        rows = sql(trace, "select outcome, elapsed from attempts where job = 'odd'")
    assert rows == [{"outcome": "failed", "elapsed": 10}] * 2


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"events": NaN}', b'{"\\ud800": 1}', b"[" * 10**5, b"\xff\xfe"], ids=len
)
def test_a_malformed_request_is_refused(service, body):
    answer = service.http.post("/v1/events", content=body, headers={"content-type": "application/json"})
    assert answer.status_code in (400, 422)


def test_an_oversized_request_is_refused_before_it_is_sent(service):
    address = httpx.URL(service.url)
    with socket.create_connection((address.host, address.port), timeout=30) as connection:
        head = f"host: localhost\r\nauthorization: Bearer {service.token}\r\ncontent-length: 9999999999"
        connection.sendall(f"POST /v1/events HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)
    unannounced = (b" " * 2**20 for _ in range(1 + LARGEST_BODY // 2**20))
    answer = service.http.post("/v1/events", content=unannounced, headers={"content-type": "application/json"})
    assert answer.status_code == 413


def test_one_message_per_incident_outlasts_a_dead_webhook(service, hook):
    hook.alive = False
    service.post(change for task in "abc" for change in loop("array", 5, task=task, name=NASTY))
    until(lambda: hook.refused)
    service.post(loop("array", 5, first=5, task="a"))
    hook.alive = True
    until(lambda: "failcast_unsent_messages 0.0" in service.http.get("/metrics").text)
    [message] = [text for text in hook.messages if "job array" in text]
    assert "&lt;!channel&gt;" in message
    assert hook.url not in service.log
    assert "\x1b" not in service.log


def test_metrics_name_no_job_and_the_spec_describes_the_events(service):
    service.post(loop("secret", 5))
    metrics = until(lambda: "failcast_survey_lag_seconds 0.0" in (text := service.http.get("/metrics").text) and text)
    assert "secret" not in metrics
    assert "ada" not in metrics
    assert "failcast_looping_jobs 0" not in metrics
    assert "failcast_healthy 1" in metrics
    assert service.http.get("/healthz").text == "ok\n"
    spec = service.http.get("/openapi.json").json()
    assert spec["components"]["schemas"]["Change"]["required"] == ["job", "time", "event"]


def test_another_page_cannot_drive_the_service(service, hook, browser):
    page = browser.new_page()
    page.goto(service.link, timeout=120_000)
    assert (page.url, page.evaluate("document.cookie")) == (service.url, "")
    page.goto(hook.url)
    for mode, kind in (("no-cors", "text/plain"), ("cors", "application/json")):
        request = {"method": "POST", "mode": mode, "credentials": "include", "headers": {"content-type": kind}}
        request["body"] = json.dumps({"events": loop("forged", 1)})
        page.evaluate(
            "([url, request]) => fetch(url, request).then(() => 0, () => 0)", [f"{service.url}v1/events", request]
        )
    page.close()
    assert service.post(loop("forged", 1))["duplicates"] == 0


def test_without_the_token_only_health_and_metrics_answer(service):
    paths = ("/", "/v1/risks", "/v1/advice", "/openapi.json", "/?token=wrong", "/?token=", "/healthz", "/metrics")
    pages = ("/problems", "/loops", "/nodes", "/actions", "/problem?id=1", "/job?id=1", "/pulse", "/status.js")
    with service.client() as stranger:
        assert [stranger.get(path).status_code for path in (*pages, *paths)] == [401] * 14 + [200] * 2
        assert stranger.get("/metrics", headers={"host": "rebound.example"}).status_code == 401
        assert stranger.get("/", headers={"authorization": "Bearer wrong"}).status_code == 401
        assert stranger.post("/v1/events", json={"events": loop("posed", 1)}).status_code == 401
        assert stranger.get("/", auth=("anyone", service.token)).status_code == 200
    assert service.http.post("/v1/events", json={}, headers={"origin": service.url}).status_code == 403
    assert service.post(loop("posed", 1))["accepted"] == 2


def test_off_loopback_the_metrics_need_the_token():
    async def codes():
        transport = httpx.ASGITransport(Guard(PlainTextResponse("ok"), TOKEN, on_loopback=False))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return [(await client.get(path)).status_code for path in ("/metrics", "/healthz")]

    # Playwright may have left an event loop running in this thread.
    with ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, codes()).result() == [401, 200]


def test_the_link_gives_a_cookie_that_only_reads(service):
    with service.client() as browser:
        answer = browser.get(service.link)
        assert (answer.status_code, answer.headers["location"]) == (303, "/")
        cookie, *attributes = answer.headers["set-cookie"].split("; ")
        assert attributes == ["HttpOnly", "Path=/", "SameSite=lax"]
        assert service.token not in cookie
        assert browser.get("/v1/advice").status_code == 200
        assert browser.post("/v1/events", json={}).status_code == 401
        as_token = {"authorization": f"Bearer {cookie.partition('=')[2]}"}
        assert browser.post("/v1/events", json={}, headers=as_token).status_code == 401


def test_the_stores_token_is_private_and_outlasts_a_restart(tmp_path):
    file = tmp_path / "store" / "failcast-token"
    with Service(tmp_path / "store", "serve") as service:
        first = service.token
        service.restart()
        assert service.token == first == file.read_text().strip()
    assert (len(first), file.stat().st_mode & 0o777) == (48, 0o600)
    file.write_text("")
    with pytest.raises(api.FailcastError, match="damaged: delete it"):
        stored_token(file.parent)
    file.chmod(0o640)
    with pytest.raises(api.FailcastError, match="open to another account: delete it"):
        stored_token(file.parent)
    file.unlink()
    assert stored_token(file.parent) != first


def test_a_given_token_is_neither_printed_nor_stored_and_has_its_own_cookie(service, tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\r\n")
    with Service(tmp_path / "store", "serve", "--token-file", tmp_path / "token") as other, other.client() as browser:
        browser.get(service.link)
        assert browser.get("/").status_code == 401
        browser.get("/", params={"token": TOKEN})
        assert [browser.get(each.url).status_code for each in (service, other)] == [200, 200]
        other.http.headers["authorization"] = f"Bearer {TOKEN}"
        assert other.post(loop("a", 1))["accepted"] == 2
    assert TOKEN not in other.log
    assert not (other.store / "failcast-token").exists()


def test_bad_options_are_refused_in_one_line(service, tmp_path):
    def refusal(*arguments, store=tmp_path / "store"):
        error = CliRunner().invoke(app, [*map(str, arguments), "--store", str(store)]).exception
        assert isinstance(error, api.FailcastError)
        return str(error)

    (tmp_path / "short").write_text("\n")
    assert "at least 16 characters" in refusal("serve", "--token-file", tmp_path / "short")
    assert "--act delete" in refusal("watch", "slurm", "--act", "hold,delete")
    assert "no `failcast watch`" in refusal("actions")
    assert "only advises" in refusal("undo", 1, store=service.store)
    with pytest.raises(api.FailcastError, match="another failcast service"):
        runner.Service(Settings(service.store, service.store / "model.json"))
    taken = ("--port", httpx.URL(service.url).port)
    assert "cannot listen" in failcast("serve", *taken, "--store", tmp_path / "store", ok=False, timeout=60).stderr


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "store"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", folder]
    need(sys.platform == "linux" and not subprocess.run(mount, check=False).returncode, "needs the right to mount")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_fails_the_health_check_until_there_is_room(small_disk):
    batch = [change for n in range(200) for change in loop(f"job{n}", 1)]
    with Service(small_disk, "serve") as service, service.client() as stranger:
        service.post(loop("before", 2))
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(4 << 20))
        assert service.http.post("/v1/events", json={"events": batch}).status_code == 503
        until(lambda: "Trouble writing to the store" in service.log)
        answer = stranger.get("/healthz")
        assert answer.status_code == 503
        assert answer.text.startswith("the store cannot be written (database or disk is full): check")
        assert "failcast_healthy 0.0" in stranger.get("/metrics").text
        assert "Unhealthy: the store cannot be written" in service.http.get("/").text

        (small_disk / "filler").unlink()
        until(lambda: stranger.get("/healthz").status_code == 200)
        assert [advice["job"] for advice in service.post(loop("before", 1, first=2))["advice"]] == ["before"]
        assert service.post(batch)["accepted"] == 400
    assert stored(small_disk) == {"failed": 203}


def test_an_event_from_tomorrow_is_rejected_and_stretches_nothing(service):
    now = datetime.now(UTC)
    answer = service.post([{"job": "early", "event": "fail", "time": (now + timedelta(hours=23)).isoformat()}])
    assert (answer["accepted"], [item["index"] for item in answer["rejected"]]) == (0, [0])
    service.post(loop("punctual", 1))
    with api.load(service.store) as trace:
        assert trace.end < now


def test_kill_9_at_random_moments_loses_no_event_and_repeats_no_advice(tmp_path):
    jobs, moments = [f"job{n}" for n in range(60)], random.Random(1)
    # With nodes, so many programs failing at once would be taken for an outage.
    batches = [
        [change | {"node": None} for job in jobs[k::6] for change in loop(job, 1, n, user=job)]
        for n in range(5)
        for k in range(6)
    ]
    with Service(tmp_path / "store", "serve") as service:
        for number, batch in enumerate(batches):
            if number not in (9, 15):
                service.post(batch)
                continue
            killer = threading.Timer(moments.uniform(0, 0.02), service.process.kill)
            killer.start()
            try:
                acknowledged = bool(service.post(batch))
            except httpx.TransportError:
                acknowledged = False
            killer.join()
            service.restart()
            if not acknowledged:
                service.post(batch)
        advice = service.http.get("/v1/advice").json()
    assert stored(service.store) == {"failed": 5 * len(jobs)}
    assert sorted(item["job"] for item in advice) == sorted(jobs)
    assert all("failed 3 times" in item["reason"] for item in advice)


def test_a_model_is_picked_up_and_its_risks_are_those_of_predict(tmp_path):
    history = [
        event(f"j{n}", kind, 600 * n + offset, user="ada", name=name, cpus=1, node=f"n{n % 7}")
        for n in range(400)
        for name in [("sound", "sound", "shaky")[n % 3]]
        for kind, offset in (("submit", 0), ("start", 1), ("fail" if name == "shaky" and n % 5 else "finish", 100))
    ]
    now = [event(name, "start", 600 * 400, user="ada", name=name, cpus=1) for name in ("sound", "shaky")]
    with Service(tmp_path / "store", "serve") as service:
        assert service.post(history, risks="fresh")["risks"] == []
        with api.load(service.store) as trace:
            api.train(trace, horizon="1h", output=service.store / "model.json")
        risks = service.post(now, risks="fresh")["risks"]
        assert [risk["job"] for risk in risks] == ["shaky", "sound"]
        assert risks[0]["risk"] > 2 * risks[1]["risk"]
        assert service.http.get("/v1/risks").json()["risks"] == risks
        shown = service.http.get("/").text.partition('id="risks"')[2].partition("</section>")[0]
        assert "Scored at" in shown
        assert [risk["job"] in shown for risk in risks] == [risk["at_risk"] for risk in risks]
        with api.load(service.store) as trace:
            predicted = api.predict(trace, service.store / "model.json")
        assert predicted.select(list(risks[0])).to_pylist() == risks
        (service.store / "model.json").write_text("{")
        assert "damaged" in service.post(risks="fresh")["risks_note"]
