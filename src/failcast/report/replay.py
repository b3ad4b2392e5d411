"""A replay in words and tables, for the terminal and the report."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from failcast import words
from failcast.policy.account import Stopped
from failcast.policy.cloning.gains import Cloning
from failcast.policy.replay import Replay
from failcast.report.blocks import Block, Column, Table, Text
from failcast.report.loops import HINDSIGHT
from failcast.sources.profile import profile_of
from failcast.trace.reading import Source

STOPPED_SHOWN = 20

ASSUMPTIONS = {
    "hold": "A held task is never released: its later failures are saved, timeouts aside, and a later success is lost.",
    "notify": "A notice changes nothing, since the log cannot show what the owner would have done.",
    "delay": "A delay pushes later attempts back and changes no outcome.",
    "move": "A move skips further failures on that node only if the task really finished as soon as it left.",
    "clone": (
        "A log has no clones, so their gain is an estimate: a clone behaves like the task's real next attempt. If that "
        "one finished after a failure or an eviction, the clone saves the wait for it and costs nothing extra; any "
        "other clone costs its request until the original ends."
    ),
}
UNCHANGED = "Everything else runs as it did: freed nodes start nothing sooner, and owners do not react."
NO_RETRIES = (
    "No task was retried in this period, so the log cannot show what holding, moving or cloning tasks would change."
)


def title(replay: Replay) -> str:
    period = words.period(replay.start, replay.end)
    return f"Replay of {replay.ledger.policy}, {period}"


def blocks(replay: Replay, source: Source) -> Iterator[Block]:
    decided = ", ".join(f"{n:,} {action}" for action, n in replay.actions.items())
    yield Text(f"Decisions: {decided}." if decided else "The policy would have done nothing.")
    if not replay.retries:
        caveat = profile_of(source).otherwise.get("retries")
        yield Text(NO_RETRIES + (f" Note that {caveat}." if caveat else ""))
    elif decided:
        yield _account_table(replay)
        yield stopped_table(replay.stopped[:STOPPED_SHOWN], replay.ledger.good_stopped, replay.unit)
    if replay.retries and replay.cloning and replay.curve[-1].clones:
        yield Text(cloning_text(replay.cloning))
        yield curve_table(replay.curve)
    if cap := replay.program_cap:
        saved = f"save {words.hours(cap.compute_saved, replay.unit)}, and " if replay.unit else ""
        yield Text(
            f"If the cap counted new jobs too, it would hold {words.count(cap.held, 'program')} for good, {saved}"
            f"block {words.count(cap.good_stopped, 'later success', 'later successes')} of "
            f"{words.count(cap.programs_harmed, 'program')}."
        )
    if replay.hindsight:
        yield Text(HINDSIGHT)
    if decided and replay.retries:
        yield assumptions(list(replay.actions))


def assumptions(actions: Sequence[str]) -> Text:
    return Text(" ".join(["Assumptions:", *(ASSUMPTIONS[action] for action in actions), UNCHANGED]), note=True)


def _account_table(replay: Replay) -> Table:
    account, unit = replay.ledger, replay.unit
    lines = [
        ("Compute saved", account.compute_saved, unit),
        ("Compute added", account.compute_added, unit),
        ("Waiting saved", account.waiting_saved, "hours"),
        ("Reschedulings avoided", account.reschedulings_avoided, "attempts"),
        ("Good work wrongly stopped", account.good_stopped, f"of {words.count(account.held, 'task')} denied a retry"),
        ("  whose successes ran for", account.good_compute, account.good_compute and unit),
        ("Perhaps good too", account.ran_on, account.ran_on and "held tasks that later ran long without failing"),
        ("Good compute blocked", account.compute_blocked, account.ran_on_compute and f"{unit}, long runs included"),
        (
            "Still looping at the end",
            account.still_looping,
            account.still_looping and "held tasks, which would save more",
        ),
    ]
    rows = [{"item": item, "amount": amount, "of": of} for item, amount, of in lines if of]
    return Table("", (Column("item", "Account"), Column("amount", "", "number"), Column("of", "")), rows)


def stopped_table(stopped: Sequence[Stopped], total: int, unit: str | None, folded: bool = False) -> Table:
    title = "Good work wrongly stopped"
    if total > len(stopped):
        title += f": the largest {len(stopped)} of {total:,} (replay --decisions FILE marks them all)"
    columns = [Column("job", "Job"), Column("task", "Task"), Column("program", "Program")]
    columns += [Column("held_at", "Held", "time"), Column("compute", f"Its success, {unit}", "number")]
    return Table(title, columns if unit else columns[:-1], list(map(asdict, stopped)), folded)


def cloning_text(cloning: Cloning) -> str:
    text = (
        f"A budget of {100 * cloning.budget:g}% pays for {words.count(cloning.clones, 'clone')}, which add "
        f"{words.share(cloning.overhead)} to the compute, rescue {words.count(cloning.rescued, 'attempt')} and save "
        f"{words.hours(cloning.waiting_saved)} of waiting."
    )
    if cloning.rescued_speedup is None or cloning.failed_speedup is None:
        return text
    return (
        f"{text} The median speedup is {words.share(cloning.rescued_speedup)} for those rescued, and "
        f"{words.share(cloning.failed_speedup)} over all that failed or were evicted. If clones fail with their "
        f"originals, the {words.hours(cloning.waiting_from_evictions)} won from evictions remain; if they are "
        f"evicted with them too, nothing is saved, and the overhead is {words.share(cloning.worst_overhead)}."
    )


def curve_table(curve: Sequence[Cloning]) -> Table:
    columns = (
        Column("budget", "Budget", "share"),
        Column("overhead", "Overhead", "share"),
        Column("clones", "Clones", "count"),
        Column("rescued", "Rescued", "count"),
        Column("waiting_saved", "Waiting saved, hours", "number"),
    )
    return Table("Saving against budget", columns, list(map(asdict, curve)))
