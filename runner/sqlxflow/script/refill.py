"""New rows for a protected table. It is never replaced, so its protection holds at every moment."""

from sqlxflow.facts.definitions import data_policy_statements
from sqlxflow.facts.tokens import quoted
from sqlxflow.metadata import Table
from sqlxflow.script import config_changes, create, fresh_operations, protection
from sqlxflow.script.columns import Columns, named, type_of
from sqlxflow.script.draft import STAGED, Draft
from sqlxflow.script.layout import listed
from sqlxflow.script.load import inserting
from sqlxflow.script.partitions import clustering_of, demanded_column, every_partition
from sqlxflow.script.row_policies import RowPolicies
from sqlxflow.script.schema_change import add_column, drop_column


def fits(draft: Draft, table: Table, query: Columns) -> bool:
    """Columns can be added and dropped in place, but not renamed or retyped.

    One that a post-operation adds cannot get its policy tag first.
    """
    pairs = ((named(table.columns, column.name), column) for column in query)
    if any(type_of(old).lower() != type_of(new).lower() for old, new in pairs if old):
        return False
    tagged = {doc.path[0].lower() for doc in protection.stated_tags(draft.action)}
    return not any(
        each.name.lower() in tagged and not named(table.columns, each.name)
        if each.verb == "ADD COLUMN"
        else each.reshapes
        for each in fresh_operations.later_alterations(draft)
    )


def refill(
    draft: Draft, table: Table, query: Columns, policies: RowPolicies, next_try: Draft | None
) -> None:
    action = draft.action
    if action.kind == "table":
        draft.effect = "refill"
    config_changes.patch_kept(draft, table, whole=True)
    tags = protection.tags_for(draft, table, query)
    protection.tag_first(draft, table, tags)
    # Tags and clustering are set by a patch before the job, so their columns must come with it.
    patched = {doc.path[0].lower() for doc in tags} | {n.lower() for n in clustering_of(action)}
    added = [column for column in query if not named(table.columns, column.name)]
    if early := tuple(((), column) for column in added if column.name.lower() in patched):
        draft.patch_first(new_fields=early)
    wanted = {column.name.lower() for column in query} | fresh_operations.added_later(draft)
    data_policies = data_policy_statements(draft.after, draft.table) if added else []
    fresh_operations.repeatable_in_place(draft)
    with draft.between_operations():
        create.stage(draft, table, query)
        policies.before_refill()
        late = [add_column(column) for column in added if column.name.lower() not in patched]
        draft.alter(late, "Add the query's new columns.")
        draft.operate(data_policies)
        config_changes.alter_table(draft, table)
        _replace_rows(draft, table, query, create.may_repeat(draft, next_try))
        gone = [drop_column(c.name) for c in table.columns if c.name.lower() not in wanted]
        keys = fresh_operations.keys_in_the_way(draft, table)
        draft.alter(keys, "The post-operations add these again.")
        draft.alter(gone, "Drop what the query no longer has.")
        create.finish(draft, next_try, staged=True)
    policies.release()


def _replace_rows(draft: Draft, table: Table, query: Columns, repeatable: bool) -> None:
    target, line = draft.action.target.sql, draft.query.line
    names, demanded = [quoted(column.name) for column in query], demanded_column(table)
    why = "The table is protected, so it stays, and its rows are replaced all at once."
    if draft.action.iceberg:
        # An Iceberg table cannot be truncated.
        every = f" AND {every_partition('T', demanded)}" if demanded else ""
        draft.write(
            f"MERGE {target} AS T USING {STAGED} AS S ON FALSE",
            f"WHEN NOT MATCHED BY SOURCE{every} THEN DELETE",
            "WHEN NOT MATCHED THEN",
            *inserting(names, "S"),
            why=why,
            line=line,
            repeatable=repeatable,
        )
        return
    draft.write("BEGIN TRANSACTION", why=why)
    # TRUNCATE has no place for a required partition filter. Deleting whole partitions is free.
    delete = demanded and f"DELETE FROM {target} WHERE {every_partition(demanded)}"
    draft.write(delete or f"TRUNCATE TABLE {target}", line=line, repeatable=repeatable)
    insert = listed(f"INSERT INTO {target} (", names, ")")
    draft.write(
        insert, listed("SELECT ", names), f"FROM {STAGED}", line=line, repeatable=repeatable
    )
    draft.write("COMMIT TRANSACTION")
