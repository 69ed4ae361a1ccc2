"""What cuts the rows of each table that an action writes, with what its parents hand on."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from typing import NamedTuple

from sqlxflow.compiler.cycles import parents_first
from sqlxflow.facts.configs import keys_of
from sqlxflow.facts.outline.filters import filters_of
from sqlxflow.facts.outline.flow import UNREADABLE, Flow, Write, flow_of
from sqlxflow.facts.outline.terms import Relation, Source, Term
from sqlxflow.facts.project import Facts, cached
from sqlxflow.facts.texts import READS_CLOCK, table_of, texts_of
from sqlxflow.facts.time import dates
from sqlxflow.facts.time.bounds import Bound, Cuts, Cutter, Limit, joined
from sqlxflow.facts.time.columns import placed
from sqlxflow.facts.time.dating import Dating, datings
from sqlxflow.facts.time.values import ANY_MOMENT, CLOCK, Drivers, Values, following, rebuilder
from sqlxflow.facts.time.variation import may_vary

_MAY_CUT = re.compile(r"current_|\bmax\b|\blimit\b|\d{4}", re.IGNORECASE)
_ADDING = ("QUERY", "INSERT", "MERGE", "CREATE", "VIEW", "EXPORT")
# A table that is read along many paths would hand its bounds on once for each.
_MOST = 16


class Load(NamedTuple):
    write: Write
    cuts: Cuts
    # The columns that have one date for the whole run, such as `CURRENT_DATE() - 1 AS day`.
    labels: dict[str, Drivers]


class Loads(NamedTuple):
    loads: tuple[Load, ...] = ()
    # The tables and views that are made anew for each of its windows, upstream first.
    feeders: tuple[str, ...] = ()
    # What reaches SQL that cannot be followed.
    hidden: Drivers = Drivers()


def loads_of(facts: Facts, name: str, first_build: bool = False) -> Loads:
    if first_build and facts.manifest.actions[name].incremental:
        _settle_parents(facts, name)
        return _loads(facts, flow_of(facts, name, True))
    known = _known(facts)
    if name not in known:
        _settle_parents(facts, name)
        known[name] = _loads(facts, flow_of(facts, name))
    return known[name]


def cutter_of(facts: Facts, flow: Flow) -> Cutter:
    inherited, derived = partial(_inherited, facts, flow), partial(_derived, facts, flow)
    return Cutter(Values(facts, flow), inherited, derived)


@cached
def _known(_facts: Facts) -> dict[str, Loads]:
    return {}


def _settle_parents(facts: Facts, name: str) -> None:
    known, actions = _known(facts), facts.manifest.actions

    def unsettled(child: str) -> Iterator[str]:
        for action in (actions[each] for each in facts.parents(child) if each not in known):
            is_whole = action.kind in ("table", "view", "operations")
            if is_whole or rebuilder(facts, table_of(facts, action)):
                yield action.name

    for each in (each for each in parents_first([name], unsettled) if each != name):
        plain = actions[each].kind != "incremental" and not _may_be_cut(facts, each, known)
        known[each] = Loads() if plain else _loads(facts, flow_of(facts, each))


def _may_be_cut(facts: Facts, name: str, known: dict[str, Loads]) -> bool:
    loads = (load for parent in facts.parents(name) for load in known.get(parent, Loads()).loads)
    return (
        any(map(_MAY_CUT.search, texts_of(facts.manifest.actions[name], False)))
        or any(load.cuts != Cuts() or load.labels for load in loads)
        or may_vary(facts, name)
        or bool(facts.of(facts.manifest.actions[name]).calls)
    )


@cached
def _loads(facts: Facts, flow: Flow) -> Loads:
    values, cutter, loads = Values(facts, flow), cutter_of(facts, flow), []
    hidden = following(*values.variation.reshaping)
    try:
        for write in (write for write in flow.writes if write.verb in _ADDING):
            cuts = cutter.all_of(filters_of(write.rows))
            bounds = tuple(placed(bound, write.rows, flow.action) for bound in cuts.bounds)
            loads.append(Load(write, cuts._replace(bounds=bounds), _labels(values, write.rows)))
        hidden |= _hidden(values)
    except UNREADABLE:
        loads, flow.understood = [], False
    drivers = [d for load in loads for d in (load.cuts.drivers, *load.labels.values())]
    feeders = []
    for table in sorted(flow.tables):
        name, load = _load_of(facts, flow, table)
        is_used = any(name in each.through for each in drivers)
        if is_used or (
            load and (load.cuts.drivers.moves or any(b.drivers.moves for b in load.cuts.beside))
        ):
            feeders += [*_known(facts).get(name, Loads()).feeders, name]
    return Loads(tuple(loads), tuple(dict.fromkeys(feeders)), hidden)


def _hidden(values: Values) -> Drivers:
    flow = values.flow
    unread = [term for term in flow.opaque if term not in flow.followed]
    if flow.first_build:
        # What follows a first build's query, such as a log of the run, takes no day from it.
        query = len(flow.action.statements.pre_operations)
        unread = [term for term in unread if not term.place or term.place.text <= query]
    # A date that a var or JavaScript writes into a string is seen only in the string as a whole.
    strings = (term for term in flow.followed if term.op == "literal")
    found = joined(values.drivers(term) for term in (*unread, *strings))
    texts = (t.text for term in unread for t in term.walk() if t.op == "literal")
    if any(map(READS_CLOCK.search, texts)):
        found |= CLOCK._replace(real_time=True)
    return found if found.moves else Drivers()


def _labels(values: Values, rows: Relation) -> dict[str, Drivers]:
    found = {}
    # A parent's label may come through `*`.
    parents = (_load_of(values.facts, values.flow, source.table)[1] for source, _ in rows.rest)
    handed = [(name, rows.get(name)) for load in parents if load for name in load.labels]
    for name, term in (*rows.columns, *handed):
        drivers = values.drivers(term) if term and not values.row(term) else Drivers()
        if term and drivers.moves and "watermark" not in drivers.follows:
            with suppress(*dates.UNKNOWN):
                value = values.at(term, ANY_MOMENT, compiles=False)
                if isinstance(value, date) or dates.written(str(value)):
                    found[name] = drivers
    return found


def label_bounds(values: Values, load: Load, name: str) -> tuple[Bound, ...]:
    """The window of rows that are all stored under one date."""
    term = load.write.rows.get(name)
    assert term
    outer = datings(term)[0]
    is_instant = getattr(values.at(term, ANY_MOMENT, compiles=False), "tzinfo", None)
    unit = outer.unit if is_instant or dates.coarser(outer.unit, "DAY") != "DAY" else ""
    dating = Dating(term, unit, outer.zone if is_instant else "")
    limits, drivers = (Limit(values, "=", dating, term),), load.labels[name]
    return tuple(
        Bound(side, drivers, limits, (), column=name, column_unit=unit, column_zone=dating.zone)
        for side in ("start", "end")
    )


def key_moves(values: Values, load: Load) -> bool:
    """Tell whether a merge's key is made from the clock, as `CONCAT(sku, CURRENT_DATE())` is."""
    parts = (load.write.rows.get(key) for key in keys_of(values.flow.action))
    return any("clock" in values.drivers(part).follows for part in parts if part)


