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
    # One that `clears` removes rows of the table, and changes nothing else.
    effect: Literal["reads", "clears", "writes"]


def indirect_steps(facts: Facts, table: Target, scripts: Sequence[Sql]) -> Iterator[IndirectStep]:
    def procedures(path: tuple[str, ...]) -> list[Procedure]:
        actions = (facts.manifest.actions[name] for name in facts.builders_of(path))
        return [each for a in actions for each in procedures_of(a) if each.path[-2:] == path[-2:]]

    run = Run(procedures)
    steps = ((sql, step) for sql in scripts for step in steps_of([sql]))
    for number, (sql, step) in enumerate(steps):
        changes = [each for each in run.changes(step, run.texts, number) if each.path]
        if step.verb not in ("EXECUTE", "CALL"):
            continue
        if any(_may_change_rows(each, table) for each in changes):
            clears = all(each.verb in _REMOVING and _key(each) == table.key for each in changes)
            yield IndirectStep(sql, step, "clears" if clears else "writes")
        elif step.verb == "EXECUTE" and any(table.key in t.text.lower() for t in step.tokens):
            yield IndirectStep(sql, step, "reads")


def _may_change_rows(change: Change, table: Target) -> bool:
    """A name that is completed as the script runs counts only where rows could be lost."""
    if change.verb in ("DELETE", "TRUNCATE"):
        return fnmatchcase(table.key, _key(change))
    changes_rows = change.verb in (*DML, "LOAD", "DROP") or "REPLACE" in change.head
    return changes_rows and _key(change) == table.key


def _key(change: Change) -> str:
    return ".".join(change.path[-2:]).lower()
