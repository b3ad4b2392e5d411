"""The status page in a browser, and the metrics in Prometheus, beside what the commands say of the same store."""

import json
import re
import threading
import time
from contextlib import closing, contextmanager

import httpx
import pytest
import uvicorn
import yaml
from prometheus_client.parser import text_string_to_metric_families

import failcast
from failcast import words
from failcast.analysis.queues import MOST_QUEUES, queues
from failcast.config import Prices
from failcast.live.events.records import as_row
from failcast.live.schedulers import Node, Poll
from failcast.live.service import runner, survey
from failcast.live.settings import Settings
from failcast.live.web import app
from failcast.report.assembly import build_report
from failcast.report.status.store import views
from services import Service, exporter, prometheus, until
from support import ROOT, SOURCE, at, record, trace_from

MINUTE, HOUR = 60, 3600
END = 30 * HOUR
NASTY = '<img src=x onerror=alert(1)> & "/?#'
SICK = """failcast_healthy 0
failcast_last_event_timestamp_seconds 1
failcast_survey_lag_seconds 5000
failcast_unsent_messages 2
"""


def run(job, start, seconds, ending, node=None, **facts):
    facts = {"user": "ada", "name": job, "cpus": 4, "queue": "batch", "node": node} | facts
    began = {"job": job, "event": "start", "time": at(start).isoformat(), **facts}
    ended = {"job": job, "event": ending, "time": at(start + seconds).isoformat(), "exit_code": int(ending == "fail")}
    return [began, ended] if ending else [began]


def loop(job, start, tries=6, **facts):
    """Ends in a retry that is still running."""
    return [
        change
        for n in range(tries + 1)
        for change in run(job, start + MINUTE * n, 30, "fail" if n < tries else None, **facts)
    ]


def ordinary(n):
    return {"user": f"user{n % 20}", "name": f"{chr(97 + n % 20)}-model", "queue": ("batch", "gpu")[n % 2]}


def history():
    """All but the late loop."""
    runs = [run(f"good{n}", 240 * n, 100, "finish", f"n{3 + n % 8}", **ordinary(n)) for n in range(440)]
    runs += [run(f"victim{n}", 24 * HOUR + 100 * n, 5, "fail", "n2", **ordinary(n)) for n in range(100)]
    runs += [run(f"night{n}", HOUR * n, 90, "fail", name="nightly", user="bob") for n in range(30)]
    runs += [loop("recovered", 20 * HOUR), loop("cured", 20 * HOUR), run("cured", 21 * HOUR, 0, "finish")[1:]]
    runs += [run("bare", END - MINUTE * n, 0, "fail")[1:] for n in range(12)]
    runs += [loop(NASTY, END - 7 * MINUTE, user=NASTY)]
    for job in range(50):
        owner = {"user": f"victim{job % 30}", "name": f"{chr(97 + job % 25)}{'x' * (job // 25)}-sim"}
        for n in range(10):
            runs += [run(f"all{job}", END - MINUTE * (10 - n) + job, 8, "fail", f"n{3 + (job + n) % 8}", **owner)]
    return sorted((change for some in runs for change in some), key=lambda change: change["time"])


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("status") / "store", "serve") as running:
        running.post(history())
        assert running.post(loop("late", END - 6 * MINUTE)[-1:])["advice"] == []
        assert running.post(loop("late", END - 6 * MINUTE)[:-1])["advice"] == []
        running.restart()
        yield running


@pytest.fixture(scope="module")
def found(service):
    """What the commands find."""
    with failcast.load(service.store) as trace:
        return {
            "loops": failcast.loops(trace, most=1000).incidents,
            "nodes": failcast.nodes(trace).suspects,
            "report": build_report(trace, studies=()),
            "explained": failcast.explain(trace, "late"),
        }


@pytest.fixture(scope="module")
def tab(browser):
    with browser.new_page() as page:
        page.set_default_timeout(90_000)
        yield page


@pytest.fixture
def opened(tab):
    """Opens a link, and fails the test if a script fails or anything pops up."""
    trouble = []
    tab.on("pageerror", lambda error: trouble.append(error))
    tab.on("dialog", lambda dialog: trouble.append(dialog))

    def open_page(link, width=1280):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(link)
        return tab

    yield open_page
    assert trouble == []


@pytest.fixture
def page(opened, service, found):
    page = opened(service.link)
    page.wait_for_selector("#loops")
    return page


