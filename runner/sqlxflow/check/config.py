"""Holds an action's config to the columns of its query."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from sqlglot import exp

from sqlxflow.check import stored
from sqlxflow.check.names import PSEUDOCOLUMNS
from sqlxflow.check.results import Fields
from sqlxflow.compiler.checks import column_path
from sqlxflow.compiler.errors import Diagnostic, suggestion
from sqlxflow.compiler.manifest import Action
from sqlxflow.facts.tokens import configured
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.syntax import parse_expression
from sqlxflow.googlesql.types import (
    DATE,
    DATETIME,
    TIMESTAMP,
    first_missing,
    is_open,
    is_rest,
    struct_of,
    to_column,
)
from sqlxflow.script.columns import differences, type_of
from sqlxflow.selection import some_of

_MOST_DESCRIBED = 5


def check(action: Action, source: str, built: Fields, final: Fields) -> Iterator[Diagnostic]:
    """`built` has the query's columns, and `final` the table's after its post-operations."""

    def at(text: str, *words: str, severity: Literal["error", "warning"] = "error") -> Diagnostic:
        return Diagnostic(text, action.file, _line_of(action, source, words), severity=severity)

    is_stored = action.kind in ("table", "incremental") or action.materialized
    keys = {
        "uniqueKey": action.unique_key if action.kind == "incremental" else (),
        "clusterBy": [name for entry in action.cluster_by for name in entry.split(",")] * is_stored,
    }
    for key, entries in keys.items():
        for entry in entries:
            if (hint := _lacks(built, column_path(entry))) is not None:
                yield at(
                    f'{key} names "{entry.strip()}", which the query does not have.{hint}', key
                )
    if is_stored and action.partition_by:
        yield from (at(text, "partitionBy") for text in _partition_errors(action, built))
    if all(_lacks(built, column_path(entry)) is None for entry in keys["clusterBy"]):
        names = [".".join(column_path(entry)) or entry.strip() for entry in keys["clusterBy"]]
        yield from (at(text, "clusterBy") for text in stored.cluster_errors(names, built))
    row = struct_of(final)
    present = {(name,) for name, _ in final}
    absent = [c for c in action.columns if c.path not in present and first_missing(row, c.path)]
    for path in (column.path for column in absent if column.policy_tags):
        text = f'columns gives a policy tag to "{".".join(path)}", which the table does not have.'
        yield at(text + (_lacks(final, path) or ""), "columns", *path)
    missing = [column.path for column in absent if not column.policy_tags]
    # One dictionary of descriptions is often given to many tables.
    for path in missing[:_MOST_DESCRIBED]:
        text = f'columns describes "{".".join(path)}", which the table does not have.'
        yield at(text + (_lacks(final, path) or ""), "columns", *path, severity="warning")
    if others := [".".join(path) for path in missing[_MOST_DESCRIBED:]]:
        text = f"columns describes more that the table does not have: {some_of(others)}."
        yield at(text, "columns", severity="warning")


def load_errors(action: Action, table: Fields, query: Fields) -> Iterator[str]:
    """Yield why the rows of an incremental branch cannot go into the table of the first build."""
    rule = action.on_schema_change
    vague = {f.name.lower() for f in (*table, *query) if f.type.holds_unknown or is_rest(f.name)}
    for found in differences(tuple(map(to_column, table)), tuple(map(to_column, query))):
        top = len(found.path) == 1
        if found.in_table and found.in_query:
            if found.path[0].lower() not in vague:
                yield (
                    f"{found} is {type_of(found.in_table)} in the first build and "
                    f"{type_of(found.in_query)} in the incremental branch."
                )
        elif is_rest(found.path[-1]) or (not top and found.path[0].lower() in vague):
            continue
        elif found.in_table and rule != "SYNCHRONIZE" and not (top and is_open(query)):
            yield f"The incremental branch lacks {found}, which the first build has."
        elif found.in_query and rule == "FAIL" and not (top and is_open(table)):
            yield f"Only the incremental branch has {found}, and onSchemaChange is FAIL."


def _lacks(fields: Fields, path: Sequence[str]) -> str | None:
    """Return None if the column may exist, and else a suggestion, which may be empty."""
    missing = first_missing(struct_of(fields), path)
    return missing and suggestion(missing[0], (field.name for field in missing[1].fields))


def _partition_errors(action: Action, fields: Fields) -> Iterator[str]:
    text = action.partition_by.strip()
    path = column_path(text)
    if path and (hint := _lacks((*fields, *PSEUDOCOLUMNS), path)) is not None:
        yield f'partitionBy names "{text}", which the query does not have.{hint}'
        return
    type_ = next((t for name, t in fields if (name.lower(),) == tuple(map(str.lower, path))), DATE)
    if type_ != DATE and not type_.is_unknown:
        fix = f' Write "DATE({text})".' if type_ in (TIMESTAMP, DATETIME) else ""
        yield f'partitionBy "{text}" has type {type_}, and only a DATE can stand alone.{fix}'
        return
    # The text goes into the DDL as it is, where it may be followed by other clauses.
    with suppress(Invalid, Unsupported):
        # An incremental table may have been made by hand, and only be loaded here.
        found = stored.partition_errors(_parsed(text), fields, action.kind != "incremental")
        yield from (f"In partitionBy: {error}" for error in found)


@lru_cache(maxsize=256)
def _parsed(partition_by: str) -> exp.Expr:
    return parse_expression(configured(partition_by))


def _line_of(action: Action, source: str, keys: Sequence[str]) -> int:
    """Return the line of a key of the config, inside the keys before it."""
    line = action.line
    lines = source.split("\n") if action.file.endswith(".sqlx") else []
    for key in keys:
        pattern = re.compile(rf"\b{re.escape(key)}[\"']?\s*:")
        line = next((n for n in range(line, len(lines) + 1) if pattern.search(lines[n - 1])), line)
    return line
