"""Which output column a bound cuts."""

from collections.abc import Iterator
from dataclasses import replace

from sqlxflow.compiler.manifest import Action
from sqlxflow.facts.configs import keys_of, partition_column
from sqlxflow.facts.outline.terms import Relation, Term, conjuncts
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.bounds import Bound
from sqlxflow.facts.time.dating import Dating, datings

# The columns in which Google Analytics repeats the day of a shard.
_SHARD_DAYS = ("event_date", "date")
_PSEUDO_COLUMNS = ("_table_suffix", "_partitiontime", "_partitiondate")


def placed(bound: Bound, rows: Relation, action: Action) -> Bound:
    """Give a bound the column of these rows that it cuts, if one is stored."""
    bound = replace(bound, datings=(*bound.datings, *_joined_to(bound, rows)))
    mark, partition = bound.drivers.watermark, partition_column(action)

    def fit(found: tuple[str, Term, Dating]) -> tuple[bool, ...]:
        name, term, dating = found
        is_total = any(each.op in ("MAX", "MIN", "ANY_VALUE") for each in term.walk())
        is_mark = mark is not None and name == mark.column
        return not is_total, name == partition, is_mark, name in keys_of(action), not dating.unit

    best = max(_candidates(bound, rows), key=fit, default=None)
    if best is None:
        # The project itself compares the two, as with a shard's suffix and a stored date.
        trusted = (
            mark and not mark.on_stamp and not bound.picks_groups and mark.table == action.name
        )
        value = rows.get(mark.column) if mark and trusted else None
        if not mark or not value:
            return replace(bound, column="", column_unit="", column_zone="", stored=None)
        dating = datings(value)[0]
        return replace(
            bound, column=mark.column, column_unit=dating.unit, column_zone=dating.zone, stored=None
        )
    name, term, dating = best
    if dating.shifts:
        # The moved time is what is stored, so the window is one of that.
        limits = (each._replace(dating=each.dating._replace(shifts=())) for each in bound.limits)
        bound = replace(bound, limits=tuple(limits))
    is_handed_on = term.op == "column" and len(bound.limits) == 1
    return replace(
        bound,
        column=name,
        column_unit=dates.coarser(bound.column_unit, dating.unit),
        column_zone=bound.column_zone or dating.zone,
        stored=(bound.stored if is_handed_on else None) if bound.inherited else term,
    )


def dates_rows(bound: Bound, term: Term) -> bool:
    return any(_matches(bound, dating) for dating in datings(term))


def _joined_to(bound: Bound, rows: Relation) -> Iterator[Dating]:
    """With `ON a.day = b.day`, a bound on one cuts the other."""
    for test in (test for term in rows.filters for test in conjuncts(term) if test.op == "="):
        for one, other in (test.args, test.args[::-1]):
            if one.op == other.op == "column" and _matches(bound, Dating(one)):
                yield Dating(other)


def _candidates(bound: Bound, rows: Relation) -> Iterator[tuple[str, Term, Dating]]:
    starred = [dating.base.text for dating in bound.datings if dating.base.op == "column"]
    through_star = [(name, rows.get(name)) for name in starred if name not in _PSEUDO_COLUMNS]
    if "_table_suffix" in starred:
        through_star += [(name, rows.named(name)) for name in _SHARD_DAYS]
    for name, term in (*rows.columns, *through_star):
        for dating in datings(term) if name and term else ():
            moved_alike = all(each.dating.shifts == dating.shifts for each in bound.limits)
            if term and (moved_alike or not dating.shifts) and _matches(bound, dating):
                yield name, term, dating


def _matches(bound: Bound, dating: Dating) -> bool:
    for own in bound.datings:
        is_shard_day = own.base.text == "_table_suffix" and dating.base.text in _SHARD_DAYS
        if own.same_base(dating) or (is_shard_day and own.base.sources & dating.base.sources):
            return True
    return False
