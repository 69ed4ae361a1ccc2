"""Each reading of the clock: whether it gives the run's moment, or keeps the real time and why."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sqlxflow.facts.outline.flow import Flow, flow_of, flows_of
from sqlxflow.facts.outline.terms import CLOCKS, DIFFERENCES, Locus, Term
from sqlxflow.facts.project import Facts, cached
from sqlxflow.facts.texts import mentions_clock
from sqlxflow.facts.time.stamps import holds_stamp, stamping
from sqlxflow.facts.tokens import tokenize

Rule = Literal[
    "pinned",
    # `clock: warehouse`
    "setting",
    # In a view, a routine, a policy, a column's default or an expiry, which outlive the run.
    "outlives",
    # `CURRENT_TIMESTAMP() AS loaded_at`: a reader's watermark on it must never go back.
    "stamp",
    # `loaded_at <= CURRENT_TIMESTAMP()`: the rows that this run stamped lie after its moment.
    "compared with a stamp",
    # `seen > (SELECT MAX(loaded_at) ...)`: a pinned end would lose the minutes up to the stamp.
    "starts from a stamp",
    # FOR SYSTEM_TIME AS OF, which reaches back only days.
    "time travel",
    # `seen > CURRENT_TIMESTAMP()` in an assertion: rows go on arriving after the tick.
    "assertion",
    # A loop that waits would never end, and a stopwatch would read nothing.
    "timer",
    # In SQL that is not understood.
    "unread",
]


class Reading(NamedTuple):
    place: Locus
    rule: Rule


def readings(facts: Facts, name: str, first_build: bool = False) -> list[Reading]:
    """In the order of `flow.texts_of`."""
    if not mentions_clock(facts, name):
        return []
    flow, rules = flow_of(facts, name, first_build), rules_of(facts, name)
    found = [Reading(place, rules[term]) for place, term in flow.readings.items()]
    for place in flow.unread:
        found.append(Reading(place, "outlives" if _is_in(place, flow.definitions) else "unread"))
    return sorted(found)


@cached
def rules_of(facts: Facts, name: str) -> dict[Term, Rule]:
    action, flows = facts.manifest.actions[name], flows_of(facts, name)
    every = [reading for flow in flows for reading in flow.readings.values()]
    if not every or facts.manifest.settings_for(action).clock == "warehouse":
        return dict.fromkeys(every, "setting")
    rules: dict[Term, Rule] = {}

    def keep_real(rule: Rule, found: Iterable[Term]) -> None:
        rules.update({reading: rule for reading in found if reading not in rules})

    for flow in flows:
        for rule, kept in _plainly_real(flow):
            keep_real(rule, kept)
    comparisons = [term for flow in flows for term in flow.comparisons if len(term.args) > 1]
    if action.kind != "assertion" and any(_starts_from_stamp(facts, t) for t in comparisons):
        keep_real("starts from a stamp", every)
    pairs = [(a, b) for t in comparisons for a, b in (t.args[:2], t.args[1::-1]) if _clocks(a)]
    for side, other in pairs:
        if holds_stamp(facts, other):
            keep_real("compared with a stamp", _clocks(side))
    # Two readings that are compared must read the same clock.
    while mixed := [
        (side, min(rules[real] for real in _clocks(other) & rules.keys()))
        for side, other in pairs
        if _clocks(other) & rules.keys() and _clocks(side) - rules.keys()
    ]:
        for side, rule in mixed:
            keep_real("compared with a stamp" if rule == "stamp" else rule, _clocks(side))
    return {reading: rules.get(reading, "pinned") for reading in every}


def pinned(text: str, places: Iterable[Locus], moment: datetime) -> str:
    """Put the moment in place of these readings. Each line stays where it is."""
    instant = moment.astimezone(UTC)
    # JavaScript's Date has milliseconds, and both must read the same.
    digits = instant.isoformat(" ", "milliseconds").removesuffix("+00:00").removesuffix(".000")
    outer = tokenize(text) if "EXECUTE" in text.upper() else []
    in_single_quotes = [t for t in outer if t.kind == "string" and t.text.endswith("'")]
    for _, start, end in sorted(places, reverse=True):
        quote = '"' if any(t.start < start < t.end for t in in_single_quotes) else "'"
        value = f"{quote}{digits}+00{quote}"
        literal = f"TIMESTAMP {value}"
        call = text[start:end]
        type_ = call.upper().removeprefix("SAFE.").removeprefix("CURRENT_")
        type_ = next(t for t in ("TIMESTAMP", "DATETIME", "DATE", "TIME") if type_.startswith(t))
        tokens = tokenize(call)
        zone = call[tokens[2].start : tokens[-2].end] if len(tokens) > 3 else ""
        if type_ != "TIMESTAMP":
            new = f"{type_}({literal}, {zone})" if zone else f"{type_}({literal})"
        elif text[:start].rstrip()[-3:].upper().endswith((" BY", ",")):
            # BigQuery does not group or sort by a bare literal.
            new = f"TIMESTAMP({value})"
        else:
            new = literal
        text = text[:start] + new + "\n" * (call.count("\n") - new.count("\n")) + text[end:]
    return text


def _plainly_real(flow: Flow) -> list[tuple[Rule, set[Term]]]:
    """The rules that need no other action, the first of which decides."""
    kind, query = flow.action.kind, [w for w in flow.writes if w.verb == "QUERY"]
    lasting = {term for place, term in flow.readings.items() if _is_in(place, flow.definitions)}
    lasting |= _within(flow.lasting)
    if kind == "view" and query:
        text = flow.action.statements.in_order.index(flow.action.statements.query)
        lasting |= {term for place, term in flow.readings.items() if place.text == text}
    stored = [term for write in flow.writes for _, term in write.rows.columns]
    bare = [arg for term in flow.comparisons if term.op != "-" for arg in term.args]
    bare += (arg for term in flow.additions for arg in term.args)
    judged = set(flow.readings.values()) if kind == "assertion" else _within(flow.asserted)
    stopwatches = [
        arg
        for term in flow.comparisons
        if (term.op in DIFFERENCES or term.op == "-") and all(arg.as_is for arg in term.args[:2])
        for arg in term.args
    ]
    # A procedure that is given a length of time counts it back from the real clock.
    handed_on = (term for call in flow.opaque for term in call.walk() if term.op in DIFFERENCES)
    stopwatches += (arg for term in handed_on for arg in term.args)
    awaited = {term for term in _within(flow.awaited) if term.op != "CURRENT_DATE"}
    return [
        ("outlives", lasting),
        ("time travel", _within(flow.travels)),
        ("assertion", _as_is([*bare, *stored]) & judged),
        # A procedure or dynamic SQL may store what it is given.
        ("stamp", {*stamping(flow), *_as_is(arg for t in flow.opaque for arg in (t, *t.args))}),
        ("timer", awaited | _as_is(stopwatches)),
    ]


def _starts_from_stamp(facts: Facts, comparison: Term) -> bool:
    """Tell whether it is `seen > stamp`, with one stamp for many rows."""
    if comparison.op[0] not in "<>":
        return False
    row, start = comparison.args if comparison.op[0] == ">" else comparison.args[::-1]
    is_one = not start.row or any(leaf.op == "MAX" for leaf in start.times)
    stored = any(leaf.op == "column" for leaf in start.times)
    return bool(row.row) and is_one and stored and holds_stamp(facts, start)


def _clocks(term: Term) -> set[Term]:
    return {leaf for leaf in term.times if leaf.op in CLOCKS}


def _within(terms: Iterable[Term]) -> set[Term]:
    return {reading for term in terms for reading in term.readings}


def _as_is(terms: Iterable[Term]) -> set[Term]:
    return {reading for term in terms for reading in term.as_is}


def _is_in(place: Locus, wholes: Iterable[Locus]) -> bool:
    return any(whole.holds(place) for whole in wholes)
