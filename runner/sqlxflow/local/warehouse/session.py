"""What the statements of one script work with."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlglot import exp

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.translate import Translation, translate, translate_expression
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.scripts.reader import Code
from sqlxflow.googlesql.types import TIMESTAMP, Type
from sqlxflow.local.warehouse.entries import EntryKey, is_temporary
from sqlxflow.local.warehouse.namespace import Namespace
from sqlxflow.local.warehouse.scope import StatementCatalog


class Session(Namespace):
    # A dry run checks each statement and reads no row.
    dry = False
    keeps_rows = False
    # The line of the job's own statement, which may be a CALL of the one that runs.
    line = 0
    rows: Sequence[dict[str, Any]] = ()

    def start_statement(self) -> None:
        # DuckDB's own clock stands still in a transaction.
        self.system["@@now"] = datetime.now(UTC), TIMESTAMP

    def notice(self, text: str) -> None:
        self.steps.notices[text] = None

    def define(self, key: EntryKey) -> None:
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
            return translate(tree, StatementCatalog(self))

    def evaluate(self, code: Code, to: Type | None = None) -> tuple[Any, Type]:
        tree = code.tree
        with code.located():
            value = translate_expression(tree, StatementCatalog(self), to)
        check_storable(value.type)
        if value.known is not None or (self.dry and tree.find(exp.Table)):
            return value.known, value.type
        return self.transaction.fetch(f"SELECT {value.sql.text}")[0][0], value.type


def check_storable(type_: Type) -> None:
    """Variables pass through Python, where a month would become 30 days."""
    if type_.holds("INTERVAL"):
        raise Unsupported("an INTERVAL in a variable")