def rows(page, section):
    """The rows that show, as the first line of each cell by its heading."""
    return page.eval_on_selector_all(
        f"#{section} tbody tr:visible",
        """rows => rows.map(row => Object.fromEntries([...row.cells].map(cell => [
            row.closest("table").rows[0].cells[cell.cellIndex].textContent,
            cell.innerText.split("\\n")[0].trim()])))""",
    )


def shown_job(loop):
    return "night29" if loop.shape == "resubmitted" and loop.user == "bob" else loop.job


def test_it_lists_every_loop_that_loops_finds_with_the_same_counts(page, found):
    now = {row["Job"]: int(row["Failures"]) for row in rows(page, "loops")}
    assert now == {shown_job(loop): loop.failures for loop in found["loops"] if loop.ongoing}
    assert [now.pop(f"all{job}") for job in range(50)] == [10] * 50
    assert sorted(now.values()) == [6, 6, 30]
    assert now["late"] == 6
    assert "At the alarm: failed 10 times" in page.locator("#loops tr", has_text="all49").text_content()

    page.click("nav >> text=Loops")
    page.wait_for_url("**/loops")
    states = {row["Job"]: row["State"] for row in rows(page, "loops")}
    assert states == {shown_job(loop): "ongoing" if loop.ongoing else "over" for loop in found["loops"]}
    assert states["recovered"] == states["cured"] == "over"


def test_the_outage_leads_and_the_node_is_as_nodes_has_it(page, found):
    outage, node = rows(page, "site")
    assert outage["Problem"] == "Outage across the site"
    assert outage["What happened"] == "500 failures of 30 users"
    assert found["report"].overview.problems[0].kind == "outage"
    [suspect] = found["nodes"]
    assert (node["Problem"], node["What happened"]) == ("Drain n2", f"{suspect.failures} failures of 20 programs")
    assert (suspect.failures, node["Began (UTC)"]) == (100, words.moment(suspect.since))
    assert words.moment(suspect.since) == words.moment(at(24 * HOUR))
    victims = [each for each in found["report"].overview.problems if each.subject.endswith("-model")]
    assert {each.next_step for each in victims} == {"see_node"}


def test_its_problems_and_totals_are_the_reports(page, found):
    overview = found["report"].overview
    assert page.inner_text(".tiles div:has-text('Core-hours lost') .value") == words.number(
        overview.totals.lost_compute
    )
    assert page.title() == f"{sum(problem.ongoing for problem in overview.problems)} problems · failcast"
    page.click("nav >> text=Problems")
    page.wait_for_url("**/problems")
    listed = page.eval_on_selector_all("tbody tr:visible", "rows => rows.map(row => row.dataset.row)")
    assert listed == [problem.id for problem in overview.problems]
    page.click("text=Outage across the site")
    page.wait_for_url("**/problem?id=*")
    assert page.locator("a[href^='job?id=all']:visible").count() == 50


def test_failures_without_a_start_are_a_problem(page):
    page.fill("#search", "bare")
    assert "12 failures" in page.inner_text("#problems tbody tr:visible")
    assert "No start is known for 12 failures" in page.inner_text("#notes")


def test_a_loop_whose_events_came_late_is_advised_on_once_after_a_restart(service):
    assert [(entry.action, entry.failures) for entry in service.entries("job = 'late'")] == [("hold", 6)]
    assert len(service.entries("job = 'all0' and shape is not null")) == 1


def test_search_leads_to_a_jobs_page_which_says_what_explain_says(page, found):
    page.fill("#search", "bob")
    assert [row["Program"] for row in rows(page, "loops")] == ["nightly"]
    page.fill("#search", "late")
    page.press("#search", "Enter")
    page.wait_for_url("**/job?id=late")
    told = " ".join(page.inner_text("#job").split())
    assert found["explained"].advice
    assert all(" ".join(step.replace("`", "").split()) in told.replace("`", "") for step in found["explained"].advice)
    assert "There were 7 attempts: 6 failed" in told
    assert [row["Action"] for row in rows(page, "actions")] == ["hold"]
    page.fill("#search", "lame")
    page.click("text=Open job")
    assert "the nearest ids are late" in page.inner_text("#not-found")


def test_users_text_stays_text(page):
    for link in (f"a[href^='{kind}']" for kind in ("job?", "problem?", "problems?")):
        page.locator("#loops tr", has_text="<img").locator(link).click()
        page.wait_for_selector("#site", state="detached")
        assert NASTY in page.inner_text("main")
        assert page.locator("img").count() == 0
        page.go_back()


