"""What the strategies of an incremental table share. By itself, it appends."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from sqlxflow.causes.loads import WouldRound
from sqlxflow.compiler.checks import column_path, literal
from sqlxflow.compiler.errors import suggestion
from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.repeats import History
from sqlxflow.facts.statements import steps_in
from sqlxflow.facts.tokens import names_in, quoted, tokenize
from sqlxflow.metadata import Table
from sqlxflow.script import partitions, recursion
from sqlxflow.script.columns import Columns, named, select_list
from sqlxflow.script.draft import MARK, STAGED, Draft
from sqlxflow.script.filters import FILTER, PREDICATES, Condition, Variables
from sqlxflow.script.keys import UniqueKey
from sqlxflow.script.layout import Piece, at_line, indented, listed


def is_repeatable(draft: Draft) -> bool:
    """Tell whether loading the same rows a second time leaves the table as the first did."""
    action, settings, history = draft.action, draft.settings, History()
    for step in steps_in(draft.before):
        history.repeatable(step)
    history.reads(draft.query.tokens)
    if history.has_emptied(draft.table):
        return True
    merges = action.strategy == "merge"
    if action.strategy == "append" or (merges and settings.null_keys == "distinct"):
        return False
    # A row that the conditions leave out is never replaced, only inserted again.
    filtered = tokenize(action.update_partition_filter)
    checked = settings.check_merges or (merges and settings.late_rows == "merge")
    by_ingestion = names_in(filtered) & set(partitions.INGESTION_COLUMNS)
    if any(map(tokenize, action.incremental_predicates)):
        return False
    unchecked = filtered and (by_ingestion or not checked)
    return not unchecked and not history.has_drawn_on(draft.table)


def inserting(names: list[str], source: str) -> tuple[str, str]:
    """The end of a MERGE."""
    values = (f"{source}.{name}" for name in names)
    return listed("  INSERT (", names, ")"), listed("  VALUES (", values, ")")


class Load:
    """Writes the query's rows, whose columns are `given` if known, to the table's `columns`."""

    purpose = "Append the query's rows."

    def __init__(self, draft: Draft, table: Table, columns: Columns, given: Columns | None) -> None:
        self.draft, self.action, self.table = draft, draft.action, table
        self.columns, self.given = columns, given
        self.names = [quoted(column.name) for column in columns]
        # An alias would hide a column of the same name.
        hides = named(columns, "T") or named(columns, "S")
        self.target, self.source = ("DATAFORM_DEST", "DATAFORM_SOURCE") if hides else ("T", "S")

    @cached_property
    def key(self) -> UniqueKey:
        return UniqueKey(self.draft, self.columns, self.given, self.source)

    def needs_staging(self) -> bool:
        return False

    def rows(self) -> Sql:
        """Select the table's columns from the query."""
        if not self.draft.only_new:
            return self.select()
        new, old = (
            self.as_text(alias, self.draft.only_new) for alias in (self.source, self.target)
        )
        where = "".join(f" WHERE {text}" for text in self.required_filter([]))
        stored = f"SELECT {old} FROM {self.action.target.sql} AS {self.target}{where}"
        why = "-- A full refresh adds no second snapshot of one date."
        return self.select(tail=[why, f"WHERE {new} NOT IN ({stored})"])

    @staticmethod
    def as_text(alias: str, columns: list[str]) -> str:
        """Several columns as one value, which is never NULL."""
        return f"TO_JSON_STRING(STRUCT({', '.join(quoted(alias, name) for name in columns)}))"

    def write(self, staged: bool) -> Sql | None:
        """Load the rows, and return the statement if a dry run can check it alone."""
        rows = f"SELECT {', '.join(self.names)} FROM {STAGED}" if staged else self.rows()
        return self.change(listed(f"INSERT INTO {self.action.target.sql} (", self.names, ")"), rows)

    def select(
        self, more: Iterable[str] = (), tail: Iterable[Piece] = (), by_name: bool = False
    ) -> Sql:
        """`more` has further items. What takes the columns `by_name` needs no list of them."""
        items = select_list(self.source, self.columns, self.given, error=self._would_round)
        # A further column could hide a variable that the config's conditions read.
        if by_name and len(self.given or ()) == len(items) and items == self.values():
            items = [f"{self.source}.*"]
        head = listed("SELECT ", [*items, *more])
        return recursion.selecting(head, self.draft.query, [f") AS {self.source}", *tail], MARK)

    def values(self) -> list[str]:
        return [f"{self.source}.{name}" for name in self.names]

    def updated(self) -> list[str]:
        """The columns that a match changes."""
        kept = set()
        for text in self.draft.settings.keep_on_update:
            path = column_path(text) or (text,)
            if len(path) > 1 or (column := named(self.columns, path[0])) is None:
                hint = suggestion(text, (column.name for column in self.columns))
                raise self.draft.rejection(
                    f'keep_on_update in sqlxflow.yaml names "{text}", which is not one of the '
                    f"table's columns.{hint}"
                )
            kept.add(quoted(column.name))
        return [name for name in self.names if name not in kept]

    def required_filter(self, terms: list[Condition]) -> list[str]:
        demanded = partitions.demanded_column(self.table)
        met = not demanded or {demanded.lower()} in [t.columns for t in terms if t.is_plain]
        return [] if met else [partitions.every_partition(self.target, demanded)]

    def _would_round(self, column: str) -> str:
        return f"ERROR({self.draft.guard('would round', WouldRound(), literal(column))})"

    def change(self, *pieces: Piece) -> Sql:
        draft = self.draft
        repeatable = is_repeatable(draft)
        return draft.write(*pieces, why=self.purpose, line=draft.query.line, repeatable=repeatable)


