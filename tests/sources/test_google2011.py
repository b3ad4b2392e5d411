import re

import pytest

import failcast
from samples import JOBS, all_2011
from support import outcomes


@pytest.mark.parametrize(
    ("log", "counts"),
    [
        ("day1", (18_604, 330_742, 219_839, 213_308)),
        ("storm", (278_502, 59_013, 2_642, 44_282)),
        ("borg_jobs", (4_023, 185_640, 14, 123_506)),
    ],
)
@pytest.mark.real_logs
def test_every_ending_ends_one_attempt(request, log, counts):
    found = outcomes(request.getfixturevalue(log))
    assert tuple(found[outcome] for outcome in ("failed", "finished", "evicted", "killed")) == counts


WAYS = {
    "titled": lambda text: "Task events\n\n" + text.replace("\n", "\n \n", 1),
    "spaced": lambda text: text.replace(",", ", ").replace("\n", ",\n"),
    "by pandas": lambda text: re.sub(r"(?<=,)(\d+)(?=,)", r"\1.0", text),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2),
    "german": lambda text: text.replace(",", ";").replace(".", ","),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_part_that_was_saved_again(tmp_path, way):
    def attempts(text):
        (tmp_path / "events.csv").write_text(text)
        with failcast.load(tmp_path / "events.csv") as trace:
            return failcast.query(trace, "select * from attempts order by all")

    text = all_2011(JOBS) + all_2011(JOBS[-1:]).splitlines()[-1].replace("6030000000", str(2**63 - 1)) + "\n"
    assert attempts(WAYS[way](text)) == attempts(text)


def test_a_download_that_ends_in_zeros_is_refused(tmp_path):
    rows = b"".join(b"600000000,,%d,0,,0,,0,0,0.1,0.1,0.1,0\n" % job for job in range(10_000))
    (tmp_path / "task_events.csv").write_bytes(rows + bytes(9_000_000))
    with pytest.raises(failcast.FailcastError, match="line 10001: longer than"):
        failcast.load(tmp_path)