def _load_of(facts: Facts, flow: Flow, table: str) -> tuple[str, Load | None]:
    name = rebuilder(facts, table)
    known = _known(facts).get(name, Loads()) if name != flow.action.name else Loads()
    return name, next((load for load in known.loads[::-1] if load.write.table == table), None)


def _inherited(facts: Facts, flow: Flow, source: Source) -> Cuts:
    name, load = _load_of(facts, flow, source.table)
    hidden = _known(facts).get(name, Loads()).hidden
    if load is None:
        return Cuts(loose=hidden)
    cuts = load.cuts
    bounds = (_handed_on(bound, source) for bound in cuts.bounds)
    return Cuts(tuple(bounds)[:_MOST], cuts.loose | hidden, cuts.beside[:_MOST])


def _handed_on(bound: Bound, source: Source) -> Bound:
    column = Term("column", (), bound.column, sources=frozenset({source}))
    dated = (Dating(column, bound.column_unit, bound.column_zone),) if bound.column else ()
    return replace(bound, datings=dated, inherited=True)


def _derived(facts: Facts, flow: Flow, test: Term) -> Cuts:
    """A parent has compared with the clock, as for `WHERE is_yesterday` or `days_ago <= 3`."""
    column, *others = test.args or (test,)
    if column.op != "column" or any(other.leaves for other in others):
        return Cuts()
    for source in sorted(column.sources, key=lambda source: source.table):
        name, load = _load_of(facts, flow, source.table)
        value = load.write.rows.named(column.text) if load else None
        if not (load and value and value.readings and value.row):
            continue
        parent = flow_of(facts, name)
        is_flag = not others or (test.op == "=" and others[0].text.upper() == "TRUE")
        there = cutter_of(facts, parent).all_of(
            [value if is_flag else Term(test.op, [value, *others])]
        )
        # An age of at least 18 years picks no days to load.
        if any(bound.side == "start" and bound.drivers.moves for bound in there.bounds):
            through = Drivers(through=frozenset({name}))
            found = (placed(bound, load.write.rows, parent.action) for bound in there.bounds)
            return Cuts(
                tuple(_handed_on(replace(b, drivers=b.drivers | through), source) for b in found)
            )
    return Cuts()