class FilteredLoad(Load):
    """A MERGE, which the config may limit to some of the table's rows."""

    def __init__(self, draft: Draft, table: Table, columns: Columns, given: Columns | None) -> None:
        super().__init__(draft, table, columns, given)
        self.variables = Variables(clock=draft.settings.late_rows == "merge")
        self.filter = self.condition(self.action.update_partition_filter, FILTER)
        predicates = (self.condition(sql, PREDICATES) for sql in self.action.incremental_predicates)
        # A stored row can be changed only if it meets them all.
        self.terms = [term for each in (self.filter, *predicates) if each for term in each.terms]

    @cached_property
    def inside(self) -> str:
        """The filter as a test of the query's rows, where it can be one."""
        if not self.filter or self.filter.columns & set(partitions.INGESTION_COLUMNS):
            return ""
        return self.filter.on(self.source, self.source)

    @property
    def declarations(self) -> list[Sql]:
        """Of the variables that the conditions have asked for so far."""
        return [
            at_line(
                f"-- Evaluate this part of {origin} once.\nDECLARE {name} DEFAULT {value}",
                self.draft.line_of(origin),
            )
            for value, (name, origin) in self.variables.found.items()
        ]

    def condition(self, sql: str, origin: str) -> Condition | None:
        if not tokenize(sql):
            return None
        return Condition(sql, (column.name for column in self.columns), self.variables, origin)

    def restrictions(self, terms: list[Condition]) -> Iterator[Sql]:
        """Yield what narrows the target's rows, and any filter that the table requires."""
        for term in terms:
            text = f"  AND {term.on(self.target, self.source)}"
            yield at_line(text, self.draft.line_of(term.origin))
        for text in self.required_filter(terms):
            yield at_line(f"  AND {text}", self.draft.query.line)

    def merge(self, rows: Sql, *clauses: Piece, unmatched: Piece = "WHEN NOT MATCHED THEN") -> Sql:
        return self.change(
            f"MERGE {self.action.target.sql} AS {self.target}",
            "USING (",
            indented(rows),
            f") AS {self.source}",
            *clauses,
            unmatched,
            *inserting(self.names, self.source),
        )
