"""An empty table has no watermark: `WHERE x > (SELECT MAX(x) FROM ${self()})` would never load."""

from msgspec.structs import replace

from sqlxflow.facts.project import facts_of
from sqlxflow.facts.tokens import names_in
from sqlxflow.metadata import Table
from sqlxflow.ports import Lookup, Warehouse
from sqlxflow.script.draft import Draft
from sqlxflow.script.partitions import unfiltered


def from_the_start(load: Draft, table: Table, warehouse: Warehouse) -> Draft:
    """Return the load, or if it has no watermark to start from, one with a first build's query."""
    action = load.action
    if not action.incremental or not _needs_rows(load) or not is_empty(load, table, warehouse):
        return load
    # The table is not new, so what follows its creation must not run again.
    first = replace(action.statements, post_operations=action.incremental.post_operations)
    draft = load.redone(action, first)
    draft.notices.append("The table is empty and has no watermark, so its first query loads it.")
    return draft


def is_empty(load: Draft, table: Table, warehouse: Warehouse) -> bool:
    """BigQuery counts rows for free, but for those that are still being streamed."""
    target = load.action.target
    (version,) = warehouse.versions([Lookup(target, "output")])
    if version is None or version.rows:
        return False
    if version.rows == 0 and not version.doubt:
        return True
    return not warehouse.query(f"SELECT 1 AS found FROM {target.sql}{unfiltered(table)} LIMIT 1")


def _needs_rows(load: Draft) -> bool:
    name, facts = load.action.name, facts_of(load.manifest)
    has_max = any("max" in names_in(each.tokens) for each in (*load.before, load.query))
    if not has_max:
        return False
    from sqlxflow.facts.time.loads import loads_of

    loads = (each for each in loads_of(facts, name).loads if each.write.verb == "QUERY")
    marks = (bound.drivers.watermark for each in loads for bound in each.cuts.bounds)
    return any(mark and mark.table == name and not mark.has_default for mark in marks)
