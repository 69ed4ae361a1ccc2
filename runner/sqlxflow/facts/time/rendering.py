"""Writes a bound again as SQL that stands outside its query."""

from datetime import datetime

from sqlxflow.facts.outline.terms import Place, Term
from sqlxflow.facts.time.readings import pinned, rules_of
from sqlxflow.facts.time.values import Values
from sqlxflow.facts.tokens import quoted

_COMPARING = ("=", "!=", "<", "<=", ">", ">=")


class _Impossible(Exception):
    """It names something that only its own query, or its own script, knows."""


def rendered(
    values: Values,
    term: Term | None,
    moment: datetime,
    stored: Term | None,
    column: str,
    is_foreign: bool,
) -> str:
    """Write `column` in place of `stored`. A foreign term is another action's."""
    try:
        return _Writer(values, moment, stored, column, is_foreign).sql(term) if term else ""
    except (_Impossible, RecursionError):
        return ""


class _Writer:
    def __init__(
        self, values: Values, moment: datetime, stored: Term | None, column: str, is_foreign: bool
    ) -> None:
        self._flow, self._moment, self._is_foreign = values.flow, moment, is_foreign
        self._stored, self._column = stored, column
        self._rules = rules_of(values.facts, values.flow.action.name)

    def sql(self, term: Term) -> str:
        if self._is_stored(term):
            return quoted(self._column)
        if term.op in _COMPARING:
            return f" {term.op} ".join(map(self.sql, term.args))
        if term.op == "NOT":
            return f"NOT ({self.sql(term.args[0])})"
        if term.op in ("column", "unknown") or term.place is None:
            raise _Impossible
        text = self._spliced(term, term.place)
        return f"({text})" if term.op in ("+", "-", "||") else text

    def _is_stored(self, term: Term) -> bool:
        return self._stored is not None and term.shape == self._stored.shape and bool(term.row)

    def _spliced(self, term: Term, place: Place) -> str:
        flow, inner = self._flow, [t for t in term.walk() if t.place and _holds(place, t.place)]
        whole = [t.place for t in inner if t.op == "subquery" and t.place]
        if any(_holds(place, use) for use in flow.cte_uses) or any(
            t.row for t in inner if t.op == "subquery"
        ):
            raise _Impossible
        for each in inner:
            is_kept = any(_holds(sub, each.place) for sub in whole if each.place)
            if (each.op == "alias" and self._is_foreign) or (
                each.op in _ONLY_IN_QUERY and not is_kept
            ):
                raise _Impossible
        edits = {
            t.place: self.sql(t)
            for t in inner
            if t.place and t.op != "column" and self._is_stored(t)
        }
        for use in flow.uses:
            settled = any(_holds(done, use.place) for done in (*whole, *edits))
            if _holds(place, use.place) and not use.is_variable and not settled:
                edits[use.place] = self.sql(use.term)
        source = flow.texts[place.text]
        for at, reading in flow.readings.items():
            if _holds(place, at) and self._rules[reading] == "pinned":
                call = source[at.start : at.end]
                edits[at] = pinned(call, [Place(0, 0, len(call))], self._moment)
        text = source[place.start : place.end]
        for at, new in sorted(edits.items(), reverse=True):
            text = text[: at.start - place.start] + new + text[at.end - place.start :]
        return text


_ONLY_IN_QUERY = frozenset({"MAX", "MIN", "COUNT", "SUM", "ANY_VALUE", "ARRAY_AGG", "over"})


def _holds(outer: Place, inner: Place) -> bool:
    return outer.text == inner.text and outer.start <= inner.start and inner.end <= outer.end
