"""Snapshots: tables that gather today's state under today's date."""

import re

from sqlxflow.facts.configs import identifies_rows, keys_of, partition_column
from sqlxflow.facts.outline.flow import Flow, flow_of
from sqlxflow.facts.project import Facts, cached
from sqlxflow.facts.time.loads import Load, key_moves, loads_of
from sqlxflow.facts.time.stamps import AUDIT_NAME
from sqlxflow.facts.time.values import Values
from sqlxflow.facts.time.windows import window

_SNAPSHOT_NAME = re.compile(r"snap|as_?of|taken|captur")


@cached
def snapshot(facts: Facts, name: str) -> str:
    """The column that holds the date, or "" if the table is none. "?" if it has no name."""
    if facts.manifest.actions[name].kind not in ("incremental", "operations"):
        return ""
    found = window(facts, name)
    is_cut = found.kind in ("watermark", "vars") or found.closed
    return "" if is_cut else _dated_state(facts, name, found.has_start)


def run_dated(facts: Facts, name: str) -> frozenset[str]:
    """The output columns that are computed from the run's moment alone."""
    return frozenset(
        column
        for load in loads_of(facts, name).loads
        for column, drivers in load.labels.items()
        if "clock" in drivers.follows and not drivers.real_time
    )


def keeps_history(facts: Facts, name: str) -> bool:
    """Tell whether a rebuild would leave only today's rows of a table of states by date.

    That also holds for `SELECT CURRENT_DATE() AS day ... WHERE made <= CURRENT_DATE()`, which is
    no snapshot, since a run as of a missed day can load it.
    """
    found = window(facts, name)
    starts = any(bound.side == "start" and bound.drivers.moves for bound in found.bounds)
    up_to_today = found.kind == "clock" and found.closed and not starts
    return bool(snapshot(facts, name) or (up_to_today and _dated_state(facts, name, False)))


def _dated_state(facts: Facts, name: str, has_start: bool) -> str:
    flow = flow_of(facts, name)
    for load in loads_of(facts, name).loads:
        if load.write.verb not in ("QUERY", "INSERT", "MERGE") or _is_emptied(flow, load):
            continue
        today = [column for column, drivers in load.labels.items() if "clock" in drivers.follows]
        for column in sorted(today, key=lambda column: not identifies_rows(flow.action, column)):
            is_stamp = load.labels[column].real_time and not _SNAPSHOT_NAME.search(column)
            is_audit = (is_stamp or AUDIT_NAME.search(column)) and column not in keys_of(
                flow.action
            )
            # New events with the time or the day of their load.
            events = _takes_only_new_rows(flow, load, column) or has_start
            if _is_kept(facts, flow, load, column) and not (is_audit and events):
                return column or "?"
    return ""


def _is_kept(facts: Facts, flow: Flow, load: Load, column: str) -> bool:
    """Tell whether the next day's rows are stored beside today's, and not over them."""
    action = flow.action
    if load.write.verb == "MERGE":
        matched = load.write.touched.filters if load.write.touched else ()
        value = load.write.rows.get(column)
        return any(not term.args or (value and value.leaves & term.leaves) for term in matched)
    if load.write.verb == "QUERY" and action.strategy == "merge":
        return column in keys_of(action) or key_moves(Values(facts, flow), load)
    return action.strategy != "overwrite" or column == partition_column(action)


def _is_emptied(flow: Flow, load: Load) -> bool:
    return any(
        write.verb in ("DELETE", "TRUNCATE")
        and write.table == load.write.table
        and write.touched
        and not any(term.leaves for term in write.touched.filters)
        for write in flow.writes
    )


def _takes_only_new_rows(flow: Flow, load: Load, column: str) -> bool:
    """As with `id NOT IN (SELECT id FROM self)`. A test of the date only guards a rerun."""
    tested = (each for term in load.write.rows.filters for each in term.walk(filters=True))
    columns = (each for each in tested if each.op == "column")
    own = {each.text for each in columns if load.write.table in {s.table for s in each.sources}}
    return bool(own) and column not in own and own != {"*"}
