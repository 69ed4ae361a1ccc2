"""A whole deployment on one machine: the built source, run as infra/ would run it."""

import base64
import json
import sys
import uuid
from datetime import UTC, datetime
from zipfile import ZipFile

import requests

from infra.function.build import build
from tests.servers.processes import Server

TOPICS = ("triggers", "actions", "events")
OWN_ACCOUNT = "shop-actions@acme-ops.iam.gserviceaccount.com"


def unpack_source(folder):
    build(folder / "function.zip")
    with ZipFile(folder / "function.zip") as archive:
        archive.extractall(folder / "source")
    return folder / "source"


def settings(cloud, bigquery_project, wait_seconds):
    """The variables that infra/functions.tf sets."""
    return {
        "SQLXFLOW_PROJECT": cloud.project,
        "SQLXFLOW_REGION": cloud.region,
        "SQLXFLOW_NAME": cloud.name,
        "SQLXFLOW_BIGQUERY_PROJECT": bigquery_project,
        "SQLXFLOW_BIGQUERY_LOCATION": "US",
        "SQLXFLOW_OWN_ACCOUNT": OWN_ACCOUNT,
        "SQLXFLOW_WAIT_SECONDS": str(wait_seconds),
        "THREADS": "16",
    }


class Function(Server):
    """One instance of a function, as a functions-framework process."""

    def __init__(self, name, source, env):
        command = [sys.executable, "-m", "functions_framework", "--target", name]
        options = ["--source", source / "main.py", "--host", "127.0.0.1", "--port", "{port}"]
        # The source comes before the installed package, so what the zip lacks is missed.
        env = env | {"PYTHONPATH": str(source), "PYTHONUNBUFFERED": "1"}
        super().__init__([*command, *options], source.parent / f"{name}.log", env)

    def push(self, data, attributes=None):
        """Deliver a message as Pub/Sub would, and return the answer's status."""
        message = {
            "data": base64.b64encode(data).decode(),
            "attributes": attributes,
            "messageId": uuid.uuid4().hex,
            "publishTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}123Z",
        }
        return requests.post(self.url, json={"message": message}, timeout=120).status_code

    def entries(self, **fields):
        """The log entries with these fields. A line that is not one JSON object is an error."""
        *lines, _unfinished = self.log.read_text().split("\n")
        return [entry for entry in map(json.loads, lines) if fields.items() <= entry.items()]
