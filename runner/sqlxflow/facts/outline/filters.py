"""The conditions that a query's rows have passed, one by one, and what they make equal."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sqlxflow.facts.outline.terms import COMPARISONS, Grouping, Locus, Relation, Term


class Test(NamedTuple):
    term: Term
    # Where it is written, or else what it is a part of.
    place: Locus | None = None
    # Where rows meet after they have passed it.
    groupings: tuple[Grouping, ...] = ()
    # Each UNION of which it cuts only one arm, with that arm.
    arms: tuple[tuple[Term, Term], ...] = ()
    # It cuts only the other side of an outer join.
    beside: bool = False
    # It cuts only this list of days or keys, which the rows are joined to.
    picks: Relation | None = None


def filters_of(rows: Relation) -> tuple[Term, ...]:
    """A row that is made of subqueries is cut as they are."""
    inner = [t.relation for _, term in rows.columns for t in term.walk() if t.op == "subquery"]
    arms = [Term("AND", each.filters) for each in inner if each and each.sources]
    if not arms:
        return rows.filters
    return (*rows.filters, Term("beside" if rows.sources else "union", arms))


def tests_of(rows: Relation) -> Iterator[Test]:
    """Split the filters at each AND but that of a BETWEEN."""
    queue, seen = [Test(term) for term in filters_of(rows)], set()
    for test in queue:
        term, later = test.term, [each for each in rows.groupings if test.term in each.passed]
        test = test._replace(place=term.place or test.place, groupings=(*test.groupings, *later))
        if (term, test.beside, test.picks) in seen:
            continue
        seen.add((term, test.beside, test.picks))
        is_range = [(arg.op, arg.place) for arg in term.args] == [(">=", None), ("<=", None)]
        if term.op not in ("AND", "union", "beside") or is_range:
            yield test
            continue
        beside, picks = test.beside or term.op == "beside", test.picks or term.relation
        for arg in term.args:
            arms = (*test.arms, (term, arg)) if term.op == "union" else test.arms
            queue.append(test._replace(term=arg, arms=arms, beside=beside, picks=picks))


def effective_tests(rows: Relation) -> list[Test]:
    """An outer join is an inner one if WHERE lets no NULL of its other side through."""
    tests = list(tests_of(rows))
    own = [each.term for each in tests if not (each.beside or each.arms)]
    inner = {source for term in own if term.op == "rows" for source in term.sources}
    compared = (t.args[0] if t.op == "NOT" else t for t in own if t.op not in ("IS", "OR"))
    columns = (arg for t in compared if t.op in (*COMPARISONS, "IS") for arg in t.args)
    tables = (each.row_sources for each in columns if each.op in ("column", "flag"))
    needed = {source for each in tables if len(each) == 1 for source in each}

    def is_needed(term: Term) -> bool:
        sources = term.sources if term.op == "rows" else term.row_sources
        return sources <= needed | inner and bool(sources & needed - inner)

    return [each._replace(beside=False) if is_needed(each.term) else each for each in tests]


def links_of(tests: Iterable[Test]) -> list[tuple[Term, Term]]:
    """`ON DATE(a.seen) = b.day` gives that pair, and the pair the other way round."""
    pairs = [t.term.args for t in tests if t.term.op == "=" and all(a.row for a in t.term.args)]
    return [(a, b) for one, other in pairs for a, b in ((one, other), (other, one))]


def through_links(term: Term, links: list[tuple[Term, Term]]) -> list[Term]:
    """The same value in the columns of the tables that are joined on it."""
    found, left = [term], links
    for each in found:
        parts = list(each.walk())
        usable = [(old, new) for old, new in left if any(map(old.is_same, parts))]
        left = [link for link in left if link not in usable and link[::-1] not in usable]
        found += (_swapped(each, old, new) for old, new in usable)
    return found[1:]


def arms_of(term: Term) -> list[Term]:
    """A column of a UNION, and then what it is in each arm."""
    is_union = term.op == "either" and term.args and term.args[-1].op != "test"
    return [term, *(each for arm in term.args if is_union for each in arms_of(arm))]


def _swapped(term: Term, old: Term, new: Term) -> Term:
    return term.replaced(lambda part: new if old.is_same(part) else None)
