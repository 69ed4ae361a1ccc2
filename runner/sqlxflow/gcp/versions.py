"""The versions of BigQuery's tables, views and routines, from calls that are free.

`lastModifiedTime` moves with a table's rows and with its metadata. Where a query may read other
rows although it has not moved, the version has a doubt.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING

from google.api_core.exceptions import NotFound
from google.cloud import bigquery
from msgspec.structs import replace

from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.tokens import quoted
from sqlxflow.gcp.access import LIMITS, calling
from sqlxflow.gcp.tables import Resource, read_table
from sqlxflow.ports import Lookup, PermanentError, TransientError, Version

if TYPE_CHECKING:
    from sqlxflow.gcp.warehouse import BigQueryWarehouse

# BigQuery allows a user 100 calls of one method each second.
PARALLEL_CALLS = 8
TO_LOOK = "That takes roles/bigquery.metadataViewer on its dataset."


class Versions:
    def __init__(self, warehouse: "BigQueryWarehouse") -> None:
        self._warehouse, self._client = warehouse, warehouse.client
        # A dataset cannot change its type.
        self._is_native = cache(self._ask_if_native)
        self._pool = ThreadPoolExecutor(4 * PARALLEL_CALLS)

    def of(self, lookups: Sequence[Lookup]) -> list[Version | None]:
        if len(lookups) == 1:
            return [self._version(lookups[0])]
        found: list[Version | None] = []
        for start in range(0, len(lookups), PARALLEL_CALLS):
            found += self._pool.map(self._version, lookups[start : start + PARALLEL_CALLS])
        return found

    def _version(self, lookup: Lookup) -> Version | None:
        try:
            return self._routine(lookup.target) if lookup.role == "routine" else self._table(lookup)
        except (PermanentError, TransientError) as error:
            return Version(doubt=f"could not be looked up: {str(error).rstrip('.')}")

    def _table(self, lookup: Lookup) -> Version | None:
        if (resource := self._warehouse.get_table(lookup.target)) is None:
            return None
        version = read_version(resource)
        doubt = version.doubt or self._doubt_of_reading(lookup, resource)
        return replace(version, doubt=doubt)

    def _doubt_of_reading(self, lookup: Lookup, resource: Resource) -> str:
        if lookup.role == "output":
            return ""
        if any(column.is_protected for column in read_table(resource).columns):
            return "has columns that a policy may mask"
        if not self._is_native(self._warehouse.dataset(lookup.target)):
            return "lies in a linked or external dataset"
        # A view has no policies of its own, and a wildcard refuses a table that has any.
        asks = lookup.role == "input" and resource.get("type") in ("TABLE", "SNAPSHOT")
        is_filtered = asks and self._warehouse.policies.has_row_policies(lookup.target)
        return "has row access policies" if is_filtered else ""

    def _ask_if_native(self, reference: bigquery.DatasetReference) -> bool:
        with calling("BigQuery", denied=TO_LOOK):
            dataset = self._client.get_dataset(reference, **LIMITS)
        foreign = {"linkedDatasetSource", "externalDatasetReference", "catalogSource"}
        return not any(map(dataset.to_api_repr().get, foreign))

    def _routine(self, target: Target) -> Version | None:
        reference = self._warehouse.dataset(target).routine(target.name)
        with calling("BigQuery", denied=TO_LOOK):
            try:
                routine = self._client.get_routine(reference, **LIMITS)
            except NotFound:
                return None
        return read_routine_version(target, routine.to_api_repr())


def read_version(table: Resource) -> Version:
    view = table.get("view") or table.get("materializedView") or {}
    stores_rows = table.get("type") == "TABLE" and "numRows" in table
    rows = int(table["numRows"]) if stores_rows else None
    return Version(
        token=f"{table.get('creationTime')}:{table.get('lastModifiedTime')}:{rows}",
        changed_at=int(table.get("lastModifiedTime", 0)) / 1000,
        rows=rows,
        definition=view.get("query", ""),
        expires=bool(table.get("expirationTime")),
        is_streamed="streamingBuffer" in table,
        doubt=_doubt(table, view),
    )


def _doubt(table: Resource, view: Resource) -> str:
    kind, limits = table.get("type", ""), table.get("tableConstraints", {})
    doubts = {
        "is an external table": kind == "EXTERNAL",
        "is an Iceberg table": table.get("biglakeConfiguration"),
        "is a replica": table.get("tableReplicationInfo"),
        "is of a kind that has no version": not table.get("lastModifiedTime")
        or kind not in ("TABLE", "SNAPSHOT", "VIEW", "MATERIALIZED_VIEW"),
        "has streamed rows": "streamingBuffer" in table,
        "has a max_staleness": table.get("maxStaleness"),
        # Nothing else in a table's metadata tells that it takes change data capture.
        "has a primary key, so it may take change data capture": limits.get("primaryKey"),
        "has partitions that expire": table.get("timePartitioning", {}).get("expirationMs"),
        "is a view in legacy SQL": view.get("useLegacySql"),
        "has a privacy policy": view.get("privacyPolicy"),
        "does not show its SQL": kind.endswith("VIEW") and not view.get("query"),
    }
    return next((words for words, holds in doubts.items() if holds), "")


def read_routine_version(target: Target, routine: Resource) -> Version:
    language, body = routine.get("language"), routine.get("definitionBody", "")
    is_sql = language in ("SQL", None) and bool(body) and "remoteFunctionOptions" not in routine
    is_pure = (
        language == "JAVASCRIPT"
        and routine.get("determinismLevel") == "DETERMINISTIC"
        and not routine.get("importedLibraries")
    )
    return Version(
        token=f"{routine.get('creationTime')}:{routine.get('lastModifiedTime')}",
        changed_at=int(routine.get("lastModifiedTime", 0)) / 1000,
        definition=body if is_sql else "",
        body=body,
        statement=_statement(target, routine) if is_sql else "",
        doubt="" if is_sql or is_pure else "is not written in SQL",
    )


def _statement(target: Target, routine: Resource) -> str:
    names = (quoted(each.get("name", "_")) for each in routine.get("arguments", ()))
    head, body = f"{target.sql}({', '.join(names)})", routine["definitionBody"]
    return {
        "PROCEDURE": f"CREATE PROCEDURE {head} BEGIN\n{body}\n;\nEND",
        "SCALAR_FUNCTION": f"CREATE FUNCTION {head} AS (\n{body}\n)",
        "TABLE_VALUED_FUNCTION": f"CREATE TABLE FUNCTION {head} AS\n{body}",
    }.get(routine.get("routineType", ""), "")
