"""Keeps a run under a suffix or a prefix from changing the project's tables of other names.

`DELETE FROM d.events` is not renamed with the rest, so it would reach production's table. So would
the same statement in a procedure that is called, or in SQL that the script puts together. What only
data tells is left to script/computed_sql.py. A deferred run has the stricter rule of guard.py.
"""

from collections.abc import Callable, Collection, Iterator

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.facts.namings import namings_of
from sqlxflow.facts.project import Facts, facts_of
from sqlxflow.ports import Warehouse
from sqlxflow.review.guard import listed
from sqlxflow.script.stored_code import with_procedures


def refuse_plain_writes(
    manifest: Manifest,
    names: Collection[str],
    outcome: str,
    warehouse: Callable[[], Warehouse] | None = None,
) -> None:
    """The warehouse is opened only if an action calls a procedure from outside the project."""
    facts = facts_of(manifest)
    if not namings_of(facts):
        return
    if warehouse:
        facts = with_procedures(facts, names, warehouse)
    if found := list(dict.fromkeys(_objections(facts, names))):
        raise SqlxflowError(
            f"A run under a suffix or a prefix must not change production's tables, so {outcome}.\n"
            f"{listed(found)}Name each table and procedure with ${{ref(...)}}, ${{resolve(...)}} "
            "or ${self()}, or leave the action out with --exclude."
        )


def _objections(facts: Facts, names: Collection[str]) -> Iterator[str]:
    manifest, namings = facts.manifest, namings_of(facts)
    assert namings
    for action in (manifest.actions[name] for name in names):
        changes = list(namings.changes(manifest, action))
        # `IF(x, 'd.a', 'd.b')` is read as these two names, and as any other.
        told = {(each.verb, each.line) for each in changes if not namings.is_open(each)}
        for change in changes:
            where, name = f"{action.name} ({action.file}:{change.line})", ".".join(change.path)
            if namings.reaches_production(change):
                verb = "might" if "*" in name else "would"
                yield f"{where} {verb} change {name}, which is not this run's own."
            elif namings.redirects_production(action, change):
                yield f"{where} would point production's routine {name} at this run's tables."
            # No guard can go into a procedure. With no flag, this may be production's own run.
            elif (
                change.in_procedure
                and (change.verb, change.line) not in told
                and manifest.overrides.renames
            ):
                yield f"{where} calls a procedure whose SQL does not tell which table it changes."
