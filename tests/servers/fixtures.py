"""Fixtures that start the servers and point Google's clients at them, and nowhere else."""

import os
from contextlib import contextmanager

import pytest

from tests.servers import google_cloud, install
from tests.servers.proxy import Proxy

# google-auth reads this as it is imported, and then never looks for a metadata server.
os.environ["NO_GCE_CHECK"] = "true"

__all__ = [
    "bigquery",
    "bigquery_proxy",
    "bigquery_server",
    "cloud",
    "no_google_cloud",
    "pubsub_server",
    "pytest_runtest_makereport",
    "relay",
    "storage",
    "storage_proxy",
    "storage_server",
]


@contextmanager
def skipping_if_missing():
    try:
        yield
    except google_cloud.NotInstalled as missing:
        if os.environ.get("SQLXFLOW_REQUIRE_SERVERS") == "1":
            raise
        pytest.skip(str(missing))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Give such skips one place, so that the summary has a line for each server, not each test."""
    report = yield
    if report.skipped and google_cloud.HOW_TO_INSTALL in str(report.longrepr):
        report.longrepr = (install.__file__, 1, report.longrepr[2])
    return report


@pytest.fixture(autouse=True)
def no_google_cloud(monkeypatch, tmp_path):
    """Hide whatever credentials and emulators the machine has."""
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path / "gcloud"))
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    for service in ("STORAGE", "PUBSUB", "BIGQUERY"):
        monkeypatch.delenv(f"{service}_EMULATOR_HOST", raising=False)


@pytest.fixture(scope="session")
def storage_server(tmp_path_factory):
    with skipping_if_missing():
        server = google_cloud.storage_server(tmp_path_factory.mktemp("storage"))
    with server:
        yield server


@pytest.fixture(scope="session")
def bigquery_server(tmp_path_factory):
    with skipping_if_missing():
        server = google_cloud.BigQueryServer(tmp_path_factory.mktemp("bigquery"))
    with server:
        yield server


@pytest.fixture(scope="session")
def relay():
    from tests.servers.relay import Relay

    with Relay() as server:
        yield server


@pytest.fixture(scope="session")
def pubsub_server(tmp_path_factory, request):
    """Google's emulator where the machine has it, and the relay elsewhere."""
    if emulator := google_cloud.pubsub_emulator(tmp_path_factory.mktemp("pubsub")):
        with emulator:
            yield emulator
    else:
        yield request.getfixturevalue("relay")


@pytest.fixture
def cloud():
    return google_cloud.new_cloud()


@pytest.fixture
def storage(storage_server, cloud, monkeypatch):
    """The Cloud Storage server, with the deployment's bucket."""
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", storage_server.url)
    google_cloud.make_bucket(storage_server, cloud)
    return storage_server


@pytest.fixture
def bigquery(bigquery_server, monkeypatch):
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", bigquery_server.url)
    return bigquery_server


@pytest.fixture
def storage_proxy(storage, monkeypatch):
    with Proxy(storage) as proxy:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.url)
        yield proxy


@pytest.fixture
def bigquery_proxy(bigquery, monkeypatch):
    with Proxy(bigquery) as proxy:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", proxy.url)
        yield proxy
