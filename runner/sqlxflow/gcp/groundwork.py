"""What Terraform needs before it can start: credentials, two APIs and a bucket for its state."""

import os
import shlex
from contextlib import AbstractContextManager
from urllib.parse import quote

from google.api_core.exceptions import Forbidden, from_http_response
from google.auth.transport.requests import AuthorizedSession
from google.cloud.storage import Client

from sqlxflow.compiler.settings import Cloud
from sqlxflow.gcp.access import LIMITS, REQUEST_SECONDS, RETRY, calling, credentials
from sqlxflow.ports import PermanentError

# Terraform enables the others through these.
APIS = ("cloudresourcemanager.googleapis.com", "serviceusage.googleapis.com")
# The same variable points Terraform's provider there.
_ENDPOINT = "GOOGLE_SERVICE_USAGE_CUSTOM_ENDPOINT"


class Groundwork:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud, self._credentials = cloud, credentials("STORAGE_EMULATOR_HOST")
        self._storage = Client(cloud.project, self._credentials)

    def require_apis(self) -> None:
        endpoint = os.environ.get(_ENDPOINT)
        # An emulated project has no APIs to enable.
        if not endpoint and os.environ.get("STORAGE_EMULATOR_HOST"):
            return
        base = (endpoint or "https://serviceusage.googleapis.com/v1/").rstrip("/")
        services = f"{base}/projects/{quote(self._cloud.project, safe=':')}/services"
        with calling("Service Usage", denied="Deploying takes the right to enable APIs there."):
            disabled = [api for api in APIS if not RETRY(self._is_enabled)(f"{services}/{api}")]
        if disabled:
            command = ["gcloud", "services", "enable", *disabled, "--project", self._cloud.project]
            raise PermanentError(
                f"Terraform needs {' and '.join(disabled)} to enable the other APIs. Run: "
                f"{shlex.join(command)}"
            )

    def _is_enabled(self, url: str) -> bool:
        reply = AuthorizedSession(self._credentials).get(url, timeout=REQUEST_SECONDS)
        if reply.ok:
            return bool(reply.json().get("state") == "ENABLED")
        # With Service Usage itself disabled, it answers no question.
        if reply.status_code == Forbidden.code and "SERVICE_DISABLED" in reply.text:
            return False
        raise from_http_response(reply)

    def has_bucket(self, name: str) -> bool:
        with self._calling(name):
            return bool(self._storage.bucket(name).exists(**LIMITS))

    def make_state_bucket(self, name: str) -> None:
        """Private, as the state names every account, and versioned, as it is the only copy."""
        bucket = self._storage.bucket(name)
        bucket.versioning_enabled = True
        bucket.iam_configuration.uniform_bucket_level_access_enabled = True
        bucket.iam_configuration.public_access_prevention = "enforced"
        with self._calling(name):
            self._storage.create_bucket(
                bucket, location=self._cloud.region, timeout=REQUEST_SECONDS
            )

    def _calling(self, bucket: str) -> AbstractContextManager[None]:
        denied = (
            f"Deploying takes roles/storage.admin on gs://{bucket}, unless it is somebody else's."
        )
        return calling("Cloud Storage", denied=denied)
