"""Loading an incremental table that exists: what must be known first, and the statements' order."""

from contextlib import suppress

from sqlxflow.facts.new_columns import may_make_unlisted
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.repeats import redefined
from sqlxflow.facts.statements import Unrunnable
from sqlxflow.metadata import Table
from sqlxflow.ports import Warehouse
from sqlxflow.script import config_changes, schema_change, transactions
from sqlxflow.script.assertions import assert_first
from sqlxflow.script.columns import Columns, differences
from sqlxflow.script.draft import Draft
from sqlxflow.script.load import Load
from sqlxflow.script.merge import Merge
from sqlxflow.script.overwrite import Overwrite
from sqlxflow.script.query_columns import free_columns, query_columns
from sqlxflow.script.renaming import Renaming
from sqlxflow.script.replacing import Recomputing, Replace


def update_table(draft: Draft, table: Table, warehouse: Warehouse) -> None:
    # Such operations run only with the script, so the columns seen before it may be out of date.
    doubtful, renaming = redefined(draft.before), Renaming(draft, table)
    drops = draft.action.on_schema_change == "SYNCHRONIZE" or draft.settings.dropped
    may_rewrite = drops and any(column.fields for column in table.columns)
    if draft.assertions or may_rewrite or renaming:
        draft.access = warehouse.access(draft.action.target, with_grants=False)
    if renaming:
        columns, first = _before_renaming(draft, renaming, warehouse)
        renaming.write(columns)
        _write(draft, renaming.table, columns, warehouse, by_name=bool(doubtful or first))
        draft.trial = first.query.sql if first else None
    else:
        found = _columns(draft, table, warehouse, doubtful)
        _write(draft, table, found, warehouse, by_name=bool(doubtful))


def _columns(
    draft: Draft, table: Table, warehouse: Warehouse, doubtful: set[str]
) -> Columns | None:
    """Return the query's columns, if they come for free or the table may have to follow them."""
    if draft.action.on_schema_change == "IGNORE":
        columns, guessed = free_columns(draft, warehouse)
        if not guessed:
            return columns
        if not schema_change.is_due(draft, table, columns, warehouse):
            unknown = columns is None and draft.action.schema_change_unstated
            if unknown and may_make_unlisted(facts_of(draft.manifest), draft.action.name):
                # It fails where pre_operations make its source, and then the stored columns load.
                with suppress(Unrunnable):
                    return query_columns(draft, warehouse, doubtful=False)
            schema_change.note_ignored(draft, differences(table.columns, columns or ()))
            return None
    return query_columns(draft, warehouse, bool(doubtful))


def _before_renaming(
    draft: Draft, renaming: Renaming, warehouse: Warehouse
) -> tuple[Columns, Draft | None]:
    """A query may read its own table by the new names. Then that of a first build stands in."""
    doubtful = bool(redefined(draft.before))
    with suppress(Unrunnable):
        if renaming.fits(columns := query_columns(draft, warehouse, doubtful)):
            return columns, None
    first = Draft(draft.action, draft.manifest, draft.action.statements)
    return query_columns(first, warehouse, doubtful), first


def _write(
    draft: Draft, table: Table, query: Columns | None, warehouse: Warehouse, by_name: bool
) -> None:
    """`query` has the query's columns if they are known; `by_name` says not to trust its order."""
    draft.effect = draft.action.strategy
    config_changes.patch_kept(draft, table)
    change = schema_change.SchemaChange(draft, table, query, warehouse)
    given = None if by_name and not change else query
    load: Load
    if isinstance(draft, Recomputing):
        load = Replace(draft, table, change.columns, given)
    elif draft.effect == "overwrite":
        load = Overwrite(draft, table, change.columns, given, warehouse)
    else:
        load = (Merge if draft.effect == "merge" else Load)(draft, table, change.columns, given)
    # A query that fails must leave the schema as it was, and one that reads its own table
    # must see the schema that it was checked against.
    staged = bool(change) or load.needs_staging()
    span = transactions.span_of(draft, needed=bool(draft.assertions))
    ours = bool(draft.assertions) and not span.is_users
    inside, commit = draft.before[span.start :], span.stop + span.users_commit

    early = not inside
    if ours and transactions.reads_change_history(draft):
        transactions.check_staging_first(draft, inside)
        staged = early = True

    # No DDL on the table can be part of a transaction, so it comes before and after.
    with draft.between_operations(span.start, commit):
        if query:
            schema_change.check_count(draft, query)
        else:
            schema_change.check_unseen(draft, table)
        if staged and early:
            draft.stage(load.rows())
        change.add()
        config_changes.alter_table(draft, table)
        if ours:
            why = "assert_before_write: nobody sees the new rows until the assertions pass."
            draft.write("BEGIN TRANSACTION", why=why)
        draft.operate(inside, then_query=True)
        if staged and not early:
            draft.stage(load.rows())
        statement = load.write(staged)
        if staged:
            draft.unstage()
        draft.operate(draft.after[: span.stop])
        assert_first(draft, table, in_transaction="ours" if ours else "users")
        if ours:
            draft.write("COMMIT TRANSACTION")
        draft.operate(draft.after[span.stop : commit])
        change.drop()
    draft.trial = None if staged else statement
