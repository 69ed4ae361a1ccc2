"""Stamps: the columns that hold the real time, such as `CURRENT_TIMESTAMP() AS loaded_at`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from sqlxflow.compiler.cycles import reachable
from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.outline.expressions import whole_row
from sqlxflow.facts.outline.flow import Flow, flows_of
from sqlxflow.facts.outline.terms import CLOCKS, EVERY, Relation, Term
from sqlxflow.facts.project import Facts, cached, target_of
from sqlxflow.facts.texts import mentions_clock, table_of

# BigQuery's own record of when a table was made or changed.
_METADATA = re.compile(r"information_schema\.(tables|partitions|table_storage)$|\.__tables__$")
AUDIT_NAME = re.compile(
    r"load|insert|ingest|creat|updat|modif|process|etl|sync|import|refresh|extract|audit|dwh?_"
)
_METADATA_STAMPS = ("creation_time", "last_modified_time", "storage_last_modified_time")


def stamps(facts: Facts, name: str) -> frozenset[str]:
    """The columns of an action's table that hold the real time, its own or a parent's."""

    def written(table: str) -> list[Relation]:
        return [w.rows for _, flow in _flows(facts, table) for w in flow.writes if w.table == table]

    table = table_of(facts, facts.manifest.actions[name])
    starred = reachable([table], lambda t: (s.table for rows in written(t) for s, _ in rows.rest))
    names = {c for each in starred for rows in written(each) for c, _ in rows.columns if c}
    return frozenset(column for column in names if is_stamp(facts, table, column))


def stamping(flow: Flow) -> Iterator[Term]:
    """The readings whose time is stored as it is."""
    for name, term in (column for write in flow.writes for column in write.rows.columns):
        yield from term.as_is
        # `CURRENT_TIMESTAMP() + INTERVAL 9 HOUR AS loaded_at` is a zone that is written by hand.
        for each in term.walk() if term.readings and AUDIT_NAME.search(name) else ():
            is_moved = each.op in ("+", "-") or each.op.endswith(("_ADD", "_SUB"))
            if (
                is_moved
                and each.args
                and each.args[-1].word(1) in ("HOUR", "MINUTE")
                and not term.row
            ):
                yield from each.args[0].as_is


def holds_stamp(facts: Facts, term: Term) -> bool:
    """Tell whether a value is a time that some statement read from the real clock earlier."""
    if any(leaf.text.startswith("@@script.") for leaf in term.times):
        return True
    if any(leaf.op == "routine" and routine_reads_clock(facts, leaf.text) for leaf in term.times):
        return True
    return any(is_stamp(facts, table, column) for table, column in _columns(term.times))


def is_stamp(facts: Facts, table: str, column: str) -> bool:
    # A loop, since a chain of tables can be longer than Python's stack.
    known, seen = _known(facts), {(table, column)}
    for found in (queue := [(table, column)]):
        if found in known and not known[found]:
            continue
        stored = list(stored_values(facts, *found))
        is_metadata = _METADATA.search(found[0]) and found[1] in _METADATA_STAMPS
        if found in known or is_metadata or any(_is_real(facts, *each) for each in stored):
            known[table, column] = True
            return True
        fresh = {each for _, _, term in stored for each in _columns(term.times)} - seen
        seen |= fresh
        queue += fresh
    known |= dict.fromkeys(seen, False)
    return False


def stored_values(facts: Facts, table: str, column: str) -> Iterator[tuple[str, bool, Term]]:
    """Yield each action that writes a column, whether it does so as a view, and the value."""
    for name, flow in _flows(facts, table):
        for write in flow.writes:
            if write.table != table:
                continue
            is_view = write.verb == "VIEW" or (write.verb == "QUERY" and flow.action.kind == "view")
            if column == EVERY:
                yield name, is_view, whole_row(write.rows)
            elif term := write.rows.get(column):
                yield name, is_view, term
            elif unnamed := [t for n, t in write.rows.columns if not n and t.as_is]:
                # An INSERT with no list of columns fills them by position.
                yield from ((name, is_view, t) for t in unnamed if _is_time_name(column))


def _is_time_name(column: str) -> bool:
    return bool(re.search(r"(_at|_ts|time|stamp|_on)$", column))


def writers(facts: Facts, table: str) -> list[str]:
    parts = table.rsplit(".", 2)
    built = facts.builders(Target(*parts)) if len(parts) == 3 else []
    return list(dict.fromkeys([*built, *_changers(facts).get(table, ())]))


def routine_reads_clock(facts: Facts, written: str) -> bool:
    return any(mentions_clock(facts, name) for name in facts.builders_of(written.split(".")))


def _flows(facts: Facts, table: str) -> list[tuple[str, Flow]]:
    return [(name, flow) for name in writers(facts, table) for flow in flows_of(facts, name)]


def _is_real(facts: Facts, name: str, is_view: bool, term: Term) -> bool:
    action = facts.manifest.actions[name]
    if is_view or facts.manifest.settings_for(action).clock == "warehouse":
        return any(leaf.op in CLOCKS for leaf in term.times)
    flows = flows_of(facts, name)
    real = {reading for flow in flows for reading in stamping(flow)}
    real.update(reading for flow in flows for each in flow.lasting for reading in each.readings)
    return not real.isdisjoint(term.times)


def _columns(leaves: Iterable[Term]) -> Iterator[tuple[str, str]]:
    return ((source.table, leaf.text) for leaf in leaves for source in leaf.sources)


@cached
def _known(_facts: Facts) -> dict[tuple[str, str], bool]:
    return {}


@cached
def _changers(facts: Facts) -> dict[str, list[str]]:
    index = defaultdict(list)
    for name in facts.manifest.actions:
        for change in facts.changes(name):
            if change.verb in ("INSERT", "UPDATE", "MERGE") and len(change.path) > 1:
                index[str(target_of(change.path, facts.manifest.project)).lower()].append(name)
    return dict(index)
