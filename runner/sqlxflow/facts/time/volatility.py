"""What can make the same SQL give other rows from the same tables."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlxflow.facts.outline.nesting import Group, Items, inside, key, nest, split
from sqlxflow.facts.outline.terms import CHANCE, CLOCKS
from sqlxflow.facts.project import Facts, cached
from sqlxflow.facts.texts import texts_of
from sqlxflow.facts.time import dates
from sqlxflow.facts.tokens import tokenize

_CHANCE = CHANCE | {"KEYS.NEW_KEYSET", "KEYS.NEW_WRAPPED_KEYSET", "AEAD.ENCRYPT"}
_CHANCE_WORDS = frozenset({"TABLESAMPLE", "DIFFERENTIAL_PRIVACY"})
_SUSPECT = re.compile(
    r"current_|rand|uuid|sample|_user|@|privacy|keyset|encrypt|language|ai\.|ml\.", re.IGNORECASE
)
_IN_JAVASCRIPT = {"time": re.compile(r"\bDate\b"), "chance": re.compile(r"\brandom\b")}
_STEADY_VARIABLES = frozenset(
    {"@@query_label", "@@reservation", "@@location", "@@dataset_id", "@@dataset_project_id"}
)


class Volatility(NamedTuple):
    # The zones in which it reads the date, and nothing finer.
    zones: frozenset[str] = frozenset()
    # Those dates are the run's, and not the real ones.
    pinned: bool = False
    time: bool = False
    chance: bool = False
    # SESSION_USER, or a variable of the job.
    caller: bool = False

    def __bool__(self) -> bool:
        return bool(self.zones) or self.time or self.chance or self.caller

    def dates(self, moment: datetime) -> tuple[str, ...]:
        return tuple(f"{dates.local(moment, zone).date()} {zone}" for zone in sorted(self.zones))


@cached
def volatility(facts: Facts, name: str) -> Volatility:
    """Of an action's own SQL. What lies behind the views that it reads is not in it."""
    action = facts.manifest.actions[name]
    found = _of_texts({*texts_of(action, True), *texts_of(action, False)})
    if not found.zones:
        return found
    # It brings in the whole outline, which the functions load only when they need it.
    from sqlxflow.facts.time.readings import readings

    rules = {r.rule for first in (False, True) for r in readings(facts, name, first)}
    # With a pinned date and a real one, neither alone says when the result changes.
    mixed = "pinned" in rules and len(rules) > 1
    return found._replace(pinned=rules == {"pinned"}, time=found.time or mixed)


def volatility_of(sql: str) -> Volatility:
    return _of_texts([sql])


def _of_texts(texts: Iterable[str]) -> Volatility:
    zones: set[str] = set()
    kinds: set[str] = set()
    for text in filter(_SUSPECT.search, texts):
        tokens = tokenize(text)
        if any(token.key == "LANGUAGE" for token in tokens):
            bodies = " ".join(token.text for token in tokens if token.kind == "string")
            kinds |= {kind for kind, pattern in _IN_JAVASCRIPT.items() if pattern.search(bodies)}
        for items in (queue := [nest(tokens)]):
            for index, item in enumerate(items):
                if zone := _date_at(items, index):
                    zones.add(zone)
                elif isinstance(item, Group):
                    is_read = _date_at(items, index - 1)
                    queue += [] if is_read else [item.items]
                else:
                    kinds.add(_kind_at(items, index))
    return Volatility(frozenset(zones), False, *(k in kinds for k in ("time", "chance", "caller")))


def _date_at(items: Items, index: int) -> str:
    """The zone of a `CURRENT_DATE(zone)` or a `DATE(CURRENT_TIMESTAMP(), zone)` at an index."""
    name = key(items, index)
    if name not in ("CURRENT_DATE", "DATE") or (
        key(items, index - 1) == "AS" and key(items, index + 1) != "("
    ):
        return ""
    args = split(inside(items, index + 1), ",") if key(items, index + 1) == "(" else []
    if name == "DATE":
        first = [item.key for item in args.pop(0)] if args else []
        if first not in (["CURRENT_TIMESTAMP"], ["CURRENT_TIMESTAMP", "("]):
            return ""
    if not args:
        return "UTC"
    try:
        [[given]] = args
        dates.zone_of(zone := str(dates.literal(given.text)))
    except dates.UNKNOWN:
        return ""
    return zone if given.kind == "string" else ""


def _kind_at(items: Items, index: int) -> str:
    item, is_call = items[index], key(items, index + 1) == "("
    name = item.key.removeprefix("SAFE.")
    if name in CLOCKS and (is_call or key(items, index - 1) not in ("AS", ".")):
        return "time"
    generates = name.startswith(("AI.", "ML.GENERATE"))
    if (is_call and (name in _CHANCE or generates)) or name in _CHANCE_WORDS:
        return "chance"
    is_variable = item.kind == "variable" and item.text.lower() not in _STEADY_VARIABLES
    return "caller" if is_variable or (is_call and name in ("SESSION_USER", "CURRENT_USER")) else ""
