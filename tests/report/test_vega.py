"""The chart library's cache."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from failcast.report import vega

SCRIPT = "draw('é')"
library = vega.chart_library.__wrapped__


@pytest.fixture(autouse=True)
def bundle(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(vega.vl_convert, "javascript_bundle", bundle := Mock(return_value=SCRIPT))
    return bundle


@pytest.fixture
def kept(bundle, tmp_path):
    library()
    bundle.reset_mock()
    [path] = (tmp_path / "cache/failcast").iterdir()
    return path


def as_link(path):
    path.symlink_to(path.rename(path.with_name("elsewhere")))


def as_pipe(path):
    path.unlink()
    os.mkfifo(path, 0o600)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-3]),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"\xff other()"),
        lambda path: path.chmod(0o664),
        as_link,
        as_pipe,
    ],
    ids=["cut short", "empty", "foreign", "open to others", "link", "pipe"],
)
def test_a_doubtful_file_is_made_again_once(kept, bundle, spoil):
    spoil(kept)
    assert (library(), library(), bundle.call_count) == (SCRIPT, SCRIPT, 1)


def test_another_users_file_is_not_read(kept, bundle, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: kept.stat().st_uid + 1)
    assert (library(), bundle.call_count) == (SCRIPT, 1)


def test_a_new_version_is_bundled_anew(kept, bundle, monkeypatch):
    monkeypatch.setattr(vega, "version", lambda _: "99")
    bundle.return_value = "newer()"
    assert library() == "newer()"


@pytest.mark.parametrize("cache", ["cache", "{}/no home/.cache", os.devnull])
def test_with_no_place_for_it_nothing_is_kept(cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", cache.format(tmp_path))
    assert library() == SCRIPT
    assert not list(tmp_path.iterdir())


def test_reports_may_start_together(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: library(), range(8))) == {SCRIPT}
    assert len(list((tmp_path / "cache/failcast").iterdir())) == 1
