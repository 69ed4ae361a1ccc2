"""Which literals of an action's SQL come from a var or from JavaScript's `Date`.

JavaScript may compute anything from either, so the project is compiled again with another value,
and the tokens are compared.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.facts.outline.flow import Flow
from sqlxflow.facts.outline.terms import Locus
from sqlxflow.facts.project import COMPILING, Facts, cached, cached_compilation
from sqlxflow.facts.texts import texts_of
from sqlxflow.facts.time import dates
from sqlxflow.facts.tokens import tokenize

# The name that stands for `Date` among the names of vars.
DATE = "Date()"
# Two ordinary moments that differ in every field.
_MOMENTS = (
    datetime(2024, 5, 14, 10, 20, 30, tzinfo=UTC),
    datetime(2025, 10, 22, 15, 47, 9, tzinfo=UTC),
)
_DATE_VAR = re.compile(r"((?:19|20)\d\d)([-/]?)(\d\d)(?:\2(\d\d))?([T ].*)?")
_KEPT_MOMENTS = 64


class Variation(NamedTuple):
    # By where each token starts: the vars that it comes from, and DATE.
    tokens: dict[tuple[int, int], frozenset[str]]
    # Those that change more than single tokens.
    reshaping: frozenset[str]

    def within(self, place: Locus | None) -> frozenset[str]:
        found = (
            names
            for (text, start), names in self.tokens.items()
            if place and text == place.text and place.start <= start < place.end
        )
        return frozenset().union(*found)


@cached
def variation(facts: Facts, flow: Flow) -> Variation:
    marks: dict[tuple[int, int], frozenset[str]] = {}
    reshaping = set()
    for cause, *pair in _variants(facts):
        one, other = (_texts(manifest, flow) for manifest in pair)
        if one is not None and one == other:
            continue
        before, after = (_tokens(texts, flow) for texts in (one, other))
        if before is None or after is None:
            reshaping.add(cause)
            continue
        for place, text in before.items():
            if text != after[place]:
                marks[place] = marks.get(place, frozenset()) | {cause}
    return Variation(marks, frozenset(reshaping))


def may_vary(facts: Facts, name: str) -> bool:
    """A quick test, which spares most actions the reading of their SQL."""
    return any(
        not one or not other or one.actions.get(name) != other.actions.get(name)
        for _, one, other in _variants(facts)
    )


def tokens_at(facts: Facts, flow: Flow, moment: datetime) -> dict[tuple[int, int], str]:
    """What each token would be in a run at that moment."""
    kept = _by_moment(facts)
    if (changed := kept.get(moment)) is None:
        if (manifest := _compiled(facts.manifest, moment, {})) is None:
            raise ValueError("The project does not compile at that moment.")
        if len(kept) >= _KEPT_MOMENTS:
            kept.clear()
        own = facts.manifest.actions
        changed = {n: manifest.actions.get(n) for n in own if manifest.actions.get(n) != own[n]}
        kept[moment] = changed
    action = changed.get(flow.action.name, flow.action)
    if (found := _tokens(texts_of(action, flow.first_build) if action else None, flow)) is None:
        raise ValueError("Its SQL has another form at that moment.")
    return found


@cached
def _by_moment(_facts: Facts) -> dict[datetime, dict[str, Action | None]]:
    """Only the actions that differ are kept, since a search for a moment tries many."""
    return {}


@cached_compilation
def _variants(facts: Facts) -> list[tuple[str, Manifest | None, Manifest | None]]:
    """Pairs of compilations that differ in one thing."""
    manifest, found = facts.manifest, []
    base = _compiled(manifest, _MOMENTS[0], {}) if manifest.reads_clock else manifest
    if manifest.reads_clock:
        found.append((DATE, base, _compiled(manifest, _MOMENTS[1], {})))
    for name, value in manifest.vars.items():
        if manifest.sources and (others := _other_dates(value)):
            # A project may refuse a start that lies after its end.
            for other in others:
                changed = _compiled(manifest, _MOMENTS[0], {name: other})
                if changed and len(changed.errors) <= len(manifest.errors):
                    break
            found.append((name, base, changed))
    return found


def _other_dates(value: str) -> list[str]:
    with suppress(ValueError, OverflowError):
        if found := _DATE_VAR.fullmatch(value):
            mark, day = found[2], dates.written(value)[0]
            form = mark.join(("%Y", "%m", "%d") if found[4] else ("%Y", "%m"))
            others = (day + timedelta(days=days) for days in (-402, 402))
            return [other.strftime(form) + (found[5] or "") for other in others]
    return []


def _compiled(manifest: Manifest, moment: datetime, vars_: dict[str, str]) -> Manifest | None:
    # V8 is heavy, and most projects do without it here.
    from sqlxflow.compiler.project import recompile

    overrides = replace(manifest.overrides, vars=manifest.overrides.vars | vars_)
    with COMPILING, suppress(SqlxflowError):
        return recompile(manifest, overrides, moment.timestamp(), quiet=True)
    return None


def _texts(manifest: Manifest | None, flow: Flow) -> list[str] | None:
    action: Action | None = manifest.actions.get(flow.action.name) if manifest else None
    return texts_of(action, flow.first_build) if action else None


def _tokens(texts: list[str] | None, flow: Flow) -> dict[tuple[int, int], str] | None:
    """The tokens of other texts, each by the place of its counterpart, if they all have one."""
    others = [tokenize(text) for text in texts or ()]
    if [len(tokens) for tokens in others] != [len(tokens) for tokens in flow.tokens]:
        return None
    return {
        (text, own.start): other.text
        for text, pair in enumerate(zip(flow.tokens, others, strict=True))
        for own, other in zip(*pair, strict=True)
    }
