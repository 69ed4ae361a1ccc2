"""A table that is built from nothing gets no key twice."""

from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.tokens import tokenize
from sqlxflow.metadata import Table
from sqlxflow.ports import Warehouse
from sqlxflow.script import protection, recursion
from sqlxflow.script.draft import MARK, Draft
from sqlxflow.script.filters import Condition, Variables
from sqlxflow.script.keys import Key
from sqlxflow.script.query_columns import free_columns

_ROW = "S"


def before_build(draft: Draft, old: Table | None, warehouse: Warehouse) -> None:
    """Put the check of the key into `draft.rows`."""
    action = draft.action
    if action.kind == "incremental" and action.unique_key and draft.settings.check_merges:
        draft.checked = _with_unique_key(draft, warehouse, old)


def _with_unique_key(draft: Draft, warehouse: Warehouse, old: Table | None) -> Sql:
    action, (columns, guessed) = draft.action, free_columns(draft, warehouse)
    typed = None if guessed else columns
    key = Key(draft, typed, typed, _ROW)
    # The query's columns carry no policy tag, while those that they replace may.
    draft.hides_values |= protection.is_protected(draft, old)
    counted = key.is_whole(_ROW)
    for sql in (action.update_partition_filter, *action.incremental_predicates):
        names = [token.parts[-1] for token in tokenize(sql) if token.kind == "path"]
        known = [column.name for column in columns] if columns else names
        terms = Condition(sql, known, Variables()).terms if action.strategy == "merge" else []
        counted += (term.on(_ROW, _ROW) for term in terms if term.picks_current_rows)
    tail = [f") AS {_ROW}", *key.returned_once(counted)]
    return recursion.selecting("SELECT *", draft.query, tail, MARK)
