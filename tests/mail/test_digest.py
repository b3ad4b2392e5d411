"""The digest, against a real SMTP server on loopback."""

import json
import socket
import ssl
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from functools import cache

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st

import failcast
from failcast.cli.app import app
from failcast.config import Config, Floor, Mail, Prices, read_config
from failcast.errors import FailcastError
from failcast.mail import digest as digests
from failcast.mail.addresses import address_of
from failcast.mail.messages import file_name, message
from failcast.mail.smtp import PASSWORD_VARIABLE, Outage, Server
from failcast.problems import programs
from failcast.report.mail import Letter
from support import record, trace_from

HOUR, DAY = 3600, 86400
NOW = datetime(2026, 1, 12, tzinfo=UTC)
SITE = Mail(sender="HPC <hpc@example.org>", operator="ops@example.org", address="{user}@example.org", security="none")
ODD_NAME = "sïm\r\nBcc: x@example.org\n.\n=?utf-8?q?=0ACc:_y@example.org?= {{ 7 * 7 }}"


class Inbox:
    """`replies` has what to say to an address, at `RCPT` or after the text. `on_text` is called once it is taken."""

    def __init__(self):
        self.mails, self.replies, self.on_text = [], {}, lambda server: None

    async def handle_RCPT(self, server, session, envelope, address, options):
        if (reply := self.replies.get(("RCPT", address))) == "hang up":
            server.transport.abort()
        envelope.rcpt_tos.append(address)
        return reply or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        [address] = envelope.rcpt_tos
        if reply := self.replies.get(("DATA", address)):
            return reply
        self.mails.append((address, message_from_bytes(envelope.content, policy=policy.default)))
        self.on_text(server)
        return "250 OK"

    @property
    def owners(self):
        return [address.partition("@")[0] for address, _ in self.mails if address != SITE.operator]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    return tmp_path / "state/failcast/failcast-mailed.json"


@pytest.fixture
def serve():
    with ExitStack() as servers:

        def start(**options):
            inbox = Inbox()
            controller = Controller(inbox, "127.0.0.1", free_port(), server_hostname="test", **options)
            controller.start()
            servers.callback(controller.stop)
            inbox.settings = replace(SITE, host="127.0.0.1", port=controller.port)
            return inbox

        yield start


@pytest.fixture
def inbox(serve):
    return serve()


@pytest.fixture(scope="module")
def trace():
    def lost(job, user, cpus, outcome="failed", day=9, **columns):
        return record(job, outcome, day * DAY, day * DAY + HOUR, user=user, cpus=float(cpus), **columns)

    return trace_from(
        [
            lost(1, "ada", 900, cause="out_of_memory", memory=8.0, requested_memory=8.0),
            lost(2, "ada", 150, name="other"),
            lost(3, "bob", 800, name=ODD_NAME),
            lost(4, "cy", 700, account="guests"),
            lost(5, "small", 1),
            lost(6, "evicted", 500, "evicted"),
            lost(7, "unlucky", 500, cause="node_failure"),
            lost(8, "earlier", 500, day=0),
        ]
    )


@pytest.fixture(scope="module", autouse=True)
def _analyse_once():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("clipped", "triage"):
            patch.setattr(digests, name, cache(getattr(digests, name)))
        yield


@pytest.fixture
def run(trace, tmp_path):
    def run(settings, send=True, now=NOW, trace=trace, exempt=(), **changes):
        config = Config(mail=replace(settings, **changes), exempt=exempt, prices=Prices(0.5, 0, "$"))
        return digests.digest(trace, config, None, None, send, tmp_path / "out", now)

    return run


def statuses(result):
    return {notice.owner: notice.status for notice in result.notices}


def test_each_owner_gets_one_mail_with_their_own_jobs_cost_and_fix(run, inbox):
    result = run(inbox.settings)
    assert statuses(result) == {"ada": "sent", "bob": "sent", "cy": "sent"}
    assert [len(notice.problems) for notice in result.notices] == [2, 1, 1]
    mails = dict(inbox.mails)
    body = mails["ada@example.org"].get_content()
    assert all(fact in body for fact in ("--mem=16G", "900 core-hours", "$450"))
    assert "bob" not in body
    summary = mails[SITE.operator].get_content()
    assert all(name in summary for name in ("ada@example.org", "unlucky", "evicted"))


