"""The table that an `operations` action creates, where it is protected or its config tags it."""

from msgspec.structs import replace

from sqlxflow.causes.protection import ProtectionAtStake
from sqlxflow.compiler.manifest import Action, Statements
from sqlxflow.facts.definitions import column_list, definition, kinds_created
from sqlxflow.facts.repeats import replaces
from sqlxflow.facts.statements import Statement
from sqlxflow.metadata import Swap, Table
from sqlxflow.ports import Warehouse
from sqlxflow.script import options, protection, rebuild
from sqlxflow.script.draft import Draft
from sqlxflow.script.row_policies import RowPolicies


def operate(draft: Draft, old: Table | None, warehouse: Warehouse, label: str) -> Draft:
    """Return the draft, or one that builds the output as a `table` action would."""
    if draft.action.has_output and (built := _protect(draft, old, warehouse, label)):
        return built
    with draft.between_operations():
        return draft


def _protect(draft: Draft, old: Table | None, warehouse: Warehouse, label: str) -> Draft | None:
    action, tags = draft.action, protection.stated_tags(draft.action)
    creating = [each for each in draft.before if kinds_created(each, draft.table)]
    kinds = {word for each in creating for word in kinds_created(each, draft.table)}
    draft.patch_after = options.patch_for_output(action)
    if kinds & {"MODEL", "FUNCTION", "PROCEDURE"}:
        return None
    anew = old is None or replaces(draft.before, draft.table)
    if anew and old and old.kind == "table":
        draft.access = warehouse.access(action.target, with_grants=False)
    guarded = tags or protection.is_protected(draft, old) or RowPolicies(draft, old).in_code
    # The user's other kinds of table hold no rows that the script writes.
    stores = (old.kind == "table") if old else not kinds & {"VIEW", "EXTERNAL"}
    if anew and guarded and stores:
        if len(creating) == 1 and (table := _as_table(draft, creating[0])):
            built = draft.redone(table, table.statements)
            rebuild.rebuild(built, old, warehouse, label)
            return built
        rebuild.check_operations(draft, old)
        if tags:
            _create_first(draft, creating)
    elif old and old.kind == "table":
        protection.check_stated(draft, old.columns)
        protection.tag_first(draft, old)
    return None


def _create_first(draft: Draft, creating: list[Statement]) -> None:
    """Have `CREATE TABLE name (columns)` run before the job, so that the tags can follow it."""
    if len(creating) != 1 or not (rest := column_list(creating[0])):
        lost = "its policy tags while it is filled"
        raise draft.rejection(ProtectionAtStake(draft.action.name, lost, "operation"))
    target, tags = draft.action.target, tuple(protection.stated_tags(draft.action))
    draft.swap = Swap(
        new=target, create=f"CREATE TABLE IF NOT EXISTS {target.sql} {rest}", tags=tags
    )
    draft.before.remove(creating[0])


def _as_table(draft: Draft, statement: Statement) -> Action | None:
    if (stated := definition(statement)) is None:
        return None
    place = draft.before.index(statement)
    return replace(
        draft.action,
        kind="table",
        partition_by=stated.partition_by,
        cluster_by=(stated.cluster_by,) if stated.cluster_by else (),
        additional_options=stated.options,
        statements=Statements(
            query=stated.query,
            pre_operations=tuple(each.sql for each in draft.before[:place]),
            post_operations=tuple(each.sql for each in (*draft.before[place + 1 :], *draft.after)),
        ),
    )
