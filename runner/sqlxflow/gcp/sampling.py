"""The originals of sources, on BigQuery."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from sqlxflow.compiler.manifest import Target
from sqlxflow.gcp import jobs, tables
from sqlxflow.gcp.access import RETRY, calling, paged
from sqlxflow.gcp.warehouse import BigQueryWarehouse
from sqlxflow.metadata import Column, Table
from sqlxflow.ports import JobOptions, PermanentError

# A page may hold 10 MB of rows.
PAGE_SECONDS = 60.0
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The default is a float of seconds, which loses microseconds.
_EXACT = {"formatOptions.useInt64Timestamp": "true"}
_DENIED = "A schema needs roles/bigquery.metadataViewer, and rows roles/bigquery.dataViewer."

# As a line of a JSONL file holds it, with no key for a NULL.
Row = dict[str, Any]


class Original(NamedTuple):
    table: Table
    location: str
    # The columns that have a policy tag or a data policy, on themselves or on a field.
    protected: frozenset[str]
    # Whether its rows can be listed, which is free. A view's cannot.
    listable: bool

    @property
    def open_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.table.columns if column.name not in self.protected)


class Originals:
    """Only `select` is billed.

    Rows are read as the API sends them: the client would round the numbers inside JSON.
    """

    def __init__(self, warehouse_in: Callable[[str], BigQueryWarehouse]) -> None:
        """A query must run in the location of its tables."""
        self._warehouse_in, self.warehouse = warehouse_in, warehouse_in("")

    def original(self, target: Target) -> Original:
        resource = self._get(self.warehouse.path(target))
        table = tables.read_table(resource)
        if not table.columns:
            raise PermanentError(f"{target} has no columns.")
        return Original(
            table,
            resource.get("location", ""),
            frozenset(column.name for column in table.columns if column.is_protected),
            table.kind in ("table", "snapshot") and "biglakeConfiguration" not in resource,
        )

    def partitions(self, target: Target) -> list[str]:
        """Return their ids, such as 20260301 and __NULL__."""
        # As the client's `list_partitions` does. INFORMATION_SCHEMA would be billed.
        path = f"{self.warehouse.path(target)}$__PARTITIONS_SUMMARY__"
        rows = self._pages(f"{path}/data", "rows", {"selectedFields": "partition_id"})
        return [row["f"][0]["v"] for row in rows]

    def list_rows(self, target: Target, original: Original, partition: str, most: int) -> list[Row]:
        """Return the open columns of the first rows of one partition, or with "" of the table."""
        path = self.warehouse.path(target) + (f"${partition}" if partition else "")
        columns, parameters = original.open_columns, dict(_EXACT)
        if original.protected:
            parameters["selectedFields"] = ",".join(column.name for column in columns)
        return [_row(row, columns) for row in self._pages(f"{path}/data", "rows", parameters, most)]

    def tables_read(self, sql: str, location: str) -> list[Target]:
        """Return the tables that a query would read, also through views and routines."""
        return list(jobs.tables_read(self._warehouse_in(location).dry_run(sql)))

    def select(
        self, sql: str, columns: Sequence[Column], location: str, max_bytes_billed: int
    ) -> tuple[list[Row], int | None]:
        """Run a query that gives these columns. Return its rows, and the bytes billed if shown."""
        options = JobOptions(max_bytes_billed=max_bytes_billed)
        job, outcome = self._warehouse_in(location).run(sql, options)
        path = f"/projects/{job.project}/queries/{job.id}"
        rows = self._pages(path, "rows", _EXACT | {"location": job.location})
        billed = None if outcome.bytes_withheld else outcome.bytes_billed
        return [_row(row, columns) for row in rows], billed

    def _get(self, path: str, parameters: dict[str, Any] | None = None) -> tables.Resource:
        with calling("BigQuery", denied=_DENIED):
            found: tables.Resource = self.warehouse.client._call_api(
                RETRY, method="GET", path=path, query_params=parameters, timeout=PAGE_SECONDS
            )
        return found

    def _pages(
        self, path: str, key: str, parameters: dict[str, Any], most: int | None = None
    ) -> list[Any]:
        limit = {} if most is None else {"maxResults": most}
        items = paged(lambda page: self._get(path, parameters | limit | page), key)
        return list(islice(items, most))


def _row(record: dict[str, Any], columns: Sequence[Column]) -> Row:
    if len(record["f"]) != len(columns):
        raise PermanentError("Its schema changed while its rows were being read.")
    return {
        column.name: [_value(item["v"], column) for item in cell["v"]]
        if column.mode == "REPEATED"
        else _value(cell["v"], column)
        for column, cell in zip(columns, record["f"], strict=True)
        if cell["v"] is not None
    }


def _value(sent: Any, column: Column) -> Any:
    """The API sends every scalar as text, which a schema file turns back without loss."""
    if sent is None:
        return None
    if column.type == "STRUCT":
        return _row(sent, column.fields)
    if column.type == "TIMESTAMP":
        return (_EPOCH + timedelta(microseconds=int(sent))).isoformat()
    if column.type == "JSON":
        return msgspec.Raw(msgspec.json.format(sent, indent=-1))
    if column.type == "BOOL":
        return sent == "true"
    return sent