def test_a_job_name_stays_text(run, inbox):
    run(inbox.settings)
    mails = dict(inbox.mails)
    assert mails["bob@example.org"].keys() == mails["ada@example.org"].keys()
    assert "sïm  Bcc: x@example.org" in mails["bob@example.org"]["Subject"]
    assert "{{ 7 * 7 }}" in " ".join(mails["bob@example.org"].get_content().split())


@given(st.text() | st.text("ab.@,<> \n%!+|/-"))
@example("ada\n")
def test_no_user_name_reaches_another_mailbox_or_folder(name):
    address = address_of(name, SITE)
    assert address is None or (address.username, address.domain) == (name, "example.org")
    assert not address or not set(name) & set("@,<> \n%!+|/")
    assert set(file_name(name)) <= set("abcdefghijklmnopqrstuvwxyz0123456789_.-+")
    assert file_name(name + "A") != file_name(name + "a")


def test_an_account_gets_mail_only_by_an_exception(run):
    accounts = trace_from([record(n, "failed", 0, HOUR, user=None, account=f"lab{n}", cpus=200.0) for n in (1, 2)])
    result = run(SITE, send=False, trace=accounts, addresses={"lab1": "pi@example.org"})
    assert {each.owner: each.address for each in result.notices} == {"lab1": "pi@example.org", "lab2": None}


def test_exemptions_and_the_floor(run):
    result = run(SITE, False, exempt=("account=gue*", "name=sim"), floor=Floor(compute=1))
    assert statuses(result) == {"ada": "written", "bob": "written", "small": "written", "cy": "exempt"}
    result = run(replace(SITE, exempt=("a*",)), False, exempt=("user=bob",))
    assert statuses(result) == {"cy": "written", "ada": "exempt", "bob": "exempt"}


def test_nobody_is_blamed_for_a_bad_node_or_for_rare_failures(run):
    def job(n):
        bad = n % 10 == 0
        fails = bad or (n < 400 and n % 4 == 1)
        user, node = ("ada" if n % 4 == 1 else f"u{n % 7}"), "bad" if bad else f"n{n % 9}"
        return record(n, "failed" if fails else "finished", 60 * n, 60 * n + 5, user=user, nodes=[node], exit_code=1)

    rare = [record(f"r{n}", "finished" if n % 12 else "failed", 60 * n, 60 * n + 5, user="rare") for n in range(150)]
    result = run(SITE, send=False, trace=trace_from([*map(job, range(1000)), *rare]))
    assert statuses(result) == {"ada": "written"}
    assert "NodeName=bad" in result.summary.body


def test_an_owner_is_quoted_their_own_error_and_the_operator_the_sites(run, inbox):
    def failure(job, end, user, kind, line):
        error = {"error_kind": kind, "error_signature": line, "error_line": line, "error_fix": f"Mend {kind}."}
        return record(job, "failed", end - 60, end, user=user, cause="error", **error)

    own = [failure(n, n * 8 * HOUR, "ada", "missing_software", "No module named 'torch'") for n in range(1, 30)]
    outage = [failure(f"l{n}", 9 * DAY + n * 30, f"u{n % 6}", "license", "No licence") for n in range(90)]
    run(inbox.settings, trace=trace_from([*own, *outage]))
    bodies = {address: " ".join(mail.get_content().split()) for address, mail in inbox.mails}
    assert inbox.owners == ["ada"]
    assert all(fact in bodies["ada@example.org"] for fact in ("No module named 'torch'", "Mend missing_software."))
    assert [address for address, body in bodies.items() if "No licence" in body] == [SITE.operator]


def test_the_reports_cap_drops_no_owner(run, monkeypatch):
    monkeypatch.setattr(programs, "MOST", 1)
    assert len(run(SITE, send=False, floor=Floor(compute=600)).notices) == 3


