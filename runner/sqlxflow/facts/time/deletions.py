"""The DELETEs among an action's operations that move with the clock or a var."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlxflow.facts.outline.flow import flow_of
from sqlxflow.facts.project import Facts
from sqlxflow.facts.time.loads import cutter_of
from sqlxflow.facts.time.values import Drivers

_MOVING = {"vars", "clock"}


class Delete(NamedTuple):
    drivers: Drivers
    # It has a moving bound from below, and from above. `day = x` is both, and `n < 5` neither.
    has_start: bool
    has_end: bool
    after_query: bool


def moving_deletes(facts: Facts, name: str, table: str) -> Iterator[Delete]:
    """`table` is as `table_key` writes it."""
    flow = flow_of(facts, name)
    for write in flow.writes:
        if write.verb != "DELETE" or not write.touched or not write.table.endswith(f".{table}"):
            continue
        cuts = cutter_of(facts, flow).all_of(write.touched.filters)
        sides = {bound.side for bound in cuts.bounds if bound.follows & _MOVING}
        if cuts.loose.follows & _MOVING:
            # What is no range may take any later day, unless it only equates: `year = y AND ...`.
            ops = {part.op for test in write.touched.filters for part in test.walk(filters=True)}
            is_open = ops & {"<", "<=", ">", ">=", "!=", "NOT"}
            sides |= {"start"} if is_open else {"start", "end"}
        if sides:
            yield Delete(cuts.drivers, "start" in sides, "end" in sides, write in flow.after_query)


def deletes_earlier_loads(facts: Facts, name: str) -> bool:
    """As a post-operation `DELETE ... WHERE day >= since AND loaded_at < began` does.

    One that picks its rows by a subquery, or whose days have an end, keeps to what was loaded.
    """
    flow = flow_of(facts, name)
    for write in flow.after_query:
        if write.verb != "DELETE" or not write.touched or write.table != flow.own_table:
            continue
        tests = write.touched.filters
        bounds = cutter_of(facts, flow).all_of(tests).bounds
        ends = [bound for bound in bounds if bound.side == "end" and bound.drivers.moves]
        picks = any(part.op in ("IN", "EXISTS") for test in tests for part in test.walk())
        by_stamp = (bound.drivers.real_time and bound.limits[0].value.as_is for bound in ends)
        if ends and all(by_stamp) and not picks:
            return True
    return False
