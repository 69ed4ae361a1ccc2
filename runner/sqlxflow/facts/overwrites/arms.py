"""One arm of a UNION may take whole days, but fewer than another has the overwrite replace."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from sqlxflow.facts.outline.terms import Term
from sqlxflow.facts.overwrites.conditions import Condition
from sqlxflow.facts.overwrites.doubts import Doubt, Doubter
from sqlxflow.facts.overwrites.grain import Grain
from sqlxflow.facts.time.rendering import as_text


def uneven_arms(
    conditions: list[Condition], grain: Grain, doubter: Doubter, moment: datetime | None
) -> Iterator[Doubt]:
    windows, ends = defaultdict[Term, set[str]](set), defaultdict[Term, set[str]](set)
    bounded = [
        each
        for each in conditions
        if each.test.arms and not each.beside and each.partition and each.moves(each.term)
        if grain.is_whole(each, each.partition)
    ]
    for each in bounded:
        writer = each.writer(moment, lambda term: "day" * (term.op == "column"))
        for _, arm in each.test.arms:
            windows[arm].add(as_text(writer.write(each.term)))
            ends[arm] |= each.limits("end", moment)
    starts = {limit for each in bounded for limit in each.limits("start", moment)}
    for each in bounded:
        pairs = [(arm, other) for union, arm in each.test.arms for other in union.args]
        if all(windows[arm] == windows[other] for arm, other in pairs):
            continue
        # An arm that takes over where another ends leaves the earlier rows out on purpose.
        handed = {limit for arm, other in pairs for limit in ends[other] - ends[arm]}
        if handed & each.limits("start", moment) or (handed and not handed & starts):
            yield doubter.if_smaller(each, each.term)
        else:
            yield from doubter.both_sides(each, is_likely=each.is_only_for_loads and not handed)
