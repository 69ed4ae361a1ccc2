"""Operations that were written for a new table, edited to do the same to one that stays.

After `CREATE OR REPLACE TABLE`, a plain `CREATE ROW ACCESS POLICY` or `ADD PRIMARY KEY` works on
every run. On a table that is refilled, it would fail from the second.
"""

from collections.abc import Iterable, Iterator

from sqlxflow.facts.definitions import Alteration, alterations, bare_index
from sqlxflow.facts.edits import Edit, edited_steps, omitted
from sqlxflow.facts.statements import Statement, steps_in
from sqlxflow.facts.tokens import quoted
from sqlxflow.googlesql.splitter import Segment
from sqlxflow.metadata import Table
from sqlxflow.script.draft import Draft


def later_alterations(draft: Draft) -> list[Alteration]:
    return list(alterations(steps_in(draft.after), draft.table))


def added_later(draft: Draft) -> set[str]:
    """The columns that the post-operations add, in lower case."""
    return {each.name.lower() for each in later_alterations(draft) if each.verb == "ADD COLUMN"}


def renamed_later(draft: Draft) -> dict[str, str]:
    """The query's name for each column that the post-operations rename, by its final name."""
    renames = (each for each in later_alterations(draft) if each.verb == "RENAME COLUMN")
    return {each.tokens[-1].parts[0]: each.name for each in renames}


def repeatable_in_place(draft: Draft) -> None:
    """Edit the operations of a table that is refilled."""

    def edits(step: Segment) -> Iterator[Edit]:
        for each in alterations([step], draft.table):
            if each.verb == "ADD COLUMN" and each.bare:
                yield Edit(each.bare.start, each.bare.start, "IF NOT EXISTS ")
        if index := bare_index(step, draft.table):
            yield Edit(index.end, index.end, " IF NOT EXISTS")

    draft.after = edited_steps(draft.after, draft.action.file, edits)


def keys_in_the_way(draft: Draft, table: Table) -> list[str]:
    """Return the changes that take off a table the keys that its post-operations add."""
    added = [each for each in later_alterations(draft) if each.verb.startswith("ADD")]
    primary = any(each.verb == "ADD PRIMARY" for each in added)
    foreign = [each.name for each in added if each.verb == "ADD CONSTRAINT"]
    if foreign or any(each.verb == "ADD FOREIGN" for each in added):
        foreign += table.foreign_keys
    return dropping_keys(primary, foreign)


def dropping_keys(primary: bool, foreign: Iterable[str]) -> list[str]:
    changes = [f"DROP CONSTRAINT IF EXISTS {quoted(name)}" for name in dict.fromkeys(foreign)]
    return changes + ["DROP PRIMARY KEY IF EXISTS"] * primary


def without_first_drop(draft: Draft) -> None:
    """A pre-operation that drops the table only clears the way, which the rebuild does safely."""

    def edits(step: Segment) -> list[Edit]:
        drops = step.verb == "DROP" and "TABLE" in step.head and step.target == draft.table
        return [omitted(step)] if drops else []

    draft.before = edited_steps(draft.before, draft.action.file, edits)


def on_table(statements: list[Statement], draft: Draft, name: str) -> list[Statement]:
    """Point `ALTER TABLE` statements at another table."""

    def edits(step: Segment) -> Iterator[Edit]:
        if step.verb == "ALTER":
            first, last = step.tokens[len(step.head)], step.tokens[step.after_target - 1]
            yield Edit(first.start, last.end, name)

    return edited_steps(statements, draft.action.file, edits)