def test_a_rehearsal_leaves_only_its_own_private_files(run, inbox, tmp_path, state):
    out = tmp_path / "out"
    run(inbox.settings, send=False)
    run(inbox.settings, send=False, exempt=("user=bob",))
    assert sorted(path.name for path in out.glob("*.eml")) == ["operator.eml", "to-ada.eml", "to-cy.eml"]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (out, *out.iterdir())} == {0}
    assert (inbox.mails, state.exists()) == ([], False)
    (out / ".failcast-digest").unlink()
    with pytest.raises(FailcastError, match="other files"):
        run(SITE, send=False)


def test_a_problem_is_told_again_only_after_the_quiet_period(run, inbox):
    run(inbox.settings, floor=Floor(compute=850))
    again = run(inbox.settings, now=NOW + timedelta(days=21))
    assert [problem.compute for problem in again.notices[0].problems] == [150]
    assert "4 new, 1 still there, 0 gone" in " ".join(again.summary.body.split())
    assert statuses(run(inbox.settings, now=NOW + timedelta(days=28))) == {"ada": "sent", "bob": "quiet", "cy": "quiet"}
    assert inbox.owners == ["ada", "ada", "bob", "cy", "ada"]


@pytest.mark.parametrize(
    ("stage", "reply"),
    [("RCPT", "550 No such user"), ("RCPT", "421 Closing"), ("RCPT", "hang up"), ("DATA", "451 Try later")],
)
def test_a_refused_mail_goes_next_time_and_the_others_now(run, inbox, stage, reply):
    inbox.replies[stage, "ada@example.org"] = reply
    assert statuses(run(inbox.settings)) == {"ada": "failed", "bob": "sent", "cy": "sent"}
    inbox.replies.clear()
    assert not run(inbox.settings).undelivered
    assert inbox.owners == ["bob", "cy", "ada"]


def test_an_outage_loses_nothing(run, inbox):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = run(inbox.settings, port=deaf.getsockname()[1])
    assert (len(result.undelivered), bool(result.summary_error)) == (3, True)
    run(inbox.settings)
    assert inbox.owners == ["ada", "bob", "cy"]


def test_a_mail_that_may_have_arrived_is_not_repeated(run, inbox):
    inbox.on_text = lambda server: len(inbox.mails) == 1 and server.transport.abort()
    assert statuses(run(inbox.settings)) == {"ada": "unconfirmed", "bob": "sent", "cy": "sent"}
    run(inbox.settings)
    assert inbox.owners == ["ada", "bob", "cy"]


def test_two_digests_at_once_tell_each_owner_once(run, inbox):
    run(inbox.settings, send=False)  # The analysis is then shared, since a trace is for one thread.
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, [inbox.settings] * 2))
    assert inbox.owners == ["ada", "bob", "cy"]


def test_the_command_is_killed_and_refused_and_still_tells_each_owner_once(inbox, tmp_path, state):
    rows = [f"{n},{user},sim,FAILED,2026-01-01T00:00,2026-01-01T09:00,{90 - n}" for n, user in enumerate("abc")]
    (tmp_path / "jobs.csv").write_text("\n".join(["job,user,name,state,start,end,cpus", *rows]))
    failcast.import_logs(tmp_path / "jobs.csv", tmp_path / "store")
    (tmp_path / "site.toml").write_text(
        f'store = "store"\n[mail]\nhost = "127.0.0.1"\nport = {inbox.settings.port}\nsecurity = "none"\n'
        'sender = "hpc@example.org"\naddress = "{user}@example.org"\n[mail.addresses]\nc = "Cy <cy@example.org>"'
    )
    arguments = ["digest", "--send", "--config", str(tmp_path / "site.toml")]
    with subprocess.Popen([sys.executable, "-m", "failcast", *arguments]) as process:
        inbox.on_text = lambda _: process.kill()
    assert (process.returncode, inbox.owners) == (-9, ["a"])
    inbox.replies["RCPT", "b@example.org"] = "550 No such user"
    assert "550" in str(CliRunner().invoke(app, arguments).exception)
    inbox.replies.clear()
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert inbox.owners == ["a", "cy", "b"]
    kept = json.loads((tmp_path / "store" / state.name).read_text())
    assert (kept["version"], len(kept["told"]), state.exists()) == (1, 3, False)


