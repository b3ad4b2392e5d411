import pytest
from click.testing import CliRunner

from failcast import FailcastError, config
from failcast.cli.app import app
from failcast.config import Prices, read_config


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    for name in ("etc", "home"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(config, "SYSTEM_FOLDER", tmp_path / "etc")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def test_later_files_replace_single_keys(tmp_path):
    (tmp_path / "etc/failcast.toml").write_text(
        'store = "s"\ntimezone = "Asia/Tokyo"\n[prices]\ncpu_hour = 1\ngpu_hour = 9'
    )
    (tmp_path / "home/failcast.toml").write_text('\ufefftimezone = "Europe/Oslo"\r\nexempt = "user=ada"')
    (tmp_path / "named.toml").write_text("prices.gpu_hour = 2.5")
    found = read_config(tmp_path / "named.toml")
    assert (found.store, found.timezone, found.exempt) == (tmp_path / "etc/s", "Europe/Oslo", ("user=ada",))
    assert found.prices == Prices(1, 2.5)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('time_zone = "UTC"', "time_zone is unknown .did you mean timezone"),
        ("[prices]\ncpu_hours = 1", "prices.cpu_hours is unknown"),
        ('[prices]\ncpu_hour = "2"', "prices.cpu_hour must be a number"),
        ("[prices]\ncpu_hour = -1", "prices.cpu_hour must be a number"),
        ("prices = 3", "prices must be a table"),
        ('timezone = "Europe/Olso"', "Europe/Oslo"),
        ("\nstore = /var/lib", "line 2"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, text, named):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(FailcastError, match=f"site.toml: .*{named}"):
        read_config(tmp_path / "site.toml")


def test_commands_use_the_configured_store_and_zone_unless_told_otherwise(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).output

    hour = ("--sql", "select hour(started_at) as h from attempts")
    (tmp_path / "jobs.txt").write_text("JobID|State|Start\n1|FAILED|2026-01-01T10:00:00\n")
    with pytest.raises(FailcastError, match="set `store`"):
        run("query", *hour)
    (tmp_path / "etc/failcast.toml").write_text('store = "s"\ntimezone = "Europe/Oslo"')
    with pytest.raises(FailcastError, match="name what to import"):
        run("import")
    run("import", "jobs.txt")
    assert run("query", *hour).split() == ["h", "9"]
    assert run("query", "jobs.txt", "--timezone", "UTC", *hour).split() == ["h", "10"]
    assert "jobs.txt" in run("store", "info")


@pytest.mark.parametrize("command", ["explain --job 1", "loops", "replay --since 2026-01-01T10:00", "store info"])
def test_every_command_tells_times_in_the_sites_zone(tmp_path, command):
    rows = "".join(f"{n}|ada|fit|FAILED|2026-01-01T10:{n}0:00|2026-01-01T10:{n}1:00|1:0\n" for n in range(6))
    (tmp_path / "jobs.txt").write_text("JobID|User|JobName|State|Start|End|ExitCode\n" + rows)
    (tmp_path / "etc/failcast.toml").write_text('store = "s"\ntimezone = "Europe/Oslo"')
    CliRunner().invoke(app, "import jobs.txt", catch_exceptions=False)
    output = CliRunner().invoke(app, command, catch_exceptions=False).output
    assert ("2026-01-01 10:" in output, "CET" in output, "UTC" in output) == (True, True, False)
