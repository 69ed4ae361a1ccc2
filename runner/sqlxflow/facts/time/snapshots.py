"""Snapshots: tables that gather today's state under today's date."""

import re

from sqlxflow.facts.configs import identifies_rows, keys_of, partition_column
from sqlxflow.facts.outline.filters import tests_of
from sqlxflow.facts.outline.flow import Flow, Write, flow_of
from sqlxflow.facts.outline.terms import AGGREGATES, CHANCE, Term
from sqlxflow.facts.project import Facts, cached
from sqlxflow.facts.texts import table_of
from sqlxflow.facts.time.loads import Load, key_moves, loads_of
from sqlxflow.facts.time.stamps import AUDIT_NAME, writers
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
    return _from_calendar(facts, name) if is_cut else _dated_state(facts, name, found.has_start)


def run_dated(facts: Facts, name: str) -> frozenset[str]:
    """The output columns that are computed from the run's moment alone."""
    return frozenset(
        column
        for load in loads_of(facts, name).loads
        for column, drivers in load.labels.items()
        if "clock" in drivers.follows and not drivers.real_time
    )


def state_date(facts: Facts, name: str) -> str:
    """The column in which each build gives all its rows the run's date, unless it is a stamp."""
    loads = loads_of(facts, name).loads
    if len(writers(facts, table_of(facts, facts.manifest.actions[name]))) > 1:
        return ""
    # Rows from several statements, or from the table itself, may have other dates.
    for load in loads if len(loads) == 1 and not returns_stored_rows(loads[0].write) else ():
        for column, drivers in load.labels.items():
            value = load.write.rows.get(column)
            is_stamp = (value and value.as_is) or AUDIT_NAME.search(column)
            is_one = value and all(each.op != "either" for each in value.walk())
            if (
                "clock" in drivers.follows
                and is_one
                and (not is_stamp or _SNAPSHOT_NAME.search(column))
            ):
                return column
    return ""


@cached
def history_column(facts: Facts, name: str) -> str:
    """The date of a table of states by date, of which a rebuild would leave only one.

    That takes in more than snapshots. A run as of a missed day can load `SELECT CURRENT_DATE() AS
    day ... WHERE made <= CURRENT_DATE()`, and the date may be a var, or stand in several columns.
    """
    found = window(facts, name)
    starts = any(bound.side == "start" and bound.drivers.moves for bound in found.bounds)
    if (column := snapshot(facts, name)) or starts or found.kind in ("watermark", "unknown"):
        return column
    if found.kind == "clock" and (column := _dated_state(facts, name, False)):
        return column
    flow = flow_of(facts, name)
    if any(_takes_only_new_rows(flow, load, "") for load in loads_of(facts, name).loads):
        return ""
    return _dated_state(facts, name, False, by="vars") or _date_part(facts, name)


def dating_columns(facts: Facts, name: str) -> list[str]:
    """Those that together say of which run a snapshot's row is. Stamps would tell any two apart."""
    flow = flow_of(facts, name)
    labels = {column for load in loads_of(facts, name).loads for column in load.labels}
    values = dict(flow.output.columns)
    found = {column for column, value in values.items() if _is_of_run(value)}
    found |= labels | {history_column(facts, name)}
    stamped = {column for column in found if column in values and values[column].as_is}
    by_time = history_column(facts, name) in stamped or any(map(_SNAPSHOT_NAME.search, stamped))
    return [] if by_time or flow.own_table in flow.tables else sorted(found - stamped - {"", "?"})


def _is_of_run(value: Term) -> bool:
    """It is made of the clock and of literals, such as a var's."""
    return not any(
        part.op in ("column", "unknown", "over", *AGGREGATES, *CHANCE) for part in value.walk()
    )


def _date_part(facts: Facts, name: str) -> str:
    """As in `EXTRACT(MONTH FROM CURRENT_DATE()) AS month`. Such a part is no date by itself."""
    flow = flow_of(facts, name)
    for load in loads_of(facts, name).loads:
        for column, value in load.write.rows.columns if load.write.verb == "QUERY" else ():
            is_part = value.plain.op == "EXTRACT" and value.readings and not value.row
            if is_part and _is_kept(facts, flow, load, column) and not _is_emptied(flow, load):
                return column or "?"
    return ""


def _from_calendar(facts: Facts, name: str) -> str:
    """`JOIN calendar ON day = CURRENT_DATE()` dates rows that have nothing to do with that day."""
    found, flow = window(facts, name), flow_of(facts, name)
    rows = flow.output
    if found.kind != "clock" or not found.has_start or not (day := rows.get(found.column)):
        return ""
    calendar, others = day.row_sources, [value for _, value in rows.columns if value is not day]
    if len(calendar) != 1 or not rows.sources - calendar or rows.groupings:
        return ""
    starred = frozenset(source for source, _ in rows.rest)
    is_only_day = not any(calendar & each for each in (starred, *(v.row_sources for v in others)))
    tests = (test.term.row_sources for test in tests_of(rows))
    is_joined = any(each & calendar and each - calendar for each in tests)
    load = next(each for each in loads_of(facts, name).loads if each.write.verb == "QUERY")
    is_kept = _is_kept(facts, flow, load, found.column) and not _is_emptied(flow, load)
    return found.column if is_only_day and is_kept and not is_joined else ""


def returns_stored_rows(write: Write) -> bool:
    """Tell whether some of its rows are the table's own, which an outer join does not make them."""
    beside = {s for test in tests_of(write.rows) if test.beside for s in test.term.sources}
    given = {s for _, value in write.rows.columns for s in value.row_sources}
    given.update(source for source, _ in write.rows.rest)
    return any(source.table == write.table for source in given - beside)


def _dated_state(facts: Facts, name: str, has_start: bool, by: str = "clock") -> str:
    flow = flow_of(facts, name)
    for load in loads_of(facts, name).loads:
        if load.write.verb not in ("QUERY", "INSERT", "MERGE") or _is_emptied(flow, load):
            continue
        today = [column for column, drivers in load.labels.items() if by in drivers.follows]
        for column in sorted(today, key=lambda column: not identifies_rows(flow.action, column)):
            is_stamp = load.labels[column].real_time and not _SNAPSHOT_NAME.search(column)
            is_audit = (is_stamp or AUDIT_NAME.search(column)) and column not in keys_of(
                flow.action
            )
            # New events with the time or the day of their load.
            events = _takes_only_new_rows(flow, load, column) or has_start
            events = events or _replaces_its_rows(flow, load, column)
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


def _replaces_its_rows(flow: Flow, load: Load, column: str) -> bool:
    """As with `DELETE ... WHERE id IN (...)`, which spares no row for its earlier date."""
    deletes = (w for w in flow.writes if w.verb == "DELETE" and w.table == load.write.table)
    tested = {c.text for w in deletes if w.touched for test in w.touched.filters for c in test.row}
    return bool(tested) and column not in tested
