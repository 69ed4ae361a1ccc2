"""Wildcard tables: all the tables of a dataset whose names share a prefix."""

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.catalog import Relation
from sqlxflow.googlesql.analyzer.values import text
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.types import STRING, Field, Type, quote
from sqlxflow.local.warehouse import ingestion, partition_filter
from sqlxflow.local.warehouse.entries import TableEntry, held_as
from sqlxflow.local.warehouse.namespace import Namespace
from sqlxflow.local.warehouse.sources.folder import NO_ROWS
from sqlxflow.local.warehouse.storage import reshaped

_SUFFIX = Field("_TABLE_SUFFIX", STRING)


def union(namespace: Namespace, pattern: Target) -> tuple[Relation, list[partition_filter.Need]]:
    prefix = pattern.name.removesuffix("*")
    shards = namespace.sources.tables(namespace.transaction, pattern, prefix)
    if not shards:
        raise namespace.missing(pattern)
    for target, entry in shards.items():
        if entry.is_view:
            raise Invalid(f"Views cannot be queried through prefix. First view {target}")
    # The newest table gives the schema. Files do not tell when theirs was made, so names do.
    newest = max(shards, key=lambda t: (0 if shards[t].source else shards[t].created, t.name))
    fields, hidden = shards[newest].fields, ingestion.hidden_fields(shards[newest].table)
    notices = dict.fromkeys(said for entry in shards.values() for said in entry.notices)
    if not all(NO_ROWS in entry.notices for entry in shards.values()):
        notices.pop(NO_ROWS, None)
    namespace.steps.notices |= notices
    selects = (
        f"SELECT {', '.join(_column(field, target, entry) for field in (*fields, *hidden))},"
        f" {text(target.name.removeprefix(prefix))} AS {_SUFFIX.name} FROM {held_as(target)}"
        for target, entry in shards.items()
    )
    relation = Relation(f"({' UNION ALL '.join(selects)})", fields, (*hidden, _SUFFIX))
    return relation, partition_filter.needs(pattern, shards[newest].table)


def _column(field: Field, target: Target, shard: TableEntry) -> str:
    def mismatch(sql: str, found: Type, wanted: Type) -> str:
        # As on BigQuery, only a query that reads this column of this table fails.
        message = (
            f"Cannot read field of type {found} as {wanted} in column {field.name} of {target}"
        )
        return (
            f"CAST(CASE WHEN {sql} IS NOT NULL THEN error({text(message)}) END AS {wanted.duckdb})"
        )

    held = (*shard.fields, *ingestion.hidden_fields(shard.table))
    found = next((f.type for f in held if f.name.lower() == field.name.lower()), None)
    return f"{reshaped(quote(field.name), found, field.type, mismatch)} AS {quote(field.name)}"
