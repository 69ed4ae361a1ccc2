"""Keeps a run under a suffix or a prefix from changing the project's tables of other names.

`DELETE FROM d.events` is not renamed with the rest, so it would reach production's table. So would
the same statement in a procedure that is called, or in SQL that the script puts together. What only
data tells is left to computed_sql.py. A deferred run has the stricter rule of review/guard.py.
"""

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

from sqlxflow.compiler.manifest import Action, Manifest, Target
from sqlxflow.facts.changes import Change
from sqlxflow.facts.namings import Namings, namings_of, production_beside
from sqlxflow.facts.project import Facts, facts_of
from sqlxflow.facts.statements import split
from sqlxflow.googlesql.lexer import find
from sqlxflow.ports import Lookup, Warehouse
from sqlxflow.script.draft import Draft
from sqlxflow.script.stored_code import with_procedures


class Objection(NamedTuple):
    action: Action
    line: int
    # What the action would do, as the end of a sentence.
    text: str


def objections(
    facts: Facts, names: Collection[str], warehouse: Callable[[], Warehouse] | None
) -> Iterator[Objection]:
    """The warehouse is opened only for a routine that is not this run's own."""
    if not (namings := namings_of(facts)):
        return
    manifest = (with_procedures(facts, names, warehouse) if warehouse else facts).manifest
    if manifest is not facts.manifest:
        namings = Namings(facts, manifest)
    for action in (manifest.actions[name] for name in names):
        if namings.takes_over(action):
            yield Objection(
                action, action.line, "is a name of production's. Choose another suffix."
            )
        changes = list(namings.changes(manifest, action))
        # `IF(x, 'd.a', 'd.b')` is read as these two names, and as any other.
        told = {(each.verb, each.line) for each in changes if not namings.is_open(each)}
        for change in changes:
            found, name = partial(Objection, action, change.line), ".".join(change.path)
            if namings.reaches_production(change) or namings.changes_source(change):
                verb = "might" if "*" in name else "would"
                yield found(f"{verb} change {name}, which is not this run's own.")
            elif routine := namings.replaced_routine(change):
                texts = _statements_at(action, change)
                if any(map(namings.names_own_tables, texts)):
                    yield found(f"would point production's routine {name} at this run's tables.")
                elif warehouse and _differs(texts, routine, warehouse()):
                    yield found(f"would give production's routine {name} another body.")
            # No guard can go into a procedure.
            elif (
                change.in_procedure
                and (change.verb, change.line) not in told
                and not namings.is_production
            ):
                yield found("calls a procedure whose SQL does not tell which table it changes.")


def check(draft: Draft, warehouse: Warehouse) -> None:
    """Commands ask before a run. A message brings vars of its own, and a procedure may change."""
    for found in objections(facts_of(draft.manifest), [draft.action.name], lambda: warehouse):
        why = f"Under its suffix or prefix, this {found.text} {way_on(draft.manifest)}"
        raise draft.rejection(why, found.line)


def way_on(manifest: Manifest) -> str:
    text = (
        "Name each table and procedure with ${ref(...)}, ${resolve(...)} or ${self()}, "
        "or leave the action out, as --exclude does for one run."
    )
    given = manifest.overrides
    if given.environment and not given.renames and production_beside(manifest):
        text += (
            f' If the environment "{given.environment}" is production, give it production: true.'
        )
    return text


def _statements_at(action: Action, change: Change) -> list[str]:
    """Those that may make a change. A procedure or dynamic SQL may get its text from any."""
    found = [each for branch in action.branches for each in split(branch.in_order, action.file)]
    name = change.path[-1].lower()
    making = [
        each
        for each in found
        if change.line in each.sql.lines and each.tokens[0].key == "CREATE"
        if any(name in token.text.lower() for token in each.tokens[: find(each.tokens, 0, "(")])
    ]
    return [
        each.between(each.tokens[0].start, each.tokens[-1].end).text for each in making or found
    ]


def _differs(texts: list[str], routine: Target, warehouse: Warehouse) -> bool:
    """To make a routine again as it is, as most runs do, changes nothing for production."""

    def squashed(sql: str) -> str:
        # BigQuery keeps a body in JavaScript with its escapes worked out.
        return re.sub(r"\s|\\[nrt]?", "", sql)

    [stored] = warehouse.versions([Lookup(routine, "routine")])
    if stored is None or not stored.body:
        return False
    whole = (
        rf"""(?:^|[;("']|(?i:AS)|\)){re.escape(squashed(stored.body))}[)"']*(?:$|;|(?i:OPTIONS))"""
    )
    return not any(re.search(whole, squashed(text)) for text in texts)
