import pytest

from tests.servers.deployment import Deployment
from tests.servers.fixtures import *  # noqa: F403


@pytest.fixture(scope="session")
def shared_deployment(tmp_path_factory, storage_server, pubsub_server, bigquery_server):
    folder = tmp_path_factory.mktemp("deployment")
    with Deployment(folder, storage_server, pubsub_server, bigquery_server) as deployment:
        yield deployment


@pytest.fixture
def deployment(shared_deployment, monkeypatch):
    """Running functions that the command line can reach. Nothing sends them a sweep."""
    shared_deployment.point_clients(monkeypatch)
    return shared_deployment