def test_on_a_phone_nothing_is_wider_than_the_screen(opened, service):
    page = opened(service.link, width=360)
    for view in ("", "problems", "nodes", "actions", "job?id=late"):
        page.goto(service.url + view)
        page.wait_for_selector("main table")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view


def samples(service):
    """Once they count all that the store holds."""
    text = until(lambda: "survey_lag_seconds 0.0" in (text := service.http.get("/metrics").text) and text, 300)
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def test_the_metrics_add_up_to_the_reports_totals(service, found):
    scraped, totals = samples(service), found["report"].overview.totals

    def total(name, **labels):
        return sum(
            each.value for each in scraped if each.name == f"failcast_{name}" and labels.items() <= each.labels.items()
        )

    assert (total("attempts"), total("failures", outcome="failed")) == (totals.attempts, totals.failures)
    assert total("lost_core_seconds") / 3600 == pytest.approx(totals.lost_compute)
    assert total("core_seconds") / 3600 == pytest.approx(totals.compute)
    assert total("lost_core_seconds", queue="gpu", cause="error") == pytest.approx(50 * 5 * 4)
    assert (total("looping_jobs"), total("suspect_nodes"), total("ongoing_problems", kind="outage")) == (53, 1, 1)


def test_an_update_keeps_the_readers_place(page, service):
    page.fill("#search", "failed")
    page.click("#loops th >> text=Job")
    row = page.locator("#loops tr", has=page.locator("text='all30'"))
    row.locator("summary").click()
    row.evaluate("row => row.scrollIntoView({block: 'center'})")
    before = row.bounding_box()["y"]
    assert page.evaluate("scrollY") > 500

    service.post(loop("aaa", END - 7 * MINUTE, name="fresh"))
    page.wait_for_selector("#loops >> text=fresh")
    assert row.bounding_box()["y"] == pytest.approx(before, abs=1.5)
    assert row.evaluate("row => row.querySelector('details').open && row.contains(document.activeElement)")
    assert page.input_value("#search") == "failed"
    assert [each["Job"] for each in rows(page, "loops")][1:3] == ["aaa", "all0"]


def test_the_dashboards_queries_and_the_alerts_in_prometheus(service, tmp_path):
    dashboard = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())
    rules_file, instance = ROOT / "deploy/prometheus-rules.yaml", httpx.URL(service.url).netloc.decode()
    names = {sample.name for sample in samples(service)}
    assert set(re.findall(r"failcast_\w+", rules_file.read_text() + json.dumps(dashboard))) <= names

    with exporter(SICK) as sick, exporter("") as dead, prometheus(tmp_path, [instance, sick, dead], rules_file) as ask:

        def values(query):
            for name, value in {"$instance": instance, "$queue": ".*", "$__range": "1d"}.items():
                query = query.replace(name, value)
            return [float(each["value"][1]) for each in ask("query", query=query)["result"]]

        def raised(of=instance):
            labels = (alert["labels"] for alert in ask("alerts")["alerts"])
            return {each["alertname"] for each in labels if each["instance"] == of}

        until(lambda: values("failcast_lost_core_seconds"))
        service.post(run("big", END - 2 * HOUR, HOUR, "fail", cpus=500, gpus=8, queue="gpu"))
        until(lambda: "FailcastQueueLosingCompute" in raised(), 300)
        panels = {panel["title"]: values(panel["targets"][0]["expr"]) for panel in dashboard["panels"]}
        assert all(panels.values())
        assert panels["Core-hours lost"] == panels["Core-hours lost, by cause"] == [pytest.approx(500)]
        assert (panels["GPU-hours lost"], panels["Failures in the past hour, by cause"]) == ([8], [1])
        cluster, own = yaml.safe_load(rules_file.read_text())["groups"]
        # On a busy machine one scrape may time out.
        assert raised() - {"FailcastDown"} == {rule["alert"] for rule in cluster["rules"]}
        until(lambda: raised(dead) == {"FailcastDown"})
        until(lambda: raised(sick) == {rule["alert"] for rule in own["rules"]} - {"FailcastDown"})
        assert {rule["health"] for group in ask("rules")["groups"] for rule in group["rules"]} == {"ok"}


def test_no_log_raises_the_number_of_series():
    with trace_from([record(n, "failed", n, n + 36, queue=f"q{n}", cause="error") for n in range(100)]) as trace:
        found = queues(trace)
    assert list(found) == sorted(["other", *(f"q{n}" for n in range(MOST_QUEUES))])
    assert found["other"].lost["failed", "error"].core_hours == pytest.approx((100 - MOST_QUEUES) / 100)


