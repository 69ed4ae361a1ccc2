"""Building a table under another name, and giving it the action's once it is protected and full.

The old table is renamed aside and dropped last, so at every moment one whole table exists.
"""

from contextlib import suppress

from msgspec.structs import replace

from sqlxflow.causes.protection import ProtectionAtStake, TagWithoutColumn
from sqlxflow.compiler.checks import identifier, literal
from sqlxflow.compiler.manifest import ColumnDoc, Target
from sqlxflow.facts.definitions import data_policy_statements, only_defines
from sqlxflow.facts.repeats import redefined
from sqlxflow.facts.statements import Statement
from sqlxflow.facts.tokens import names_in, quoted
from sqlxflow.messages import digest
from sqlxflow.metadata import MetadataPatch, Swap, Table
from sqlxflow.ports import PermanentError, TransientError, Warehouse
from sqlxflow.script import create, fresh_operations, protection, recursion
from sqlxflow.script.columns import Columns, type_of
from sqlxflow.script.create import KEYWORDS
from sqlxflow.script.draft import STAGED, Draft, after_setup
from sqlxflow.script.layout import at_line, joined, listed
from sqlxflow.script.row_policies import RowPolicies


def aside_of(target: Target) -> Target:
    """The same for every run, so that a later one finds what a dead job left."""
    # Not the target's name with a suffix, which a wildcard table could match.
    return replace(target, name=f"sqlxflow_old_{digest(str(target), length=12)}")


class Swapper:
    def __init__(self, draft: Draft, old: Table | None, is_aside: bool, label: str) -> None:
        """With `is_aside`, an earlier swap died after it renamed the old table."""
        self._draft, self._old, self._is_aside = draft, old, is_aside
        self._target = target = draft.action.target
        self._new = replace(target, name=f"sqlxflow_new_{digest(str(target), label, length=12)}")
        self._aside = aside_of(target) if old and old.kind == "table" else None
        if draft.action.iceberg and old:
            raise draft.rejection(
                f"Drop {target} first: its type or layout has changed, and an Iceberg table cannot "
                "be built beside the old one."
            )
        if draft.action.iceberg:
            self._new = target
        draft.swap = Swap(new=self._new, aside=self._aside, replaces=old is not None)

    def table(self, query: Columns | None, policies: RowPolicies, next_try: Draft | None) -> None:
        """`query` has the query's columns, if tags need them and they can be known."""
        draft, new, line = self._draft, self._new, self._draft.query.line
        tags = protection.tags_for(draft, self._old, query)
        data_policies = self._data_policies()
        if tags:
            self._create_first(query, tags)
        empty_first = bool(tags or data_policies or policies.shuts_new_table)
        known = bool(tags and query) and not redefined(draft.before)
        staged = bool(draft.assertions) or (empty_first and not known)
        with draft.between_operations():
            rows = create.stage(draft, self._old, query if tags else None) if staged else draft.rows
            if not tags:
                first = at_line(f"{rows.text} LIMIT 0", line) if empty_first else rows
                why = "Build the new table under another name."
                draft.write(*create.definition(draft, new, first), why=why, line=line)
            policies.on_new_table(new)
            draft.operate(data_policies)
            self._grant("TABLE", new)
            if empty_first:
                names = [quoted(column.name) for column in query or ()] if tags else []
                head = listed(f"INSERT INTO {new.sql} (", names, ")") if names else ""
                body = [listed("SELECT ", names), f"FROM {STAGED}"] if names and staged else [rows]
                made = ", which is made before the job, with its policy tags" * bool(tags)
                why = f"Fill the new table{made}."
                draft.write(head or f"INSERT INTO {new.sql}", *body, why=why, line=line)
            repeatable = create.may_repeat(draft, next_try)
            self._clear_name(not draft.history.has_read(draft.table))
            if new != self._target:
                why = "Give the new table its name."
                draft.write(_renaming(new, self._target), why=why, repeatable=repeatable)
            self._drop_aside()
            create.finish(draft, next_try, staged)
        policies.release()

    def view(self) -> None:
        draft, new, line = self._draft, self._new, self._draft.query.line
        keyword = KEYWORDS[create.kind_of(draft)]
        with draft.between_operations():
            if draft.history.has_read(draft.table):
                raise draft.rejection(
                    f"The view would replace {self._target}, which it reads.", line
                )
            why = "Try the view under another name. A view cannot be renamed."
            draft.write(*create.definition(draft, new, draft.rows), why=why, line=line)
            self._grant(keyword, new)
            draft.write(f"DROP {keyword} {new.sql}", why="It works, so drop the trial.")
            self._clear_name(True)
            draft.write(*create.definition(draft, self._target, draft.rows), line=line)
            self._grant(keyword, self._target)
            self._drop_aside()

    def _create_first(self, query: Columns | None, tags: list[ColumnDoc]) -> None:
        draft, head = self._draft, f"CREATE TABLE IF NOT EXISTS {self._new.sql}"
        if query:
            columns = listed("(", (f"{quoted(c.name)} {type_of(c)}" for c in query), ")")
            sql = joined([head, columns, *create.clauses(draft)], 0)
        else:
            no_rows = recursion.selecting("SELECT *", draft.query, [") LIMIT 0"])
            setup = [each for each in draft.before if each in draft.setup or only_defines(each)]
            sql = after_setup(setup, joined([head, *create.clauses(draft), "AS", no_rows], 0))
        # A tagged column that a post-operation adds must be there to get its tag.
        tagged = {doc.path[0].lower() for doc in tags}
        fresh_operations.repeatable_in_place(draft)
        adding = [
            f"ALTER TABLE {self._new.sql} {each.text}"
            for each in fresh_operations.later_alterations(draft)
            if query and each.verb == "ADD COLUMN" and each.name.lower() in tagged
        ]
        assert draft.swap
        draft.swap = replace(draft.swap, create=";\n".join([sql.text, *adding]), tags=tuple(tags))

    def _data_policies(self) -> list[Statement]:
        """Move the post-operations that set data policies to before the rows. None is copied."""
        draft = self._draft
        moved = data_policy_statements(draft.after, draft.table)
        named = names_in(token for each in moved for token in each.tokens)
        if lost := sorted(protection.governed(self._old) - named if self._old else ()):
            what = f"the data policies of {', '.join(lost)}"
            raise draft.rejection(ProtectionAtStake(draft.action.name, what, "new table"))
        draft.after = [each for each in draft.after if each not in moved]
        return fresh_operations.on_table(moved, draft, self._new.sql)

    def _grant(self, keyword: str, table: Target) -> None:
        """A table's IAM policy goes with it, so the new one gets its own. A rename keeps it."""
        draft, grants = self._draft, self._draft.access.grants
        if grants and (keyword == "MATERIALIZED VIEW" or any(each.conditional for each in grants)):
            raise draft.rejection(
                f"The type or layout of {draft.action.name} has changed, so it must be dropped, "
                "and no GRANT can carry over its IAM policy. Remove the policy, run, and set it "
                "again."
            )
        for grant in grants:
            draft.write(
                f"GRANT {identifier(grant.role)} ON {keyword} {table.sql}",
                listed("TO ", map(_member, grant.members)),
                why="Carry over a grant. That takes bigquery.tables.setIamPolicy.",
            )

    def _clear_name(self, repeatable: bool) -> None:
        draft, old, target = self._draft, self._old, self._target
        if old is None and self._new != target and draft.table in redefined(draft.before):
            why = "The new table replaces the one that the pre-operations made."
            draft.write(f"DROP TABLE IF EXISTS {target.sql}", why=why, repeatable=repeatable)
        if old is None or self._is_aside:
            return
        if self._aside is None:
            draft.write(
                f"DROP {KEYWORDS[old.kind]} {target.sql}", why="A view holds no rows to lose."
            )
            return
        why = "Drop what an interrupted rebuild may have left."
        draft.write(f"DROP TABLE IF EXISTS {self._aside.sql}", why=why)
        keys = fresh_operations.dropping_keys(old.has_primary_key, old.foreign_keys)
        draft.alter(keys, "BigQuery does not rename a table that has keys.")
        why = "Put the old table aside until the new one has its name."
        draft.write(_renaming(target, self._aside), why=why, repeatable=repeatable)

    def _drop_aside(self) -> None:
        if self._aside:
            # A dataset's default expiry may have taken it as it was renamed.
            self._draft.write(
                f"DROP TABLE IF EXISTS {self._aside.sql}", why="Drop the old table last."
            )


