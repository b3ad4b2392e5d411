from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from failcast import FailcastError, words
from failcast.engine.duck import DuckEngine
from failcast.engine.limits import allowed_cpus, allowed_memory
from failcast.engine.sql import lit

ENGINE = DuckEngine()


@given(st.floats(1, 1e8))
def test_a_printed_duration_reads_back(seconds):
    assert words.parse_duration(words.duration(seconds).replace(",", "")) == pytest.approx(seconds, rel=0.05)


@pytest.mark.parametrize(
    ("seconds", "in_a_sentence", "in_a_table"),
    [
        (0, "0 core-hours", "0"),
        (0.1, "under 1 core-second", "<0.01"),
        (1, "1 core-second", "<0.01"),
        (30, "30 core-seconds", "<0.01"),
        (90, "0.025 core-hours", "0.025"),
    ],
)
def test_a_tiny_cost_has_no_row_of_zeros(seconds, in_a_sentence, in_a_table):
    assert (words.hours(seconds / 3600, "core-hours"), words.figure(seconds / 3600)) == (in_a_sentence, in_a_table)


@given(st.floats(0, 1))
def test_a_share_is_none_or_all_only_if_it_is(value):
    assert (words.share(value) in ("0%", "0.0%")) == (value == 0)
    assert (words.share(value) in ("100%", "100.0%")) == (value == 1)


@given(st.text(st.characters(exclude_characters="\0", codec="utf-8")))
def test_any_text_stays_text_in_a_query(text):
    assert ENGINE.tuples(f"select {lit(text)}") == [(text,)]


@pytest.mark.parametrize("text", ["2026-03-01T13:00:00Z", "2026-03-01 13:00", "2026-03-01t14:00+01:00"])
def test_times_are_utc_unless_they_say_otherwise(text):
    assert words.parse_time(text) == datetime(2026, 3, 1, 13, tzinfo=UTC)


@pytest.mark.parametrize("parse", [words.parse_time, words.parse_duration, words.parse_size])
def test_nonsense_is_named(parse):
    with pytest.raises(FailcastError, match="'soon' is not a"):
        parse("soon")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/user/me", {"user/cpu.max": "100000 100000", "user/me/memory.max": "max", "user/memory.max": "1024"}),
        (
            "2:cpu,cpuacct:/me\n1:memory:/me",
            {
                "cpu,cpuacct/me/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/me/cpu.cfs_period_us": "100000",
                "memory/me/memory.limit_in_bytes": "1024",
            },
        ),
    ],
)
def test_limits_of_enclosing_control_groups_hold(tmp_path, membership, files):
    for name, text in (
        {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (allowed_cpus(tmp_path), allowed_memory(tmp_path)) == (1, 1024)


def test_times_are_written_in_the_zone_asked_for_and_name_it():
    winter, summer = datetime(2026, 3, 1, 12, tzinfo=UTC), datetime(2026, 4, 1, 12, tzinfo=UTC)
    with words.in_zone("Europe/Oslo"):
        assert words.period(winter, summer) == "2026-03-01 13:00 CET to 2026-04-01 14:00 CEST"
    with words.in_zone("Asia/Dubai"):
        assert words.stamp(winter) == "2026-03-01 16:00 UTC+04"
    assert words.stamp(winter) == "2026-03-01 12:00 UTC"


@pytest.mark.parametrize(("phrase", "sentence"), [("it ran", "It ran."), ("It ran.", "It ran."), ("why?", "Why?")])
def test_a_sentence_ends_once(phrase, sentence):
    assert words.sentence(phrase) == sentence
