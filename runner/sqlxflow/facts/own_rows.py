"""Operations that reach their action's own table through dynamic SQL or a procedure."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from sqlxflow.compiler.manifest import Sql, Target
from sqlxflow.facts.changes import Change, Procedure, Run, procedures_of
from sqlxflow.facts.project import Facts
from sqlxflow.facts.statements import DML
from sqlxflow.facts.texts import steps_of
from sqlxflow.googlesql.splitter import Segment

_REMOVING = ("DELETE", "TRUNCATE", "DROP")


class IndirectStep(NamedTuple):
    sql: Sql
    step: Segment
    # One that `clears` removes rows of the table, and changes nothing else. The SQL of one that is
    # `unseen` comes from data.
    effect: Literal["reads", "clears", "writes", "unseen"]


def indirect_steps(facts: Facts, table: Target, scripts: Sequence[Sql]) -> Iterator[IndirectStep]:
    for sql, step, changes in _followed(facts, scripts):
        if any(_may_change_rows(each, table) for each in changes):
            clears = all(each.verb in _REMOVING and _key(each) == table.key for each in changes)
            yield IndirectStep(sql, step, "clears" if clears else "writes")
        elif any(each.verb == "EXECUTE" for each in changes):
            yield IndirectStep(sql, step, "unseen")
        elif step.verb == "EXECUTE" and any(table.key in t.text.lower() for t in step.tokens):
            yield IndirectStep(sql, step, "reads")


def appended_indirectly(facts: Facts, scripts: Sequence[Sql]) -> list[str]:
    """The tables that such operations insert into, where no statement removes any of their rows."""
    changes = [each for _, _, found in _followed(facts, scripts) for each in found]
    cleared = {_key(c) for c in changes if c.verb in _REMOVING or "REPLACE" in c.head}
    cleared.update(step.target for step in steps_of(scripts) if step.verb in (*_REMOVING, "CREATE"))
    added = (_key(each) for each in changes if each.verb == "INSERT" and len(each.path) > 1)
    return [table for table in dict.fromkeys(added) if table not in cleared]


def _followed(facts: Facts, scripts: Sequence[Sql]) -> Iterator[tuple[Sql, Segment, list[Change]]]:
    """Each EXECUTE and each CALL, with what it changes."""

    def procedures(path: tuple[str, ...]) -> list[Procedure]:
        actions = (facts.manifest.actions[name] for name in facts.builders_of(path))
        return [each for a in actions for each in procedures_of(a) if each.path[-2:] == path[-2:]]

    run = Run(procedures)
    steps = ((sql, step) for sql in scripts for step in steps_of([sql]))
    for number, (sql, step) in enumerate(steps):
        changes = [each for each in run.changes(step, run.texts, number) if each.path]
        if step.verb in ("EXECUTE", "CALL"):
            yield sql, step, changes


def _may_change_rows(change: Change, table: Target) -> bool:
    """A name that is completed as the script runs counts only where rows could be lost."""
    if change.verb in ("DELETE", "TRUNCATE"):
        return fnmatchcase(table.key, _key(change))
    changes_rows = change.verb in (*DML, "LOAD", "DROP") or "REPLACE" in change.head
    return changes_rows and _key(change) == table.key


def _key(change: Change) -> str:
    return ".".join(change.path[-2:]).lower()