class Scheduler:
    """Tells the same at every poll."""

    source = SOURCE

    def __init__(self):
        self.records, self.drained, self.cluster = [], False, self

    def nodes(self):
        return {"n2": Node("n2", frozenset(), not self.drained, None)}

    def begin(self, *_):
        pass

    def wait(self, _):
        time.sleep(0.2)

    def errors(self, *_):
        return {}

    def poll(self):
        return Poll([as_row({"key": str(n), "task": "", "seq": n, **row}) for n, row in enumerate(self.records)])


@contextmanager
def served(store, scheduler=None, **settings):
    """In this process, so that a test can reach its clock."""
    service = runner.Service(Settings(store, store / "model.json", port=0, **settings), scheduler, scheduler)
    server = uvicorn.Server(uvicorn.Config(app.application(service), log_level="error", lifespan="off", ws="none"))
    with app.listen(service.settings, any_port=False) as listener, service.running():
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield service, f"http://127.0.0.1:{listener.getsockname()[1]}/?token={service.token}"
        finally:
            server.should_exit = True
            thread.join()


def slurm_records():
    def attempt(job, outcome, start, node, **facts):
        return record(
            job, outcome, start, start + 5, ran=True, nodes=[node], exit_code=int(outcome == "failed"), **facts
        )

    records = [attempt(n, "finished", 60 * n, f"n{3 + n % 4}", **ordinary(n)) for n in range(100)]
    records += [attempt(200 + n, "failed", 5000 + 30 * n, "n2", **ordinary(n)) for n in range(20)]
    records += [attempt(777, "failed", 5800 + 20 * n, f"n{3 + n % 4}", name="broken") for n in range(6)]
    return [
        *records,
        record(777, "pending", 5920, name="broken", started_at=None, ran=False, wait_reason="JobHeldUser"),
    ]


def test_from_empty_to_a_held_job_and_a_drained_node_and_then_stale_and_cut_off(opened, tmp_path):
    site = {"timezone": "Asia/Tokyo", "prices": Prices(1, 0, "$"), "interval": 1}
    with served(tmp_path, scheduler := Scheduler(), **site) as (service, link):
        page = opened(link)
        assert (page.inner_text("#feed strong"), page.title()) == ("No events yet.", "No events · failcast")
        assert "No problem" not in page.inner_text("main")
        scheduler.records = slurm_records()
        page.wait_for_selector("#loops")
        assert re.match("Events are arriving.*The scheduler answered", page.inner_text("#feed.live"))
        assert page.inner_text("#site td code") == "scontrol update NodeName=n2 State=DRAIN Reason=failcast"
        [held] = rows(page, "loops")
        assert (held["Job"], held["State"], held["Last failure (Asia/Tokyo)"]) == ("777", "held", "2026-01-01 10:38")
        assert page.inner_text(".tiles div:has-text('Crash loops now') .value") == "0"
        assert "Money lost" in page.inner_text(".tiles")
        scheduler.drained = True
        page.wait_for_selector("#site >> text=Node n2 is out of service")
        assert "Drain n2" not in page.inner_text("main")
        assert page.inner_text(".tiles div:has-text('Nodes to drain') .value") == "0"
        service.intake.arrived_at -= 3 * HOUR
        page.wait_for_selector("#feed.stale >> text=no event has arrived for 3 h")
    page.wait_for_selector("#feed.down >> text=The service is not answering")
    assert page.title() == "No answer · failcast"
    with failcast.load(tmp_path) as trace:
        assert [(loop.job, loop.held, loop.ongoing) for loop in failcast.loops(trace).incidents] == [
            ("777", True, False)
        ]


def test_a_store_with_no_problem_says_so():
    with trace_from([record(1, "finished", 0, 60)]) as trace:
        assert "No problem is ongoing" in views(build_report(trace, studies=()), (), 0, None)["now"]


def test_of_a_large_store_it_shows_the_latest_attempts_and_says_so(service, monkeypatch):
    monkeypatch.setattr(survey, "SURVEYED_ATTEMPTS", 600)
    with closing(survey.Worker(service.store, Prices(), None)) as worker:
        surveyed = worker.survey()
    since = re.search(r"--since (\S+)</code>", surveyed.views["loops"])[1]
    with failcast.load(service.store, since=since) as trace:
        jobs = {loop.job for loop in failcast.loops(trace, most=1000).incidents}
    assert "recovered" not in jobs
    assert surveyed.views["loops"].count('data-row="loop-') == len(jobs)
    assert sum(queue.used.attempts for queue in surveyed.queues.values()) > 1000
