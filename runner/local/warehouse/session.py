"""What the statements of one script share: its variables, names and open transaction."""

import re
from datetime import UTC, datetime
from typing import Any, Protocol

from sqlglot import exp

from compiler.manifest import Target
from runner.local.warehouse import dialect
from runner.local.warehouse.database import Transaction
from runner.local.warehouse.dialect import Function, Invalid, Translation, Type, Unsupported, Value
from runner.local.warehouse.dialect.types import INT64, STRING, TIMESTAMP
from runner.local.warehouse.entries import SESSION, Key, TableEntry, is_temporary
from runner.local.warehouse.reader import Code, NamePath
from runner.local.warehouse.scope import Scope
from runner.local.warehouse.sources import Sources
from runner.local.warehouse.steps import Steps

_SETTINGS = ("@@dataset_id", "@@dataset_project_id", "@@query_label", "@@reservation", "@@location")


class Command(Protocol):
    """A statement that does not steer the script."""

    def run(self, session: "Session") -> None: ...


class Session:
    def __init__(self, steps: Steps, sources: Sources, project: str, job: str) -> None:
        self.steps, self.sources, self.project = steps, sources, project
        # A dry run checks each statement and reads no row.
        self.dry = False
        self.keeps_rows = False
        self.variables: dict[str, Value] = {}
        self.functions: dict[str, Function | Unsupported] = {}
        self.system: dict[str, tuple[Any, Type]] = {
            **dict.fromkeys(_SETTINGS, (None, STRING)),
            **dict.fromkeys(("@@script.job_id", "@@current_job_id"), (job, STRING)),
            "@@project_id": (project, STRING),
            "@@time_zone": ("UTC", STRING),
            "@@row_count": (None, INT64),
        }
        # The line of the job's own statement, which may be a CALL of the one that runs.
        self.line = 0
        self.rows: list[dict[str, Any]] = []

    @property
    def transaction(self) -> Transaction:
        return self.steps.transaction

    def start_statement(self) -> None:
        # DuckDB's own clock stands still in a transaction.
        self.system["@@now"] = datetime.now(UTC), TIMESTAMP

    def notice(self, text: str) -> None:
        self.steps.notices[text] = None

    def set_system(self, name: str, value: Any) -> None:
        if name not in _SETTINGS and (name, value) != ("@@time_zone", "UTC"):
            raise Unsupported(f"SET {name}")
        self.system[name] = value, STRING

    def dataset(self, path: NamePath) -> Target:
        project = ".".join(path[:-1]) or self.system["@@dataset_project_id"][0] or self.project
        if not re.fullmatch(r"\w+", path[-1]):
            raise Invalid(f'Invalid dataset ID "{path[-1]}": use letters, digits and underscores')
        return Target(project, path[-1], "")

    def qualify(self, path: NamePath, what: str = "Table") -> Target:
        """Return the permanent object that a path names."""
        parents = path[:-1] or (self.system["@@dataset_id"][0],)
        if parents[0] is None:
            raise Invalid(
                f'{what} "{path[0]}" must be qualified with a dataset (dataset.{path[0]})'
            )
        dataset = self.dataset(parents)
        return Target(dataset.database, dataset.schema, path[-1])

    def resolve(self, path: NamePath) -> Target:
        """Return the table that a path names, which may be a temporary one."""
        temporary = Target("", SESSION, path[-1])
        if path[:-1] == (SESSION,) or (len(path) == 1 and self.transaction.table(temporary)):
            return temporary
        return self.qualify(path)

    def find(self, target: Target) -> TableEntry | None:
        return self.sources.refresh(self.transaction, target)

    def require(self, target: Target) -> TableEntry:
        if entry := self.find(target):
            self.steps.notices |= dict.fromkeys(entry.notices)
            return entry
        raise self.sources.missing(target)

    def define(self, key: Key) -> None:
        """Claim an object for DDL."""
        if self.steps.in_transaction and not is_temporary(key.target):
            raise Invalid("DDL on permanent objects is not allowed inside a transaction")
        self.transaction.claim(key)
        self.changed(key.target)

    def changed(self, target: Target, rows: int | None = None) -> None:
        if not is_temporary(target):
            self.steps.changed(self.line, rows)

    def translate(self, code: Code) -> Translation:
        tree = code.tree
        with code.located():
            return dialect.translate(tree, Scope(self))

    def evaluate(self, code: Code, to: Type | None = None) -> tuple[Any, Type]:
        tree = code.tree
        with code.located():
            value = dialect.translate_expression(tree, Scope(self), to)
        check_storable(value.type)
        if value.known is not None or (self.dry and tree.find(exp.Table)):
            return value.known, value.type
        return self.transaction.fetch(f"SELECT {value.sql}")[0][0], value.type


def check_storable(type_: Type) -> None:
    """Variables pass through Python, where a month would become 30 days."""
    if type_.holds("INTERVAL"):
        raise Unsupported("an INTERVAL in a variable")
