"""The DELETEs among an action's operations that move with the clock or a var."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlxflow.facts.outline.flow import flow_of
from sqlxflow.facts.outline.terms import Term
from sqlxflow.facts.project import Facts
from sqlxflow.facts.time.values import Drivers, Values


class Delete(NamedTuple):
    drivers: Drivers
    # It bounds some column from below, and from above. `day = x` does both.
    has_start: bool
    has_end: bool
    after_query: bool


def moving_deletes(facts: Facts, name: str, table: str) -> Iterator[Delete]:
    """`table` is as `table_key` writes it."""
    flow, after_query = flow_of(facts, name), False
    values = Values(facts, flow)
    for write in flow.writes:
        after_query |= write.verb == "QUERY"
        if write.verb != "DELETE" or not write.touched or not write.table.endswith(f".{table}"):
            continue
        parts = list(Term("AND", write.touched.filters).walk(filters=True))
        drivers = values.drivers(Term("AND", parts))
        orders = (part for part in parts if part.op[0] in "<>")
        starts = {(part.op[0] == ">") == bool(values.row(part.args[0])) for part in orders}
        ops = {part.op for part in parts}
        is_equal = not starts and "=" in ops and "!=" not in ops
        if drivers.follows & {"vars", "clock"}:
            yield Delete(
                drivers, is_equal or True in starts, is_equal or False in starts, after_query
            )
