"""A deferred run's tables may start as clones of production's: for its rows, or its policies."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Action, Target
from sqlxflow.facts.definitions import data_policy_statements
from sqlxflow.facts.statements import Unrunnable
from sqlxflow.metadata import MetadataPatch, Table, column_paths, lowered
from sqlxflow.ports import PermanentError, Warehouse
from sqlxflow.review.cleaning import drop_statement
from sqlxflow.review.deferral import Deferral
from sqlxflow.review.marks import Identity
from sqlxflow.script.draft import Draft
from sqlxflow.script.history import clone_label, is_clone
from sqlxflow.script.protection import stated_tags
from sqlxflow.script.row_policies import RowPolicies
from sqlxflow.unit_tests.stand_ins import StandIns

_PARALLEL_CALLS = 8


class TableStart(NamedTuple):
    """How a table is made ready for the run."""

    action: Action
    # None if it starts from nothing, or stays as it is.
    original: tuple[Target, Table] | None
    statements: list[str]
    words: str
    # It is an incremental table that goes on from production's rows.
    has_rows: bool = False


class Clones:
    def __init__(self, deferral: Deferral, warehouse: Warehouse, full_refresh: bool) -> None:
        self._deferral, self._manifest = deferral, deferral.manifest
        self._warehouse, self._full_refresh = warehouse, full_refresh

    def starts(self) -> Iterator[TableStart]:
        """Each run starts afresh, or a pull request's second push would load its rows twice."""
        with ThreadPoolExecutor(_PARALLEL_CALLS) as pool:
            yield from filter(None, pool.map(self._start, self._deferral.tables()))

    def _start(self, pair: tuple[Action, Target]) -> TableStart | None:
        (action, source), is_incremental = pair, pair[0].kind == "incremental"
        original = self._warehouse.describe(source)
        original = original if original and original.kind == "table" else None
        goes_on = is_incremental and not self._full_refresh
        if original and not (goes_on or self._has_own_protection(action, source, original)):
            original = None
        if not (is_incremental or original):
            return None
        target, old = action.target, self._warehouse.describe(action.target)
        drop = [drop_statement(target, old.kind)] if old else []
        if old and action.protected and not is_clone(action, old):
            return TableStart(action, None, [], "is protected, so it keeps its rows")
        if original:
            statements = [*drop, f"CREATE TABLE {target.sql} CLONE {source.sql}"]
            words = f"starts as a clone of {source}"
            # An operation may count on the rows, as it can in production.
            if not goes_on and action.kind != "operations":
                statements.append(f"TRUNCATE TABLE {target.sql}")
                words = f"starts as an empty clone of {source}, which has its policies"
            return TableStart(action, (source, original), statements, words, goes_on)
        if old and (action.protected or not self._full_refresh):
            return TableStart(action, None, drop, "is built again from nothing")
        return None

    def _has_own_protection(self, action: Action, source: Target, table: Table) -> bool:
        """Tell whether production's table has tags or policies that the code does not state."""
        try:
            draft = Draft(action, self._manifest, action.statements)
        except Unrunnable:
            return False
        stated = {lowered(doc.path) for doc in stated_tags(action)}
        by_code = data_policy_statements(draft.after, draft.table)
        for path, column in column_paths(table.columns):
            if (column.policy_tags and lowered(path) not in stated) or (
                column.governed and not by_code
            ):
                return True
        # Beside the code's policies, a further one could only show more rows.
        in_code = RowPolicies(draft, None).in_code
        return not in_code and self._warehouse.access(source, with_grants=False).has_row_policies

    def prepare(self, start: TableStart) -> None:
        action = start.action
        try:
            self._warehouse.ensure_dataset(action.target, self._manifest.location)
            for statement in start.statements:
                self._warehouse.query(statement)
            if start.original:
                # The run may never reach it, and `clean` must still know it for ours.
                labels = Identity(self._manifest).labels(action, None)
                patch = MetadataPatch(labels=labels | clone_label(action))
                self._warehouse.patch(action.target, patch)
        except PermanentError as error:
            way_on = "With --full-refresh it is built from nothing, and needs no clone."
            if start.original and not start.has_rows:
                way_on = (
                    "Production's table has policies that only a clone would have too. Let this "
                    "account clone it, state them in the code, or leave it out with --exclude."
                )
            raise SqlxflowError(
                f"{action.name} could not be made ready: {error}\n{way_on}"
            ) from error


def as_started(warehouse: Warehouse, starts: Collection[TableStart]) -> Warehouse:
    """Answer as the warehouse will once the clones are made, so that a plan changes nothing."""
    tables: dict[Target, Table | None] = {}
    sql: dict[Target, str] = {}
    for action, original, statements, *_ in starts:
        if original:
            sql[action.target], tables[action.target] = original[0].sql, original[1]
        elif statements:
            tables[action.target] = None

    def rewrite(text: str) -> str:
        for target, other in sql.items():
            text = text.replace(target.sql, other)
        return text

    return cast(Warehouse, StandIns(warehouse, tables, rewrite))
