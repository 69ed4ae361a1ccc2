"""Answers the analyzer's questions about the names in one script."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace
from sqlglot import exp

from sqlxflow.check.results import OPEN, Fields, Outcome
from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.catalog import Function, Relation
from sqlxflow.googlesql.analyzer.inspection import Inspection, unknown
from sqlxflow.googlesql.analyzer.scope import nearest
from sqlxflow.googlesql.analyzer.traces import Derivation, Trace
from sqlxflow.googlesql.analyzer.values import Value
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.syntax import line_of, table_path
from sqlxflow.googlesql.types import DATE, STRING, TIMESTAMP, Field, is_open

if TYPE_CHECKING:
    from sqlxflow.check.walk import Walk

# A schema does not say which of these a table has, so each table may have them all.
PSEUDOCOLUMNS = (
    Field("_PARTITIONTIME", TIMESTAMP),
    Field("_PARTITIONDATE", DATE),
    Field("_TABLE_SUFFIX", STRING),
    Field("_FILE_NAME", STRING),
)
_DML = (exp.Insert, exp.Schema, exp.Update, exp.Delete, exp.Merge)


class Temporary(NamedTuple):
    fields: Fields
    # Lineage goes straight through a temporary table.
    trace: Trace | None


class Names(Struct):
    # What lies outside the script.
    project: "Walk"
    # The Google Cloud project of a name that has none.
    database: str
    outcome: Outcome
    variables: dict[str, Value] = {}
    temporary_tables: dict[str, Temporary] = {}
    temporary_functions: dict[str, Function | None] = {}
    # The permanent tables as the script has left them so far.
    tables: dict[str, Fields] = {}
    # Those of them that a statement of the script makes.
    made: set[str] = set()
    # Set once a statement that was not understood may have defined one.
    any_variable: bool = False
    any_table: bool = False
    # That of the statement in hand, with the lines at which the statement reads tables.
    inspection: Inspection = field(default_factory=Inspection)
    reads: dict[str, int] = {}
    changes: dict[str, int] = {}

    def apart(self) -> "Names":
        """Return the names of a procedure, which sees the tables of whichever script calls it."""
        return replace(
            self, variables={}, temporary_tables={}, tables={**self.tables}, any_table=True
        )

    def target(self, path: Sequence[str]) -> Target:
        *project, dataset, name = path
        return Target(".".join(project) or self.database, dataset, name)

    def temporary_name(self, path: Sequence[str]) -> str | None:
        is_temporary = len(path) == 1 or path[-2].upper() == "_SESSION"
        return path[-1].lower() if is_temporary else None

    def fields(self, path: Sequence[str]) -> Fields | None:
        if name := self.temporary_name(path):
            return self.temporary_tables[name].fields if name in self.temporary_tables else None
        target = self.target(path)
        if (name := str(target)) in self.tables:
            return self.tables[name]
        found = self.outcome.tables_seen[target] = self.project.table(target)
        return found

    def table(self, node: exp.Table) -> Relation:
        path = table_path(node)
        if any(part.upper() == "INFORMATION_SCHEMA" or part.startswith("__") for part in path):
            raise Unsupported("INFORMATION_SCHEMA", line_of(node))
        fields = self.fields(path)
        self.outcome.is_partial |= is_open(fields or OPEN)
        if name := self.temporary_name(path):
            if fields is None and not self.any_table:
                raise self._not_found(node)
            trace = self.temporary_tables[name].trace if fields else None
            return Relation("", fields or OPEN, PSEUDOCOLUMNS, trace=trace)
        name = str(self.target(path))
        is_written = node.arg_key in ("this", "tables") and isinstance(node.parent, _DML)
        if not self.inspection.calls:
            (self.changes if is_written else self.reads).setdefault(name, line_of(node))
        return Relation("", fields or OPEN, PSEUDOCOLUMNS, trace=Trace(Derivation.TABLE, name))

    def variable(self, name: str) -> Value | None:
        if self.any_variable and not name.startswith("@"):
            return self.variables.get(name) or unknown()
        return self.variables.get(name)

    def function(self, path: tuple[str, ...]) -> Function | None:
        if len(path) == 1:
            return self.temporary_functions.get(path[0].lower())
        name = str(self.target(path))
        if (routine := self.outcome.routines.get(name)) is None:
            routine = self.project.routine(name)
            self.outcome.routines_seen[name] = routine.text if routine else None
        return routine.function if routine else None

    def _not_found(self, node: exp.Table) -> Invalid:
        known = [(cte.alias, None) for cte in node.root().find_all(exp.CTE)]
        others = [each for each in (*known, *self.temporary_tables.items()) if each[0] != node.name]
        return Invalid(
            f"Table {node.name} is no CTE or temporary table in reach, and has no dataset"
            + nearest(node.name, others),
            line_of(node),
        )
