"""INFORMATION_SCHEMA in a test describes the test's inputs, and never the real tables."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.compiler.checks import literal
from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Manifest, Sql, Statements, Target, UnitTest
from sqlxflow.facts.edits import edited, in_place_of
from sqlxflow.facts.mentions import Mention, catalog_views
from sqlxflow.facts.statements import Unrunnable
from sqlxflow.facts.tokens import pseudocolumns_given, quoted
from sqlxflow.metadata import PARTITION_IDS, Column, Partitioning
from sqlxflow.script.columns import type_of
from sqlxflow.script.partitions import read_partitioning

_TABLE = "table_catalog STRING, table_schema STRING, table_name STRING"
# The columns of each view that a test can fill.
_VIEWS = {
    "tables": f"{_TABLE}, table_type STRING, creation_time TIMESTAMP",
    "partitions": f"{_TABLE}, partition_id STRING, total_rows INT64, last_modified_time TIMESTAMP",
    "columns": f"{_TABLE}, column_name STRING, ordinal_position INT64, is_nullable STRING, "
    "data_type STRING, is_partitioning_column STRING",
    "__tables__": "project_id STRING, dataset_id STRING, table_id STRING, row_count INT64, "
    "type INT64, creation_time INT64, last_modified_time INT64",
}
Describe = Callable[[str], tuple[Column, ...]]


class _Input(NamedTuple):
    target: Target
    sql: str
    partitioning: Partitioning | None


def is_described(view: Mention) -> bool:
    return view.path[-1].lower() in _VIEWS


def refuse_metadata(sql: Sql, file: str) -> None:
    """For SQL that is about to run, in which the views that a test fills have been replaced."""
    for view in catalog_views(sql.text):
        text = (
            f"A test cannot read INFORMATION_SCHEMA.{view.path[-1].upper()}, which describes the "
            "real tables. It fills TABLES, COLUMNS, PARTITIONS and __TABLES__ from its inputs."
        )
        row = sql.text.count("\n", 0, view.place.start if view.place else 0)
        raise Unrunnable(Diagnostic(text, file, sql.lines[row]))


def with_metadata(
    test: UnitTest, manifest: Manifest, describe: Describe
) -> tuple[UnitTest, Manifest]:
    """Write each view as a query of the tables that the test has inputs for."""
    action, inputs = manifest.actions[test.action], list(_inputs(test, manifest))

    def filled(sql: Sql) -> Sql:
        views = filter(is_described, catalog_views(sql.text))
        return edited(sql, in_place_of(views, lambda view: _view(view, inputs, describe)))

    def branch(old: Statements) -> Statements:
        before, after = (
            tuple(map(filled, ops)) for ops in (old.pre_operations, old.post_operations)
        )
        return Statements(old.query and filled(old.query), before, after)

    later = action.incremental and branch(action.incremental)
    changed = replace(action, statements=branch(action.statements), incremental=later)
    test = replace(test, named_query=test.named_query and filled(test.named_query))
    return test, replace(manifest, actions=manifest.actions | {action.name: changed})


def _inputs(test: UnitTest, manifest: Manifest) -> Iterator[_Input]:
    for name, sql in test.inputs.items():
        if action := manifest.actions.get(name):
            by_ingestion = {"_PARTITIONTIME", "_PARTITIONDATE"} & set(pseudocolumns_given(sql))
            stated = read_partitioning(action.partition_by)
            if by_ingestion:
                stated = Partitioning(max(by_ingestion), stated.unit if stated else "DAY")
            yield _Input(action.target, sql, stated if stated and stated.column else None)


def _view(named: Mention, inputs: list[_Input], describe: Describe) -> str:
    path = [part.lower() for part in named.path]
    view, place = path[-1], path[: -1 if path[-1] == "__tables__" else -2]
    everywhere = not place or place[-1].startswith("region-")
    listed = (each for each in inputs if everywhere or each.target.schema.lower() == place[-1])
    columns = (column.split() for column in _VIEWS[view].split(", "))
    empty = ", ".join(f"CAST(NULL AS {type_}) AS {name}" for name, type_ in columns)
    selects = [f"(SELECT {empty} LIMIT 0)"]
    selects += (select for each in listed for select in _rows(view, each, describe))
    return f"({' UNION ALL '.join(selects)})"


def _rows(view: str, given: _Input, describe: Describe) -> Iterator[str]:
    target = given.target
    name, rows, keys = literal(target.name), f"FROM {target.sql}", []
    if target.name.endswith("*") and "_TABLE_SUFFIX" in pseudocolumns_given(given.sql):
        name, keys = f"{literal(target.name[:-1])} || _TABLE_SUFFIX", ["3"]
    table = f"SELECT {literal(target.database)}, {literal(target.schema)}, {name}"
    shards = f" {rows} GROUP BY 3" if keys else ""
    if view == "tables":
        yield f"{table}, 'BASE TABLE', CURRENT_TIMESTAMP(){shards}"
    elif view == "__tables__":
        now = "UNIX_MILLIS(CURRENT_TIMESTAMP())"
        yield f"{table}, COUNT(*), 1, {now}, {now}{shards or f' {rows}'}"
    elif view == "partitions":
        keys += ["4"] * bool(given.partitioning)
        grouped = f" GROUP BY {', '.join(keys)}" if keys else ""
        yield f"{table}, {_partition_id(given)}, COUNT(*), CURRENT_TIMESTAMP() {rows}{grouped}"
    else:
        columns = (
            c for c in describe(given.sql) if c.name.upper() not in pseudocolumns_given(given.sql)
        )
        partition = given.partitioning.column if given.partitioning else ""
        for position, column in enumerate(columns, 1):
            nullable = "NO" if column.mode == "REPEATED" else "YES"
            partitions = "YES" if column.name.lower() == partition else "NO"
            facts = f"'{nullable}', {literal(type_of(column))}, '{partitions}'"
            yield f"{table}, {literal(column.name)}, {position}, {facts}{shards}"


def _partition_id(given: _Input) -> str:
    if given.partitioning is None:
        return "CAST(NULL AS STRING)"
    column = quoted(given.partitioning.column)
    if bounds := given.partitioning.bounds:
        start, end, step = bounds
        inside = f"{column} >= {start} AND {column} < {end}"
        name = f"CAST({column} - MOD({column} - ({start}), {step}) AS STRING)"
    else:
        inside = f"EXTRACT(YEAR FROM {column}) BETWEEN 1960 AND 2159"
        pattern = PARTITION_IDS[given.partitioning.unit]
        name = f"FORMAT_TIMESTAMP('{pattern}', CAST({column} AS TIMESTAMP))"
    cases = f"WHEN {column} IS NULL THEN '__NULL__' WHEN {inside} THEN {name}"
    return f"CASE {cases} ELSE '__UNPARTITIONED__' END"