@pytest.mark.parametrize("content", ["", '{"version": 2}', '{"version": 1, "told": {"a": 3}, "last": null}'])
def test_a_record_that_cannot_be_read_stops_all_mail(run, inbox, state, content):
    state.parent.mkdir(parents=True)
    state.write_text(content)
    with pytest.raises(FailcastError, match=state.name):
        run(inbox.settings)
    assert inbox.mails == []


def test_a_template_can_be_replaced(run, inbox, tmp_path):
    (tmp_path / "owner.txt").write_text("Subject: Hei {{ owner }}\n\n.\n{{ problems[0].jobs | join }}")
    run(inbox.settings, templates=tmp_path)
    mail = inbox.mails[0][1]
    assert (mail["Subject"], mail.get_content().split()) == ("Hei ada", [".", "1"])


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("owner.txt", "Subject: a\n{% if %}", "line 2"),
        ("owner.txt", "Subject: a\n\n{{ nothing if owner == 'cy' else '' }}", "line 3"),
        ("owner.txt", "Subject: {{ owner.__class__.__mro__ }}", "line 1"),
        ("owner.txt", "Hello", "Subject:"),
        ("operator.txt", "Subject: {{ 1 / 0 if groups[0].status == 'sent' else '' }}", "line 1"),
    ],
)
def test_a_bad_template_stops_all_mail(run, inbox, tmp_path, name, text, place):
    (tmp_path / name).write_text(text)
    with pytest.raises(FailcastError, match=rf"^[^\n]*{name}: [^\n]*{place}[^\n]*$"):
        run(inbox.settings, templates=tmp_path)
    assert inbox.mails == []


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_the_password_goes_only_to_a_verified_server(serve, tmp_path, monkeypatch, security):
    authority, context, passwords = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "password").write_text("secret\n")

    def authenticator(server, session, envelope, mechanism, login):
        passwords.append(login.password)
        return AuthResult(success=login.password == b"secret", handled=False)

    tls = {"tls_context": context} if security == "starttls" else {"ssl_context": context, "auth_require_tls": False}
    inbox, plain = serve(authenticator=authenticator, **tls), serve(authenticator=authenticator, auth_require_tls=False)
    untrusted = replace(inbox.settings, security=security, login="hpc", password_file=tmp_path / "password")
    trusted = replace(untrusted, ca_file=tmp_path / "ca.pem")
    mail = message(Letter("a", "b"), address_of("ada", SITE), SITE, NOW, sending=True)
    for settings in (untrusted, replace(trusted, port=plain.settings.port)):
        with pytest.raises(Outage):
            Server(settings).send(mail)
    with pytest.raises(Outage, match=r"offers no TLS.*mail\.security"):
        Server(replace(plain.settings, security="starttls")).send(mail)
    assert passwords == []
    Server(trusted).send(mail)
    monkeypatch.setenv(PASSWORD_VARIABLE, "wrong")
    with pytest.raises(Outage, match="535"):
        Server(trusted).send(mail)
    assert inbox.owners == ["ada"]


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ('address = "all@example.org"', "mail.address"),
        ('operator = "a@example.org, b@example.org"', "mail.operator"),
        ("addresses = 3", "mail.addresses"),
        ('quiet = "a month"', "mail.quiet"),
        ('security = "ssl"', "mail.security"),
        ('login = "hpc"', "mail.password_file"),
        ('login = "hpc"\nsecurity = "none"', "mail.security"),
        ("port = 70000", "mail.port"),
        ("floor.failures = 1.5", "mail.floor.failures"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, line, key):
    (tmp_path / "site.toml").write_text(f'[mail]\nhost = "127.0.0.1"\nsender = "hpc@example.org"\n{line}')
    with pytest.raises(FailcastError, match=key):
        digests.check_settings(read_config(tmp_path / "site.toml"), send=True)


@pytest.mark.parametrize(("days_later", "warned"), [(1, False), (30, True)])
def test_imports_are_doubted_by_the_stores_end_and_not_the_periods(trace, tmp_path, days_later, warned):
    store, now = replace(trace, store=tmp_path), trace.end + timedelta(days=days_later)
    result = digests.digest(store, Config(), None, "8d", False, tmp_path / "out", now)
    assert ("imports still run" in " ".join(result.summary.body.split())) == warned
