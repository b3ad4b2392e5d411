import os

import pytest
from hypothesis import HealthCheck, settings

import failcast
from support import need_chromium, real

os.environ["XDG_CONFIG_HOME"] = os.devnull  # Not the settings of whoever runs the tests.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Optimising, by Java or by Spark, costs these short runs more than it gains.
os.environ.setdefault(
    "JAVA_TOOL_OPTIONS",
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m -Dspark.sql.shuffle.partitions=2 "
    "-Dspark.sql.adaptive.enabled=false",
)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that parallel workers end together."""
    longest = ("spark", "watch_slurm", "spark_cluster", "watch_kubernetes", "any_cut", "kubernetes_forms", "one_value")
    longest += ("docs", "ask_slurm", "serve", "real_loops", "status", "real_logs", "page", "node_suspects", "released")
    places = {f"test_{name}.py": place for place, name in enumerate(longest)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))


def _opened(name):
    with failcast.load(real(name)) as trace:
        yield trace


@pytest.fixture(scope="session")
def day1():
    yield from _opened("google-2011/day1")


@pytest.fixture(scope="session")
def storm():
    yield from _opened("google-2011/storm")


@pytest.fixture(scope="session")
def borg_jobs():
    yield from _opened("google-2011/jobs")


@pytest.fixture(scope="session")
def atlas():
    yield from _opened("swf/LLNL-Atlas-2006-2.1-cln.swf.gz")


@pytest.fixture(scope="module")
def browser():
    chromium = need_chromium()
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)
