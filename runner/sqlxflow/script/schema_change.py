"""`onSchemaChange`: what may differ between a table and its query, and how the table follows."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from sqlxflow.causes.base import REBUILD
from sqlxflow.causes.loads import ColumnsChanged, ColumnUnseen
from sqlxflow.compiler.checks import column_path, literal
from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.new_columns import lists_others, own_columns
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.repeats import redefined
from sqlxflow.facts.tokens import quoted
from sqlxflow.metadata import Column, MetadataPatch, Table, column_paths, lowered
from sqlxflow.ports import PermanentError, Warehouse
from sqlxflow.script import options, protection, recursion
from sqlxflow.script.columns import (
    Columns,
    Difference,
    Path,
    differences,
    extended,
    may_round,
    select_list,
    type_of,
    without,
)
from sqlxflow.script.draft import MARK, Draft
from sqlxflow.script.layout import indent, joined, listed
from sqlxflow.script.partitions import demanded_column, every_partition, partition_expression

_CURES = f"Fix the query, change onSchemaChange, or {REBUILD}."


def add_column(column: Column) -> str:
    return f"ADD COLUMN IF NOT EXISTS {quoted(column.name)} {type_of(column)}"


def drop_column(name: str) -> str:
    return f"DROP COLUMN IF EXISTS {quoted(name)}"


def is_due(draft: Draft, table: Table, guess: Columns | None, warehouse: Warehouse) -> bool:
    """Tell from the query's text and a guess whether IGNORE needs its columns for sure."""
    dropped, unstated = _dropped(draft), draft.action.schema_change_unstated
    if guess is not None:
        found = list(differences(table.columns, guess))
        meant = any(lowered(each.path) in dropped for each in found if not each.in_query)
        new = _named(draft, [each for each in found if not each.in_table], warehouse)
        return meant or bool(new) or may_round(table.columns, guess)
    stored = {lowered(path) for path, _ in column_paths(table.columns)}
    may_add = unstated and lists_others(facts_of(draft.manifest), draft.action.name, stored)
    return bool(dropped & stored) or may_add


def check_count(draft: Draft, query: Columns) -> None:
    """The columns were read before the pre-operations ran, which may have redefined a source."""
    used = ", ".join(sorted(redefined(draft.before) & draft.query.table_keys - {draft.table}))
    if not used or draft.action.on_schema_change == "IGNORE":
        return
    why = "Stop if the query has gained a column since it was looked at. This reads no row."
    _stop_past(
        draft, len(query), draft.guard("new columns in", ColumnsChanged(), literal(used)), why
    )


def check_unseen(draft: Draft, table: Table) -> None:
    """A PIVOT names its columns, but over what only the script makes, they cannot be asked for."""
    reshapes = any(token.key in ("PIVOT", "UNPIVOT") for token in draft.query.tokens)
    if reshapes and draft.action.schema_change_unstated and redefined(draft.before):
        error = draft.guard("a new column for", ColumnUnseen(), literal(draft.action.name))
        why = "Stop if the query has a column that the table lacks. This reads no row."
        _stop_past(draft, len(table.columns), error, why)


def _stop_past(draft: Draft, count: int, error: str, why: str) -> None:
    nulls = ["SELECT S.* FROM (SELECT 1) LEFT JOIN (", "SELECT *"]
    row = ["  ) LIMIT 0", "  ) AS S ON TRUE", ") AS sqlxflow_row"]
    head = joined([f"SELECT ERROR({error}) FROM (", indent("\n".join(nulls))], draft.query.line)
    draft.write(
        recursion.selecting(head, draft.query, row, MARK),
        f"WHERE ARRAY_LENGTH(JSON_KEYS(TO_JSON(sqlxflow_row), 1)) > {count}",
        why=why,
        line=draft.query.line,
    )


