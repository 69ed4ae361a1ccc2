"""Follows an overwrite's rows back, through the views and the tables that each run builds anew."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sqlxflow.facts.outline.filters import (
    arms_of,
    effective_tests,
    links_of,
    tests_of,
    through_links,
)
from sqlxflow.facts.outline.flow import UNREADABLE
from sqlxflow.facts.outline.opened import opened_flow
from sqlxflow.facts.outline.terms import Relation, Source, Term
from sqlxflow.facts.overwrites.conditions import KEY, Condition, Join, Query
from sqlxflow.facts.project import Facts
from sqlxflow.facts.time.periods import periods
from sqlxflow.facts.time.values import Values, rebuilder

_Links = tuple[tuple[Term, Term], ...]


def conditions_of(facts: Facts, name: str, columns: list[str], partition: str) -> list[Condition]:
    flow, found = opened_flow(facts, name), []
    stored = [(column, value) for column in columns if (value := flow.output.get(column))]
    seen = {(flow.own_table, is_list) for is_list in (True, False)}
    for query in (queue := [Query(Values(facts, flow), flow.output, stored)]):
        for condition in _in_query(query, partition, flow.own_table):
            found.append(condition)
            for source, links, is_list in _tables(condition):
                if (source.table, is_list) not in seen:
                    seen.add((source.table, is_list))
                    queue += _behind(condition, source, links, is_list, partition)
    return found


def own_conditions(facts: Facts, name: str) -> list[Condition]:
    """Those of a table that feeds an overwrite."""
    with suppress(*UNREADABLE):
        flow = opened_flow(facts, name)
        return list(_in_query(Query(Values(facts, flow), flow.output, []), "", flow.own_table))
    return []


def _in_query(query: Query, partition: str, table: str) -> Iterator[Condition]:
    tests = effective_tests(query.rows)
    links = links_of(tests)
    stored = [(name, arm) for name, value in query.stored for arm in arms_of(value)]
    dating = (value for name, value in stored if name == partition)
    linked = [(partition, each) for value in dating for each in through_links(value, links)]
    parameters = _parameter_tables(query, links, partition)
    query = query._replace(values=Values(query.values.facts, query.values.flow, 0, parameters))
    for test in tests:
        # The other side of an outer join has to do with a partition only if it is joined on it.
        known = [each for each in stored if not (test.beside and each[0] == partition)] + linked
        partitions = [value for name, value in known if name == partition]
        found = Condition(query, test, known, partitions, table, tuple(links), partition)
        if found.columns and not (found.partition or test.beside):
            # `JOIN calendar ON DATE(seen) = day` puts the calendar's ends on `DATE(seen)`.
            moved = (test._replace(term=each) for each in through_links(test.term, links))
            others = (replace(found, test=each) for each in moved)
            found = next((each for each in others if each.partition), found)
        yield found


def _parameter_tables(
    query: Query, links: list[tuple[Term, Term]], partition: str
) -> frozenset[Source]:
    """Those that are joined to every row and give no column, as in `FROM events, last_run`."""
    named_at = query.values.flow.named_at
    columns = (column for _, value in query.stored for column in value.row)
    used = {source for one, _ in links for source in one.row_sources}
    used.update(*(column.sources for column in columns if len(column.sources) == 1))
    used.update(source for source, _ in query.rows.rest)
    # A column with no table's name before it is taken for the first table's.
    dating = (s for name, value in query.stored if name == partition for s in value.row_sources)
    first = min(named_at.keys() & dating, key=named_at.__getitem__, default=None)
    return query.rows.sources.intersection(named_at if first else ()) - used - {first}


def _tables(condition: Condition) -> Iterator[tuple[Source, _Links, bool]]:
    """Those that it reads, each with what joins it, and whether it is only a list of keys."""
    term, is_list = condition.term, condition.query.is_list or bool(condition.test.picks)
    if term.op == "rows":
        yield from ((source, condition.links, is_list) for source in term.sources)
    elif term.op in ("IN", "EXISTS") and (listed := term.args[-1].relation):
        picked = [(term.args[0], value) for _, value in listed.columns[:1] if term.op == "IN"]
        links = (*picked, *links_of(tests_of(listed)))
        yield from ((source, links, True) for source in listed.sources)


def _behind(
    condition: Condition, source: Source, links: _Links, is_list: bool, partition: str
) -> Iterator[Query]:
    facts = condition.query.values.facts
    if not (name := rebuilder(facts, source.table) or _caller(facts, source.table)):
        return
    flow = opened_flow(facts, name)
    for rows in [write.rows for write in flow.writes if write.table == source.table][-1:]:

        def there(part: Term, rows: Relation = rows) -> Term | None:
            return rows.get(part.text) if part.op == "column" and source in part.sources else None

        taken = [(name, value) for name, value in condition.stored if any(map(there, value.row))]
        stored = [(column, value.replaced(there)) for column, value in taken]
        dating = [c for name, value in taken if name in (partition, KEY) for c in value.row]
        query = Query(Values(facts, flow), rows, stored, True, condition.beside)
        query = query._replace(
            join=condition.query.join, is_list=is_list, reader=(condition, source)
        )
        if dating:
            is_unsure = any(len(c.sources) > 1 and not rows.named(c.text) for c in dating)
            is_unsure |= condition.query.is_unsure
            # A list of days picks whole partitions.
            yield from [query._replace(is_unsure=is_unsure)] * (is_list == condition.query.is_list)
            continue
        own = [
            (a, b) for a, b in dict.fromkeys(links) if b.row_sources == {source} != a.row_sources
        ]
        if not all(_is_day(condition, key) for key, _ in own):
            key, inner = (Term(KEY, side) for side in zip(*own, strict=True))
            stored.append((KEY, inner.replaced(there)))
            yield query._replace(join=Join(condition, source, key))
        elif not is_list:
            yield query._replace(join=None)


def _is_day(condition: Condition, key: Term) -> bool:
    return any(map(key.is_same, condition.partitions)) or bool(periods(key)[0].unit)


def _caller(facts: Facts, table: str) -> str:
    """The operation whose output a procedure makes anew."""
    for name in facts.builders_of(table.split(".")):
        if facts.manifest.actions[name].kind == "operations" and facts.writes_unnamed(name):
            verbs = {each.verb for each in opened_flow(facts, name).writes if each.table == table}
            return name if verbs == {"CREATE"} else ""
    return ""
