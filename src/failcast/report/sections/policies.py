"""Which policy would have paid at this site, and how to set it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from failcast import words
from failcast.analysis.cost import LOSSES, unit, waste
from failcast.policy.account import Account
from failcast.policy.cloning.gains import Cloning
from failcast.policy.cloning.recent import recent_cloning
from failcast.policy.comparison import Comparison, compare
from failcast.policy.constants import FEW_TASKS, NEARLY, TOLERATED_HARM, WORTH_IT
from failcast.policy.loops.search import alarms_of, lacking
from failcast.report import replay as wording
from failcast.report.blocks import Block, Chart, Column, Section, Table, Text
from failcast.report.settings import cap_settings, watch_command
from failcast.trace.trace import Trace


@dataclass(frozen=True)
class Figures:
    recommended: str | None
    comparison: Comparison
    cloning: tuple[Cloning, ...]


def sections(trace: Trace) -> list[Section]:
    if lacking(trace) or not waste(trace).count(*LOSSES, "checkpoint"):
        return []
    comparison, of = compare(trace, alarms_of(trace)), unit(trace)
    headline, reasons = _recommendation(comparison, of) if comparison.best else _no_recommendation(comparison)
    blocks: list[Block] = [Text(headline), Text(reasons)]
    if comparison.retried:
        blocks += _holding(comparison, of)
    holds = comparison.best is comparison.loops
    if holds or comparison.notices:
        blocks += watch_command(trace.source, holds)
    if comparison.best_cap:
        blocks += cap_settings(trace.source, comparison.best_cap, comparison.hopeless_exit_codes)
    blocks += _programs(comparison, of, charted=not comparison.retried)
    curve, cloning = _cloning(trace)
    blocks += cloning
    if actions := ["hold", "notify", "delay"] * comparison.retried + ["clone"] * bool(curve):
        blocks.append(wording.assumptions(actions))
    figures = Figures(comparison.recommended, comparison, curve)
    return [Section("policies", "Which policy pays", blocks, headline=headline, figures=figures)]


def _no_recommendation(comparison: Comparison) -> tuple[str, str]:
    """A headline, and the reasons for it."""
    why = "The scheduler retried no failed job, so a retry cap has nothing to stop."
    if comparison.retried:
        why = (
            f"No policy pays. To do so, it must save {WORTH_IT:.0%} of the failures or of their compute. "
            f"And at most {TOLERATED_HARM:.0%} of the tasks that it stops may be ones that later succeeded."
        )
    if comparison.notices:
        notices = words.count(comparison.notices, "notice")
        return "Tell owners when a program keeps failing, and hold nothing.", f"{why} Owners would have had {notices}."
    return "Leave retries as they are." if comparison.retried else "The log shows no retries to stop.", why


def _recommendation(comparison: Comparison, of: str | None) -> tuple[str, str]:
    best, cap = comparison.best, comparison.best_cap
    assert best
    holds = best is comparison.loops
    action = "Hold crash loops" if holds else f"Hold a task after {words.count(cap or 0, 'failure')} ({best.policy})"
    text = f"That avoids {words.count(best.reschedulings_avoided, 'retry', 'retries')}"
    if comparison.failed_compute:
        part = words.share(best.compute_saved / comparison.failed_compute)
        text += f" and {part} of what failures cost, timeouts and interactive work aside"
    text += f". {' '.join(_alternatives(comparison, of))}"
    if best.ran_on:
        text += (
            f" Of the {best.held:,} tasks that it stops, {best.ran_on:,} later ran long without failing or finishing."
        )
    if best.held < FEW_TASKS:
        text += f" This rests on only {words.count(best.held, 'task')}: check it on a longer log."
    return f"{action}: {_effect(best, of)}.", text


def _alternatives(comparison: Comparison, of: str | None) -> Iterator[str]:
    """Why the best policy beat the best of the other kind, and the nearest cap that saves more."""
    best, loops, cap = comparison.best, comparison.loops, comparison.best_cap
    assert best
    if best is loops and cap:
        yield f"The best fixed cap, cap:{cap}, does less: it {_effect(comparison.caps[cap], of)}."
    elif best is loops:
        yield "No fixed cap saves enough while sparing good work."
    elif best.compute_saved >= NEARLY * loops.compute_saved:
        yield f"Holding crash loops {_effect(loops, of)}; the cap does about as well or better, and needs no service."
    else:
        yield f"Holding crash loops does too much harm: it {_effect(loops, of)}."
    if greedier := [each for each in comparison.caps.values() if each.compute_saved > best.compute_saved + 1e-6]:
        rival = greedier[-1]
        if rival.good_stopped > best.good_stopped:
            yield f"A cap that saves more does more harm: {rival.policy} {_effect(rival, of)}."
        else:
            tasks = words.count(rival.held, "task")
            yield f"{rival.policy} would save more, but {tasks} cannot show that so low a cap is safe."


def _effect(account: Account, of: str | None) -> str:
    saved = words.hours(account.compute_saved, of)
    if not account.compute_saved:
        saved = words.count(account.reschedulings_avoided, "retry", "retries")
    good = words.count(account.good_stopped, "task") if account.good_stopped else "no task"
    return f"saves {saved}, and stops {good} that later succeeded"


def _holding(comparison: Comparison, of: str | None) -> Iterator[Block]:
    rows = [asdict(account) | {"blocked": account.compute_blocked} for account in comparison.accounts]
    blocked = Column("blocked", f"good runs blocked, {of}", "number")
    saved = Column("compute_saved", f"saved, {of}", "number")
    avoided = Column("reschedulings_avoided", "reschedulings avoided", "count")
    harm = Column("good_stopped", "good tasks stopped", "count")
    if any(account.held for account in comparison.accounts):
        yield _saving_against_harm(comparison, saved if of else avoided)
    columns = [Column("policy", "policy"), *[saved, blocked] * bool(of), avoided]
    columns += [Column("waiting_saved", "waiting saved, hours", "number"), Column("held", "tasks stopped", "count")]
    columns += [harm, Column("ran_on", "later ran long", "count"), Column("still_looping", "still looping", "count")]
    titled = [replace(column, label=words.capital(column.label)) for column in columns]
    yield Table("What each policy saves and stops", titled, rows, folded=True)
    if comparison.stopped:
        shown = comparison.best or comparison.loops
        table = wording.stopped_table(comparison.stopped, shown.good_stopped, of, folded=True)
        yield replace(table, title=f"{shown.policy}: {words.uncapital(table.title)}")


def _saving_against_harm(comparison: Comparison, saved: Column) -> Chart:
    rows = [asdict(account) | _harm(account.policy, account.good_stopped) for account in comparison.accounts]
    harmful = [account.policy for account in comparison.caps.values() if account.good_stopped]
    title = "What each policy saves: " + (f"caps as high as {harmful[-1]} stop" if harmful else "no cap stops")
    return Chart("bars", f"{title} good work", Column("name", "policy"), saved, rows, "harm")


def _harm(policy: str, good: int) -> dict[str, str]:
    if not good:
        return {"name": policy, "harm": "harmless"}
    return {"name": f"{policy} (stops {good:,} good)", "harm": "stops good work"}


def _programs(comparison: Comparison, of: str | None, charted: bool) -> Iterator[Block]:
    caps = [cap for cap in comparison.program_caps if cap.compute_saved or cap.good_stopped]
    if not (caps and of):
        return
    mildest = caps[-1]
    harm, saved = (
        Column("good_stopped", "Later successes blocked", "count"),
        Column("compute_saved", f"Saved, {of}", "number"),
    )
    rows = [asdict(cap) | _harm(f"cap:{cap.failures}", cap.good_stopped) for cap in caps]
    yield Text(
        f"Blocking a program after {words.count(mildest.failures, 'failed job')} in a row would have stopped "
        f"{words.count(mildest.held, 'program')}. That saves {words.hours(mildest.compute_saved, of)}, and "
        f"blocks {words.count(mildest.good_stopped, 'job')} that later succeeded."
    )
    if charted and len(caps) > 1:
        title = "What holding programs would save, and the later successes that it would stop"
        yield Chart("bars", title, Column("name", "policy"), saved, rows, "harm")
    columns = (
        Column("failures", "Failed jobs in a row", "count"),
        Column("held", "Programs held", "count"),
        saved,
        harm,
    )
    yield Table("Caps on a program's failed jobs", columns, rows, folded=True)


def _cloning(trace: Trace) -> tuple[tuple[Cloning, ...], list[Block]]:
    done = recent_cloning(trace)
    if done is None or done.cloning is None or not done.curve[-1].clones:
        return (), []
    text = f"Cloning is priced from {words.stamp(done.start)} on, with what was known before."
    blocks: list[Block] = [Text(f"{text} {wording.cloning_text(done.cloning)}")]
    if done.curve[-1].waiting_saved:
        last = done.curve[-1]
        title = f"With a budget of {last.budget:.0%}, clones save {words.hours(last.waiting_saved)} of waiting"
        x, y = (
            Column("budget", "budget, as a share of compute", "share"),
            Column("waiting_saved", "hours saved", "number"),
        )
        blocks.append(Chart("lines", title, x, y, list(map(asdict, done.curve))))
    return done.curve, blocks