class SchemaChange:
    """Columns are added before the rows are written and dropped after, so a failure loses none."""

    def __init__(
        self, draft: Draft, table: Table, query: Columns | None, warehouse: Warehouse
    ) -> None:
        self._draft, self._table, self._rule = draft, table, draft.action.on_schema_change
        found = list(differences(table.columns, query)) if query is not None else []
        new = [each for each in found if not each.in_table]
        self._added = _named(draft, new, warehouse) if self._rule == "IGNORE" else new
        ignored = [each for each in new if each not in self._added]
        note_ignored(draft, ignored)
        self._removed = [each for each in found if not each.in_query]
        self._unmeant = [e for e in self._removed if lowered(e.path) not in _dropped(draft)]
        self._check_types(found)
        self._check_rule(new)
        grown = extended(table.columns, query) if query and self._added else table.columns
        grown = without(grown, {each.path for each in ignored})
        dropped = {each.path for each in self._removed}
        # What the rows are written to: a field that is to go is still there, a column need not be.
        self.columns = without(grown, {path for path in dropped if len(path) == 1})
        self._final = without(grown, dropped)
        self._rewrites = any(len(path) > 1 for path in dropped)
        self._check_drops()

    def __bool__(self) -> bool:
        return bool(self._added or self._removed)

    def add(self) -> None:
        draft = self._draft
        new = [(each.path[:-1], each.in_query) for each in self._added if each.in_query]
        # No DDL attaches a policy tag, so such a column comes in one patch with its tag.
        tagged = {doc.path[0].lower() for doc in draft.action.columns if doc.policy_tags}
        if fields := tuple(each for each in new if each[0] or each[1].name.lower() in tagged):
            draft.patch_first(new_fields=fields)
        changes = (add_column(each[1]) for each in new if each not in fields)
        draft.alter(changes, "Add the query's new columns.", self._line)
        if self._added:
            draft.notices.append(f"{self._who} adds {_names(self._added)}.")

    def drop(self) -> None:
        if self._rewrites:
            self._rewrite()
        else:
            changes = (drop_column(*each.path) for each in self._removed)
            self._draft.alter(changes, "Drop what the query no longer has.", self._line)
        if self._removed:
            how = ", which rewrites the whole table" if self._rewrites else ""
            self._draft.notices.append(f"{self._who} drops {_names(self._removed)}{how}.")

    def _rewrite(self) -> None:
        """No DDL drops a field of a struct."""
        draft, table, target = self._draft, self._table, self._draft.action.target
        partitioning, demanded = partition_expression(table), demanded_column(table)
        stated = {name.lower(): sql for name, sql in draft.action.additional_options.items()}
        protection.check_replaceable(draft, table)
        patch = draft.patch_after or MetadataPatch()
        docs = (*options.column_docs(table.columns), *draft.action.columns)
        draft.patch_after = replace(patch, columns=docs) if docs else draft.patch_after
        kept = options.present_options(table) | stated
        draft.write(
            f"CREATE OR REPLACE TABLE {target.sql}",
            partitioning and f"PARTITION BY {partitioning}",
            listed("CLUSTER BY ", map(quoted, table.clustering)) if table.clustering else "",
            options.options_clause(kept),
            "AS",
            listed("SELECT ", select_list("T", self._final, self.columns)),
            f"FROM {target.sql} AS T",
            demanded and f"WHERE {every_partition('T', demanded)}",
            why="Rewrite the table without the fields that the query no longer has.",
            line=self._line,
        )

    @property
    def _who(self) -> str:
        return "This load" if self._rule in ("IGNORE", "FAIL") else "onSchemaChange"

    @property
    def _line(self) -> int:
        return self._draft.line_of("onSchemaChange")

    def _check_types(self, found: list[Difference]) -> None:
        if clashes := [
            f"{each} is {type_of(each.in_table)} in the table and {type_of(each.in_query)} in "
            "the query"
            for each in found
            if each.in_table and each.in_query
        ]:
            cures = f"Cast it in the query, or {REBUILD}."
            raise self._draft.rejection(f"{'; '.join(clashes)}. {cures}", self._draft.query.line)

    def _check_rule(self, new: list[Difference]) -> None:
        differences = []
        if self._added and self._rule == "FAIL":
            differences.append(f"adds {_names(self._added)}")
        if self._unmeant and self._rule != "SYNCHRONIZE":
            differences.append(f"no longer has {_names(self._unmeant)}")
        if differences:
            rule = "not set" if self._draft.action.schema_change_unstated else self._rule
            text = f"The query {' and '.join(differences)}, and onSchemaChange is {rule}. {_CURES}"
            ways = f" {_ways_on(self._unmeant[0], new)}" if self._unmeant else ""
            raise self._draft.rejection(text + ways, self._line)
        renamed = {old.lower() for old in self._draft.settings.renamed}
        for old in self._unmeant:
            if twin := _twin(old, self._added):
                text = f"The query no longer has {old} and adds {twin}, of the same type."
                text += f" Dropping {old} would lose its stored values. {_ways_on(old, [twin])}"
                raise self._draft.rejection(text, self._line)
            if str(old).lower() in renamed:
                text = f"{old} cannot be renamed, since the table has its new name already."
                raise self._draft.rejection(f"{text} {_ways_on(old, [])}", self._line)

    def _check_drops(self) -> None:
        action, table = self._draft.action, self._table
        partitioning = table.partitioning
        needed = {column_path(key.lower()): "it is part of uniqueKey" for key in action.unique_key}
        needed |= {(name.lower(),): "the table is clustered by it" for name in table.clustering}
        if partitioning:
            needed[partitioning.column.lower(),] = "the table is partitioned by it"
        for each in self._removed:
            path = lowered(each.path)
            reasons = [
                why
                for used, why in needed.items()
                if used and all(a == b for a, b in zip(used, path, strict=False))
            ]
            if action.protected:
                reasons.append("the table is protected. Select it again, even as NULL")
            if len(path) > 1 and action.iceberg:
                reasons.append("that would rewrite an Iceberg table")
            if len(path) > 1 and partitioning and not partitioning.column:
                reasons.append("that would rewrite the table, and lose its ingestion times")
            if reasons:
                text = f"The query no longer has {each}, which cannot be dropped: {reasons[0]}."
                raise self._draft.rejection(text, self._line)


