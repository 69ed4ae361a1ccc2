"""A full refresh reads its own table as a first build would find it: with no rows.

Otherwise a watermark that is not under `when(incremental(), ...)` would leave only the newest rows.
"""

import re

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Action
from sqlxflow.facts.mentions import mentions
from sqlxflow.facts.outline.filters import tests_of
from sqlxflow.facts.outline.flow import flow_of
from sqlxflow.facts.own_rows import indirect_steps
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.time.bounds import Bound
from sqlxflow.facts.time.snapshots import returns_stored_rows
from sqlxflow.facts.time.windows import window
from sqlxflow.script.draft import Draft
from sqlxflow.script.earlier_rows import on_earlier_rows

_IS_NULL = re.compile(r"\bIS\s+NULL\b", re.IGNORECASE)


def from_no_rows(draft: Draft) -> Draft:
    action, facts = draft.action, facts_of(draft.manifest)
    name, first = action.name, action.statements
    flow = flow_of(facts, name, first_build=True)
    queries = [write for write in flow.writes if write.verb == "QUERY"]
    if not queries or returns_stored_rows(queries[0]):
        return draft
    bounds = window(facts, name, first_build=True).bounds
    marks = [(b, mark) for b in bounds if (mark := b.drivers.watermark) and mark.table == name]
    is_hidden = any(b.inherited or b.drivers.through or mark.from_metadata for b, mark in marks)
    is_hidden |= bool(marks) and any(indirect_steps(facts, action.target, first.pre_operations))
    if is_hidden or not all(mark.has_default and _takes_null(b, action) for b, mark in marks):
        raise draft.rejection(
            f"A first build of {name} also starts from its own newest {marks[0][1].column}, so a "
            "full refresh would leave only later rows. Read that watermark under "
            "${when(incremental(), ...)} in its own file, or leave it out with --exclude."
        )
    # An outer join alone may be there to keep what only the table has, such as a first sighting.
    tests = (test.term for test in tests_of(queries[0].rows) if not test.beside)
    tested = ({s.table for s in part.sources} for term in tests for part in term.walk(filters=True))
    if not marks and {flow.own_table} not in tested:
        return draft
    emptied = on_earlier_rows(facts, action, True, "FALSE", "The table as a first build finds it.")
    return draft.redone(action, replace(emptied, post_operations=first.post_operations))


def _takes_null(bound: Bound, action: Action) -> bool:
    """A default for a table that is missing is none for one that is empty."""
    ops = {part.op for limit in bound.limits for part in limit.value.walk()}
    before = "\n;".join(sql.text for sql in action.statements.pre_operations)
    # A second read of the table asks whether it has rows.
    reads = [m for m in mentions(before) if m.use == "read" and m.path[-1] == action.target.name]
    tested = len(reads) > 1 or bool(_IS_NULL.search(before))
    return "either" not in ops or tested or not ops.isdisjoint(("IFNULL", "COALESCE", "IS"))
