"""The store on a Cloud Storage bucket. An object's version is its generation."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress

from google.api_core.exceptions import NotFound, PreconditionFailed
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption

from sqlxflow.gcp.access import LIMITS, calling, credentials
from sqlxflow.gcp.names import NOT_DEPLOYED
from sqlxflow.ports import Listed, Stored, TransientError

# To label its traces, the client would otherwise look the bucket up after every 404, and
# most of our reads ask for something that is not there yet.
os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")


class BucketStore:
    def __init__(self, project: str, bucket: str) -> None:
        client = Client(project, credentials("STORAGE_EMULATOR_HOST"))
        self._bucket = client.bucket(bucket)
        self._bucket_seen = False

    def get(self, key: str) -> Stored | None:
        blob = self._bucket.blob(key)
        with self._calling():
            try:
                data = blob.download_as_bytes(**LIMITS)
            except NotFound:
                self._check_bucket()
                return None
            except DataCorruption as error:
                raise TransientError(f"{key} was damaged on its way from Cloud Storage.") from error
        self._bucket_seen = True
        return Stored(data, str(blob.generation))

    def create(self, key: str, data: bytes) -> bool:
        return self.replace(key, data, "0")

    def replace(self, key: str, data: bytes, version: str) -> bool:
        with self._calling():
            try:
                self._bucket.blob(key).upload_from_string(
                    data,
                    content_type="application/json",
                    if_generation_match=int(version),
                    **LIMITS,
                )
            except PreconditionFailed:
                return False
        return True

    def list(self, prefix: str) -> Iterator[Listed]:
        with self._calling():
            for blob in self._bucket.list_blobs(
                prefix=prefix, fields="items(name,timeCreated),nextPageToken", **LIMITS
            ):
                yield Listed(blob.name, blob.time_created.timestamp())

    def delete(self, key: str) -> None:
        with self._calling(), suppress(NotFound):
            self._bucket.delete_blob(key, **LIMITS)

    def _check_bucket(self) -> None:
        """A missing bucket and a missing object are the same 404, but only one can be listed."""
        if not self._bucket_seen:
            next(self._bucket.list_blobs(max_results=1, **LIMITS), None)
            self._bucket_seen = True

    def _calling(self) -> AbstractContextManager[None]:
        bucket = f"gs://{self._bucket.name}"
        return calling(
            "Cloud Storage",
            denied=f"Ask for roles/storage.objectUser on {bucket}.",
            missing=f"The bucket {bucket} does not exist. {NOT_DEPLOYED}",
        )