def _twin(old: Difference, new: list[Difference]) -> Difference | None:
    """The new column that may be the old one under another name."""
    kind = old.in_table and type_of(old.in_table).lower()
    alike = (each for each in new if each.in_query and type_of(each.in_query).lower() == kind)
    return next((each for each in alike if each.path[:-1] == old.path[:-1]), None)


def _ways_on(old: Difference, new: list[Difference]) -> str:
    text = f"To drop it, set dropped: [{old}] for this action in sqlxflow.yaml."
    twin = _twin(old, new) if len(old.path) == 1 else None
    return f"{text} If it has a new name, set renamed: {{ {old}: {twin} }} there." if twin else text


def _names(found: list[Difference]) -> str:
    return ", ".join(map(str, found))


def _named(draft: Draft, new: list[Difference], warehouse: Warehouse) -> list[Difference]:
    """With no onSchemaChange, what the query names is added, and what `*` brings is not."""
    if not new or not draft.action.schema_change_unstated:
        return []

    def paths_of(target: Target) -> set[Path]:
        with suppress(PermanentError):
            if "*" not in target.name and (found := warehouse.describe(target)):
                return {lowered(path) for path, _ in column_paths(found.columns)}
        return set()

    paths = [lowered(each.path) for each in new]
    own = own_columns(facts_of(draft.manifest), draft.action.name, paths, paths_of)
    return [each for each in new if lowered(each.path) in own]


def note_ignored(draft: Draft, found: Iterable[Difference]) -> None:
    why, cure = "onSchemaChange is IGNORE", "Set"
    if draft.action.schema_change_unstated:
        why, cure = "the query does not name it", "Name it there, set"
    if new := [each for each in found if not each.in_table]:
        draft.notices.append(
            f"The table lacks the query's {_names(new)}, and {why}, so that is left out. "
            f'{cure} onSchemaChange: "EXTEND", or {REBUILD}.'
        )


def _dropped(draft: Draft) -> set[Path]:
    return {lowered(column_path(text) or (text,)) for text in draft.settings.dropped}