def begin(swap: Swap, warehouse: Warehouse) -> None:
    """Create the new table with its tags and no rows. Every delivery may repeat this."""
    if not swap.create:
        return
    try:
        warehouse.query(swap.create)
    except PermanentError as error:
        raise PermanentError(
            "A table gets its policy tags before its rows, so it is first created empty, before "
            f"pre_operations fill any permanent table. That failed: {error}"
        ) from error
    warehouse.patch(swap.new, MetadataPatch(columns=swap.tags))
    if (table := warehouse.describe(swap.new)) is None:
        raise TransientError(f"{swap.new} does not show yet, so it has no policy tags.")
    if missing := protection.untagged(table, swap.tags):
        raise PermanentError(str(TagWithoutColumn(missing)))


def settle(swap: Swap, target: Target, warehouse: Warehouse) -> None:
    """After a failure, leave only a whole table under the action's name, if there was one."""
    with suppress(PermanentError):
        left = {name: warehouse.describe(name) for name in (swap.aside, swap.new) if name}
        found = {name: table for name, table in left.items() if table}
        # The old table loses its name only once the new one is full.
        if swap.replaces and found and warehouse.describe(target) is None:
            whole = next(iter(found))
            warehouse.query(_renaming(whole, target))
            del found[whole]
        for name, table in found.items():
            if name != target or not warehouse.query(f"SELECT 1 AS one FROM {name.sql} LIMIT 1"):
                warehouse.query(f"DROP {KEYWORDS[table.kind]} IF EXISTS {name.sql}")


def _renaming(table: Target, name: Target) -> str:
    return f"ALTER TABLE {table.sql} RENAME TO {quoted(name.name)}"


def _member(member: str) -> str:
    is_special = member in ("allUsers", "allAuthenticatedUsers")
    return literal(f"specialGroup:{member}" if is_special else member)
