"""Choosing how a table or a view is rebuilt: by one statement, in place, or beside it."""

from msgspec.structs import replace

from sqlxflow.causes.protection import ProtectionAtStake
from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.definitions import data_policy_statements
from sqlxflow.facts.repeats import redefined, replaces
from sqlxflow.facts.statements import Unrunnable
from sqlxflow.facts.tokens import names_in, tokenize
from sqlxflow.metadata import Table
from sqlxflow.ports import Warehouse
from sqlxflow.script import (
    config_changes,
    create,
    fresh_operations,
    options,
    protection,
    recursion,
    refill,
    swap,
)
from sqlxflow.script.columns import Columns, type_of
from sqlxflow.script.draft import MARK, Draft
from sqlxflow.script.filters import Condition, Variables
from sqlxflow.script.keys import UniqueKey
from sqlxflow.script.partitions import same_partitioning
from sqlxflow.script.query_columns import free_columns, query_columns
from sqlxflow.script.row_policies import RowPolicies


def rebuild(
    draft: Draft,
    old: Table | None,
    warehouse: Warehouse,
    label: str,
    *,
    is_aside: bool = False,
    full_refresh: bool = False,
    next_try: Draft | None = None,
) -> None:
    """With `is_aside`, `old` is what an interrupted swap left under another name."""
    action = draft.action
    if old and old.kind not in create.KEYWORDS:
        raise draft.rejection(
            f"{action.name} is a BigQuery {old.kind} table, which no action replaces. "
            "Drop it, or give the action another name."
        )
    if action.kind == "incremental" and action.unique_key and draft.settings.check_merges:
        draft.checked = _with_unique_key(draft, warehouse, old)
    place = swap.aside_of(action.target) if is_aside else action.target
    fits = old is None or (create.fits(draft, old) and not is_aside)
    if old and (old.kind == "table" or not fits):
        draft.access = warehouse.access(place, with_grants=not fits)
    draft.effect = "rebuild" if action.kind == "incremental" else "replace"
    if old is None:
        draft.effect = "create"
    draft.patch_after = options.patch_for_new(action)
    if action.kind == "view":
        _view(draft, old, fits, label)
        return
    policies = RowPolicies(draft, old)
    has_columns = bool(protection.tags_for(draft, old, None))
    guarded = protection.is_protected(draft, old) or has_columns or policies.in_code
    if not guarded and not data_policy_statements(draft.after, draft.table):
        if fits:
            create.create(draft, old, next_try)
        else:
            swap.Swapper(draft, old, is_aside, label).table(None, policies, next_try)
        return
    fresh_operations.without_first_drop(draft)
    check_operations(draft, old)
    policies.edit_operations()
    draft.action = replace(action, labels=action.labels | policies.remembered())
    stays = old and old.kind == "table" and not is_aside and same_partitioning(action, old)
    query = _columns(draft, old, warehouse) if stays or has_columns else None
    if old and stays and not config_changes.needs_new_table(action, old, full_refresh):
        assumed = query or old.columns
        if refill.fits(draft, old, assumed):
            refill.refill(draft, old, assumed, policies, next_try)
            return
    if old and fits:
        draft.access = warehouse.access(place, with_grants=True)
    swap.Swapper(draft, old, is_aside, label).table(query, policies, next_try)


def check_load(draft: Draft, table: Table, warehouse: Warehouse) -> None:
    """Refuse an incremental load that would leave protected values open."""
    if replaces((*draft.before, *draft.after), draft.table):
        draft.access = warehouse.access(draft.action.target, with_grants=False)
        check_operations(draft, table)
    if protection.absent(draft, table.columns) and (query := _columns(draft, None, warehouse)):
        protection.check_stated(draft, (*table.columns, *query))


def check_operations(draft: Draft, old: Table | None) -> None:
    lost = protection.protection_of(draft, old)
    lost = lost or "the policy tags of its config" * bool(protection.stated_tags(draft.action))
    for statement in (*draft.before, *draft.after):
        if lost and replaces([statement], draft.table):
            cause = ProtectionAtStake(draft.action.name, lost, "operation")
            raise draft.rejection(cause, statement.line)


def _with_unique_key(draft: Draft, warehouse: Warehouse, old: Table | None) -> Sql:
    """The query, within a check that it returns no key twice."""
    action, (columns, guessed) = draft.action, free_columns(draft, warehouse)
    typed = None if guessed else columns
    key = UniqueKey(draft, typed, typed, "S")
    # The query's columns carry no policy tag, while those that they replace may.
    draft.hides_values |= protection.is_protected(draft, old)
    counted = key.is_whole("S")
    for sql in (action.update_partition_filter, *action.incremental_predicates):
        known = [column.name for column in columns] if columns else names_in(tokenize(sql))
        terms = Condition(sql, known, Variables()).terms if action.strategy == "merge" else []
        counted += (term.on("S", "S") for term in terms if term.picks_current_rows)
    tail = [") AS S", *key.returned_once(counted)]
    return recursion.selecting("SELECT *", draft.query, tail, MARK)


def _view(draft: Draft, old: Table | None, fits: bool, label: str) -> None:
    if old and old.kind == "table" and (lost := protection.protection_of(draft, old)):
        raise draft.rejection(ProtectionAtStake(draft.action.name, lost, "view"))
    if draft.action.materialized and any(doc.description for doc in draft.action.columns):
        draft.notices.append("BigQuery keeps no descriptions of a materialized view's columns.")
    if fits:
        create.create(draft, old, None)
    else:
        swap.Swapper(draft, old, False, label).view()


def _columns(draft: Draft, old: Table | None, warehouse: Warehouse) -> Columns | None:
    """Return the query's columns, or None if it reads something that does not exist yet."""
    columns, guessed = free_columns(draft, warehouse)
    if columns and (not guessed or (old and _shape(columns) == _shape(old.columns))):
        return columns
    try:
        return query_columns(draft, warehouse, doubtful=False)
    except Unrunnable as error:
        # A pre-operation may make it, or an action that a plan has not run.
        if redefined(draft.before) or "not found" in error.diagnostic.message.lower():
            return None
        raise


def _shape(columns: Columns) -> set[tuple[str, str]]:
    return {(column.name.lower(), type_of(column).lower()) for column in columns}
