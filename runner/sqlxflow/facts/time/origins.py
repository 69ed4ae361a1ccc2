"""Where a column's value comes from, as far as a second try could give another."""

from collections.abc import Collection, Iterator
from typing import Literal

from sqlxflow.facts.outline.flow import flow_of
from sqlxflow.facts.outline.terms import CHANCE, CLOCKS, Term
from sqlxflow.facts.project import Facts
from sqlxflow.facts.texts import table_of
from sqlxflow.facts.time.readings import rules_of
from sqlxflow.facts.time.stamps import stored_values, writers
from sqlxflow.facts.time.volatility import volatility

Instability = Literal["chance", "time", "itself", "unknown"]


def origins(
    facts: Facts, name: str, column: str, rebuilt: Collection[str] = ()
) -> frozenset[Instability]:
    """Of a column of the incremental query. With none, a retry gives it the same value.

    The tables in `rebuilt` are computed again first, as a view is.
    """
    flow = flow_of(facts, name)
    value = flow.output.get(column.strip("`").lower().partition(".")[0])
    if value is None or not flow.understood:
        return frozenset({"unknown"})
    found: set[Instability] = set()
    own, seen = table_of(facts, flow.action), {value}
    for action, term in (queue := [(name, value)]):
        for leaf in term.leaves:
            found.update(_of_leaf(facts, action, leaf, own))
            for table in (source.table for source in leaf.sources):
                behind = [
                    (n, t)
                    for n, view, t in stored_values(facts, table, leaf.text)
                    if view or n in rebuilt
                ]
                queue += (each for each in behind if each[1] not in seen)
                seen.update(t for _, t in behind)
    # A key that is the new row's or else the stored row's is the same key.
    if _reads(value, own) and _only_chosen(value, own):
        found.discard("itself")
    return frozenset(found)


def _of_leaf(facts: Facts, name: str, leaf: Term, own: str) -> Iterator[Instability]:
    if leaf.op in CHANCE:
        yield "chance"
    elif leaf.op in CLOCKS and rules_of(facts, name)[leaf] != "pinned":
        yield "time"
    elif leaf.op == "unknown":
        yield "unknown"
    elif own in {source.table for source in leaf.sources}:
        yield "itself"
    elif leaf.op == "routine":
        for builder in writers(facts, flow_of(facts, name).full_name(leaf.text)):
            body = volatility(facts, builder)
            if body.chance or body.time or body.zones:
                yield "chance" if body.chance else "time"


def _only_chosen(term: Term, own: str) -> bool:
    if term.op in ("either", "COALESCE", "IFNULL"):
        return all(
            _only_chosen(arg, own) or not _reads(arg, own) for arg in term.args if arg.op != "test"
        )
    return term.op == "column" and _reads(term, own)


def _reads(term: Term, table: str) -> bool:
    return any(source.table == table for leaf in term.leaves for source in leaf.sources)
