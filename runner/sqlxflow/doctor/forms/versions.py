"""What `skip_unchanged` relies on: a version moves with each kind of change, and only then."""

from collections.abc import Callable, Iterator
from functools import partial

from google.cloud.bigquery import LoadJobConfig, SchemaField
from msgspec.structs import replace

from sqlxflow.compiler.manifest import Target
from sqlxflow.doctor.forms.steps import OLD, TABLE, Form, NotTried, Ran, Rows, Step, select
from sqlxflow.gcp.access import LIMITS, REQUEST_SECONDS, calling
from sqlxflow.gcp.warehouse import BigQueryWarehouse
from sqlxflow.ports import Lookup, PermanentError, TransientError, Version
from sqlxflow.scheduler.skipping.inputs import look_up
from sqlxflow.state.proofs import UNCHANGED

_USED_BY = "skip_unchanged"
_LONGEST_LOAD_SECONDS = 300
_DENIED = "That takes roles/bigquery.dataEditor on the dataset, and billing."
_ONE_ROW = "SELECT 1 AS id, 0 AS n"
# In order, each with what it is called. Most keep the count of rows, which is part of a version.
_ROWS = {
    "INSERT": "INSERT {0} (id, n) VALUES (2, 0)",
    "UPDATE": "UPDATE {0} SET n = 1 WHERE id = 1",
    "MERGE": "MERGE {0} T USING (SELECT 1 AS k) S ON T.id = k WHEN MATCHED THEN UPDATE SET n = 2",
    "A transaction": "BEGIN TRANSACTION; UPDATE {0} SET n = 3 WHERE id = 1; COMMIT TRANSACTION",
    "DELETE": "DELETE {0} WHERE id = 2",
    "CREATE OR REPLACE TABLE": f"CREATE OR REPLACE TABLE {{0}} AS {_ONE_ROW}",
    "Dropping and creating it": f"DROP TABLE {{0}}; CREATE TABLE {{0}} AS {_ONE_ROW}",
    "ADD COLUMN": "ALTER TABLE {0} ADD COLUMN more INT64",
    "DROP COLUMN": "ALTER TABLE {0} DROP COLUMN more",
    "TRUNCATE": "TRUNCATE TABLE {0}",
}
_VIEW = "CREATE OR REPLACE VIEW {0} AS SELECT {n} AS n"
_FUNCTION = "CREATE OR REPLACE FUNCTION {0}() AS ({n})"


def versions() -> Iterator[Form]:
    described = TABLE | {"columns": {"n": "A description, which is set after the job."}}
    step = partial(Step, described, "SELECT * FROM <base>", settings={_USED_BY: True})
    changed: Rows = [(1, 7), (40, 7)]
    steps = [
        step(OLD, before=(f"CREATE TABLE <base> AS {select(OLD)}",)),
        step(OLD, effect=UNCHANGED),
        step(changed, before=("UPDATE <base> SET n = 7 WHERE TRUE",)),
        step(changed, before=("UPDATE <table> SET n = 8 WHERE TRUE",)),
    ]
    yield Form("unchanged", _USED_BY, steps)
    first = partial(Step, TABLE, _ONE_ROW, [(1, 0)])
    yield Form("versions-rows", _USED_BY, [first(then=_rows)])
    yield Form("versions-definitions", _USED_BY, [first(then=_definitions)])
    yield Form("versions-loads", _USED_BY, [first(then=_loads)], needs="BigQuery")


class _Watch:
    """Notes each change that leaves a version as it was."""

    def __init__(self, ran: Ran) -> None:
        self._warehouse, self.missed = ran.warehouse, list[str]()

    def version(self, lookup: Lookup) -> Version | None:
        return look_up(self._warehouse, [lookup])[0]

    def change(self, what: str, lookup: Lookup, make: Callable[[], object] | str) -> None:
        before = self.version(lookup)
        if before and before.doubt:
            raise NotTried(f"{lookup.target.name} {before.doubt}, so its readers always run.")
        try:
            self._warehouse.query(make) if isinstance(make, str) else make()
        except PermanentError as error:
            raise NotTried(f"{what} could not be tried: {error}") from error
        after = self.version(lookup)
        if before and after and not after.doubt and before.token == after.token:
            self.missed.append(what)

    @property
    def wrong(self) -> str:
        missed = "; ".join(self.missed)
        return missed and f"These left the version as it was, so a skip would miss them: {missed}."


def _rows(ran: Ran) -> str:
    watch, table = _Watch(ran), Lookup(ran.action.target, "input")
    for what, sql in _ROWS.items():
        watch.change(what, table, sql.format(table.target.sql))
    return watch.wrong


def _definitions(ran: Ran) -> str:
    def beside(suffix: str) -> Target:
        return replace(ran.action.target, name=f"{ran.action.target.name}_{suffix}")

    watch, shards = _Watch(ran), Lookup(beside("shard_*"), "input")
    for n in (1, 2):
        for what, lookup, sql in (
            ("Replacing a view", Lookup(beside("view"), "input"), _VIEW),
            ("Replacing a function", Lookup(beside("function"), "routine"), _FUNCTION),
        ):
            watch.change(what, lookup, sql.format(lookup.target.sql, n=n))
        watch.change(
            "A new shard", shards, f"CREATE TABLE {beside(f'shard_{n}').sql} AS SELECT 1 n"
        )
    first = beside("shard_1").sql
    watch.change("Updating a shard", shards, f"UPDATE {first} SET n = 2 WHERE TRUE")
    watch.change("Dropping a shard", shards, f"DROP TABLE {first}")
    return watch.wrong


def _loads(ran: Ran) -> str:
    """The ways into a table that SQL cannot take."""
    assert isinstance(ran.warehouse, BigQueryWarehouse)
    watch, table = _Watch(ran), Lookup(ran.action.target, "input")
    client, name = ran.warehouse.client, str(table.target)

    @calling("BigQuery", denied=_DENIED)
    def load(n: int, disposition: str) -> None:
        schema, rows = [SchemaField("id", "INT64"), SchemaField("n", "INT64")], [{"id": 1, "n": n}]
        config = LoadJobConfig(schema=schema, write_disposition=disposition)
        job = client.load_table_from_json(rows, name, job_config=config, timeout=REQUEST_SECONDS)
        try:
            job.result(timeout=_LONGEST_LOAD_SECONDS)
        except TimeoutError as error:
            raise TransientError("A load job of one row did not end in time.") from error

    @calling("BigQuery", denied=_DENIED)
    def stream() -> None:
        if errors := client.insert_rows_json(name, [{"id": 2, "n": 0}], **LIMITS):
            raise PermanentError(f"BigQuery refused a streamed row: {errors}")

    watch.change("A load job that appends", table, partial(load, 0, "WRITE_APPEND"))
    for n in (1, 2):
        watch.change("A load job that replaces", table, partial(load, n, "WRITE_TRUNCATE"))
    watch.change("Streaming a row", table, stream)
    return watch.wrong
