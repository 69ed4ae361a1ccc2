"""The warehouse on BigQuery."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast
from urllib.parse import quote

from google.api_core.exceptions import (
    Conflict,
    GoogleAPICallError,
    NotFound,
    PreconditionFailed,
)
from google.auth.credentials import Credentials
from google.cloud import bigquery
from google.cloud.bigquery import QueryJob, QueryJobConfig
from msgspec.structs import replace

from sqlxflow.compiler.manifest import Target
from sqlxflow.gcp import jobs, tables
from sqlxflow.gcp.access import (
    LIMITS,
    REQUEST_SECONDS,
    RETRY,
    calling,
    credentials,
    impersonated,
    paged,
    reason,
    wording,
)
from sqlxflow.gcp.inputs import HiddenInputs
from sqlxflow.gcp.policies import Policies
from sqlxflow.gcp.versions import TO_LOOK, Versions
from sqlxflow.googlesql.lexer import tokenize
from sqlxflow.metadata import Access, Column, Hidden, Member, MetadataPatch, Reading, Table
from sqlxflow.ports import (
    JobMissing,
    JobOptions,
    JobOutcome,
    JobRef,
    Lookup,
    PermanentError,
    RunProbe,
    TransientError,
    Version,
)

# Enough for a long poll to end well before its request times out.
POLL_SECONDS = 10.0
FIRST_PAUSE = 0.5
# A dry run plans the whole query before it answers.
DRY_RUN_SECONDS = 60.0
PATCH_TRIES = 3
# Left to choose, BigQuery would put a job where its tables are: not where we look for it, nor
# where the job that stops it takes its id.
DEFAULT_LOCATION = "US"
_TO_RUN = (
    "The account needs roles/bigquery.user on the project, roles/bigquery.dataEditor on what it "
    "writes and roles/bigquery.dataViewer on what it reads."
)
_TO_TAG = (
    "Attaching a policy tag takes bigquery.tables.setCategory on the dataset and "
    "datacatalog.taxonomies.get on the taxonomy."
)


class BigQueryWarehouse:
    def __init__(self, project: str, location: str, account: Credentials | None = None) -> None:
        self._project, self._location = project, location or DEFAULT_LOCATION
        self._account = account or credentials("BIGQUERY_EMULATOR_HOST")
        self.client = bigquery.Client(project, self._account, location=self._location)
        self._others: dict[str, BigQueryWarehouse] = {}
        self._datasets: set[bigquery.DatasetReference] = set()
        self._creating_dataset = threading.Lock()
        # What the insert answered, which saves the first `wait` a call.
        self._submitted: dict[JobRef, QueryJob] = {}
        self.policies = Policies(self)
        self._inputs, self._versions = HiddenInputs(self), Versions(self)

    def acting_as(self, service_account: str) -> "BigQueryWarehouse":
        if service_account not in self._others:
            account = impersonated(self._account, service_account)
            self._others[service_account] = BigQueryWarehouse(
                self._project, self._location, account
            )
        return self._others[service_account]

    def describe(self, target: Target) -> Table | None:
        resource = self.get_table(target)
        return None if resource is None else tables.read_table(resource)

    def changed_at(self, target: Target) -> float:
        return tables.read_changed_at(self.get_table(target) or {})

    def versions(self, lookups: Sequence[Lookup]) -> list[Version | None]:
        return self._versions.of(lookups)

    def shards(self, pattern: Target) -> list[Target]:
        prefix, reference = pattern.name.removesuffix("*"), self.dataset(pattern)
        with _calling(TO_LOOK), suppress(NotFound):
            listed = self.client.list_tables(reference, page_size=1000, **LIMITS)
            names = sorted(table.table_id for table in listed)
            return [replace(pattern, name=name) for name in names if name.startswith(prefix)]
        return []

    def members(self, dataset: Target) -> list[Member] | None:
        reference, client = self.dataset(dataset), self.client
        with _calling():
            try:
                listed = client.list_tables(reference, **LIMITS)
                found = [tables.read_member(table.to_api_repr()) for table in listed]
            except NotFound:
                return None
            routines = client.list_routines(reference, **LIMITS)
            listed = client.list_models(reference, **LIMITS)
            models = {model.model_id: Member(model.model_id, "model") for model in listed}
            # A listing of tables may show the models too.
            found = [member for member in found if member.name not in models]
            return [*found, *models.values(), *(Member(r.routine_id, "routine") for r in routines)]

    def access(self, target: Target, *, with_grants: bool) -> Access:
        return self.policies.access(target, with_grants)

    def hidden_input(self, reading: Reading) -> Callable[[], list[Hidden]]:
        return self._inputs.start(reading)

    def describe_query(
        self, sql: str, options: JobOptions | None = None, run: RunProbe | None = None
    ) -> tuple[Column, ...]:
        # A dry run gives no columns for a script, and fails on its temporary tables.
        if any(token.key == ";" for token in tokenize(sql)):
            schema = self._rows(run(sql) if run else self.run(sql, options)[0]).schema
        else:
            schema = self.dry_run(sql).schema
        return tables.read_columns(field.to_api_repr() for field in schema or ())

    def estimate(self, sql: str) -> int | None:
        job = self.dry_run(sql)
        return job.total_bytes_processed or (None if jobs.under_row_policies(job) else 0)

    def ensure_dataset(self, target: Target, location: str) -> None:
        reference = self.dataset(target)
        if reference in self._datasets:
            return
        with self._creating_dataset, _calling():
            if reference in self._datasets:
                return
            # Look first: an account may use a dataset and yet have no right to create any.
            try:
                self.client.get_dataset(reference, **LIMITS)
            except NotFound:
                dataset = bigquery.Dataset(reference)
                dataset.location = location or self._location
                with suppress(Conflict):
                    self.client.create_dataset(dataset, **LIMITS)
            self._datasets.add(reference)

    def patch(self, target: Target, patch: MetadataPatch) -> None:
        if patch.labels and patch == MetadataPatch(labels=patch.labels):
            # BigQuery adds these to the labels that the table has, so it need not be read first.
            self.call("PATCH", self.path(target), data={"labels": patch.labels})
            return
        for _ in range(PATCH_TRIES):
            resource = self.get_table(target)
            body = tables.changes(resource, patch) if resource else {}
            if not resource or not body:
                return
            # It carries the etag, so a change that somebody made since we looked is not lost.
            table = bigquery.Table.from_api_repr(resource | body)
            tags = any(doc.policy_tags for doc in patch.columns) and "schema" in body
            with _calling(_TO_TAG if tags else _TO_RUN), suppress(PreconditionFailed, NotFound):
                self.client.update_table(table, list(body), **LIMITS)
                return
        raise TransientError(f"{target} kept changing while its metadata was being updated.")

    def submit(self, job: JobRef, sql: str, options: JobOptions) -> None:
        config = QueryJobConfig(
            labels=jobs.legal_labels(options.labels), priority=options.priority.upper()
        )
        if options.timeout_seconds:
            config.job_timeout_ms = options.timeout_seconds * 1000
        if options.max_bytes_billed is not None:
            config.maximum_bytes_billed = options.max_bytes_billed
        try:
            # After an odd reply the job may be running, and `wait` finds out.
            with _calling(), suppress(Conflict, *jobs.ODD_REPLY):
                self._submitted[job] = self.client.query(
                    sql,
                    config,
                    job_id=job.id,
                    project=job.project,
                    location=job.location or None,
                    job_retry=None,
                    **LIMITS,
                )
        except PermanentError:
            # A quota can refuse the repeat of an insert that landed. That job runs, and to
            # call it refused would let a second attempt run beside it.
            with suppress(JobMissing):
                self._get_job(job)
                return
            raise

    def wait(self, job: JobRef, seconds: float) -> JobOutcome | None:
        deadline, pause = time.monotonic() + seconds, FIRST_PAUSE
        found = self._submitted.pop(job, None) or self._get_job(job)
        while found.state != "DONE":
            left = deadline - time.monotonic()
            if left <= 0:
                return None
            polled = self._long_poll(job, min(left, POLL_SECONDS))
            found = self._get_job(job)
            if not polled and found.state != "DONE":
                # The error was not the job's own, so polling harder would make it worse.
                time.sleep(min(pause, left))
                pause = min(2 * pause, POLL_SECONDS)
        outcome = jobs.outcome(found, self._statements(found))
        if outcome.error:
            # Perhaps a dataset was dropped since we saw it.
            self._datasets.clear()
        return outcome

    def unfinished_jobs(self, project: str) -> set[str]:
        # The client's own listing takes one state, and brings each job's whole script.
        asked = {
            "stateFilter": ["pending", "running"],
            "projection": "minimal",
            "maxResults": 1000,
            "fields": "jobs(jobReference/jobId,state),nextPageToken",
        }
        path = f"/projects/{quote(project, safe=':')}/jobs"
        listed = paged(lambda page: self.call("GET", path, query_params=asked | page), "jobs")
        running = (job for job in listed if job.get("state") != "DONE")
        return {job.get("jobReference", {}).get("jobId", "") for job in running}

    def cancel(self, job: JobRef) -> None:
        self._submitted.pop(job, None)
        with _calling(), suppress(NotFound):
            self.client.cancel_job(job.id, job.project, job.location or None, **LIMITS)

    def query(self, sql: str, options: JobOptions | None = None) -> list[dict[str, Any]]:
        rows = self._rows(self.run(sql, options)[0])
        with _calling():
            return [dict(row.items()) for row in rows]

    def dataset(self, target: Target) -> bigquery.DatasetReference:
        # The client writes names into the URL as they are.
        if set(str(target)) & set("/?#%"):
            raise PermanentError(f"{target} is not a name that BigQuery allows.")
        return bigquery.DatasetReference(target.database or self._project, target.schema)

    def get_table(self, target: Target) -> tables.Resource | None:
        dataset = self.dataset(target)
        with _calling():
            try:
                table = self.client.get_table(dataset.table(target.name), **LIMITS)
            except NotFound as error:
                # Anything on the way can answer 404, and taking that for a missing table
                # would rebuild an incremental one.
                if reason(error) != "notFound" or "Not found: Project" in wording(error):
                    raise
                if "Not found: Dataset" in wording(error):
                    self._datasets.discard(dataset)
                return None
        self._datasets.add(dataset)
        return table.to_api_repr()

    def path(self, target: Target) -> str:
        return str(self.dataset(target).table(target.name).path)

    def call(self, method: str, path: str, **request: Any) -> tables.Resource:
        """Return nothing if what the path names does not exist."""
        with _calling(), suppress(NotFound):
            return self.client._call_api(  # type: ignore[no-any-return]
                method=method, path=path, **LIMITS, **request
            )
        return {}

    def _get_job(self, job: JobRef) -> QueryJob:
        with _calling():
            try:
                found = self.client.get_job(job.id, job.project, job.location or None, **LIMITS)
            except NotFound as error:
                raise JobMissing(f"BigQuery shows no job {job.id} in {job.project}.") from error
            except jobs.ODD_REPLY as error:
                raise TransientError(f"BigQuery's reply about job {job.id} is odd.") from error
        return cast(QueryJob, found)

    def _long_poll(self, job: JobRef, seconds: float) -> bool:
        """Wait until the job ends, or for `seconds`. Return False if the call fails."""
        location = job.location or self._location
        parameters = {"maxResults": 0, "timeoutMs": int(seconds * 1000), "location": location}
        # The client's own way to this call allows no timeout under two minutes.
        with suppress(TransientError), _calling(), suppress(GoogleAPICallError):
            self.client._call_api(
                None,
                method="GET",
                path=f"/projects/{job.project}/queries/{job.id}",
                query_params=parameters,
                timeout=seconds + REQUEST_SECONDS,
            )
            return True
        # The error is nearly always the job's own, which `jobs.get` tells better.
        return False

    def _statements(self, job: QueryJob) -> list[QueryJob] | None:
        if not jobs.needs_statements(job):
            return []
        try:
            with _calling():
                listed = self.client.list_jobs(job.project, parent_job=job.job_id, **LIMITS)
                return [step for step in listed if isinstance(step, QueryJob)]
        except (PermanentError, *jobs.ODD_REPLY):
            return None
        except TransientError:
            # A count of rows can be done without; what a failed script committed cannot.
            if jobs.failed(job):
                raise
            return None

    def dry_run(self, sql: str) -> QueryJob:
        config = QueryJobConfig(dry_run=True, use_query_cache=False)
        with _calling():
            try:
                return self.client.query(
                    sql, config, retry=RETRY, timeout=DRY_RUN_SECONDS, job_retry=None
                )
            except jobs.ODD_REPLY as error:
                raise TransientError("BigQuery's reply to a dry run is odd.") from error

    def run(self, sql: str, options: JobOptions | None = None) -> tuple[JobRef, JobOutcome]:
        """Run a script to its end. Its id is not the runner's, so its writes count as arrivals."""
        job = JobRef(f"query_{uuid.uuid4().hex}", self._project, self._location)
        try:
            self.submit(job, sql, options or JobOptions())
            while (outcome := self.wait(job, POLL_SECONDS)) is None:
                pass
        except KeyboardInterrupt:
            self.cancel(job)
            raise
        if outcome.transient:
            raise TransientError(outcome.error)
        if outcome.error:
            raise PermanentError(outcome.error, outcome.error_line)
        return job, outcome

    def _rows(self, job: JobRef) -> bigquery.table.RowIterator:
        with _calling():
            return self._get_job(job).result(retry=RETRY, job_retry=None)


@contextmanager
def _calling(denied: str = _TO_RUN) -> Iterator[None]:
    try:
        with calling("BigQuery", denied=denied):
            yield
    except PermanentError as error:
        raise type(error)(*jobs.split_position(str(error))) from error.__cause__
