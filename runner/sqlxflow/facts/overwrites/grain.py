"""How finely a condition sees the time that an overwrite's partition is made from."""

from collections.abc import Iterator, Mapping

from sqlxflow.facts.outline.terms import Term
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.time.dates import is_multiple
from sqlxflow.facts.time.dating import Dating
from sqlxflow.facts.time.periods import Period, periods
from sqlxflow.metadata import Partitioning

_SHARD = Period(Dating(Term("column"), "DAY"), reads="%Y%m%d")


class Grain:
    def __init__(self, types: Mapping[str, str], by: Partitioning) -> None:
        self._types, self._by = types, by

    def is_whole(self, condition: Condition, partition: Term) -> bool:
        """Tell whether a condition sees its column only as rounded to whole partitions."""
        stored = self.stored_period(condition, partition)
        seen = list(self.compared_periods(condition, condition.term, partition))
        # As in `EXISTS(... WHERE changed.day = DATE(seen))`, whose subquery is not looked into.
        if not seen:
            return True
        shifts = {each.dating.shifts for each in (*seen, stored)}
        by_days = self._by.unit == "DAY" and all(by.unit == "DAY" for s in shifts for by in s)
        return (len(shifts) == 1 or by_days) and all(
            each.zone == stored.zone
            and is_multiple(each.unit, self._by.unit)
            and is_multiple(each.unit, stored.unit)
            for each in seen
        )

    def stored_period(self, condition: Condition, partition: Term) -> Period:
        found = periods(partition)
        if condition.by_shard:
            # A shard's day is taken to be that of its rows, in whatever zone those are dated.
            unit = found[0].unit if is_multiple(found[0].unit, "DAY") else "DAY"
            return found[0]._replace(dating=Dating(partition, unit))
        own = (each for each in found if each.dating.base.row_sources & condition.term.row_sources)
        return next(own, found[0])

    def compared_periods(
        self, condition: Condition, term: Term, partition: Term
    ) -> Iterator[Period]:
        """What each widest part of a condition makes of the partition's column."""
        stored = self.stored_period(condition, partition)
        if not condition.query.values.row(term):
            return
        found = periods(term)[0]
        if condition.by_shard:
            yield _SHARD._replace(gives=found.gives if found.dating.is_time else "%Y%m%d")
        elif term.op == "column" or any(p.dating.same_base(stored.dating) for p in periods(term)):
            is_date = self._types[self._by.column] == "DATE" and not stored.dating.is_time
            if not found.unit and (is_date or (stored.reads and stored.reads[-1] == "d")):
                found = found._replace(dating=found.dating._replace(unit="DAY"))
            # The bare column is spelt as the partition's expression expects it.
            yield found if found.dating.is_time else found._replace(gives=stored.reads)
        else:
            for arg in term.args:
                yield from self.compared_periods(condition, arg, partition)

    def is_plain(self, stored: Period) -> bool:
        """Tell whether the partition of any moment can be worked out."""
        if self._by.bounds:
            return (
                (stored.gives or "").startswith("%")
                and bool(stored.unit)
                and not stored.dating.shifts
            )
        return not stored.dating.shifts
