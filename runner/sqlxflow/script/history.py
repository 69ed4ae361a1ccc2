"""A rebuild must not erase rows that no query can bring back: a snapshot's, or a protected table's.

New code cannot tell what the old code gathered, so such a table says it in a label.
"""

from msgspec.structs import replace

from sqlxflow.causes.protection import ProtectedRows
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.facts.project import Facts, cached, facts_of
from sqlxflow.facts.texts import mentions_clock
from sqlxflow.metadata import Table
from sqlxflow.script.draft import Draft

# Its value is "protected", "snapshots" or "nothing".
_KEEPS = "sqlxflow_keeps"


def why_kept(action: Action, manifest: Manifest, named: bool) -> str:
    """Say why a full refresh only updates an incremental table, if it does."""
    if action.protected:
        return "The table is protected, so the full refresh only updates it."
    if not named and _gathers_snapshots(action, manifest):
        return (
            "The table is a snapshot, whose history no query can bring back, so the full refresh "
            f"only updates it. {_way_on(action)}"
        )
    return ""


def check_type(draft: Draft, old: Table | None, named: bool) -> None:
    """Refuse to turn such a table into a plain table or a view, unless a full refresh names it."""
    action = draft.action
    if action.kind not in ("table", "view") or old is None or old.kind != "table":
        return
    keeps = old.labels.get(_KEEPS, "protected" if action.protected else "nothing")
    if keeps != "nothing" and action.protected:
        raise draft.rejection(ProtectedRows(action.name), draft.line_of("protected"))
    # A review's table is a clone, whose original keeps the rows.
    if keeps != "nothing" and not named and not draft.manifest.deferred:
        what = "was protected" if keeps == "protected" else "is a snapshot"
        raise draft.rejection(
            f"{action.name} {what}, and as a {action.kind} it would lose the rows that it has "
            f'gathered. To keep them, give it type: "incremental". {_way_on(action)}',
            draft.line_of("type"),
        )


def mark(draft: Draft, old: Table | None) -> None:
    action, keeps = draft.action, "nothing"
    if action.kind == "incremental" and action.protected:
        keeps = "protected"
    elif _gathers_snapshots(action, draft.manifest):
        keeps = "snapshots"
    must_say = action.protected or (old and _KEEPS in old.labels)
    if keeps != "nothing" or (must_say and action.kind in ("table", "incremental")):
        draft.action = replace(action, labels=action.labels | {_KEEPS: keeps})


def _way_on(action: Action) -> str:
    return f"To erase it, name it: --full-refresh --actions {action.name}"


def _gathers_snapshots(action: Action, manifest: Manifest) -> bool:
    facts, name = facts_of(manifest), action.name
    if action.kind != "incremental" and not action.has_output:
        return False
    if action.kind == "operations" and action.target not in facts.written(name):
        return False
    if not manifest.reads_clock and name not in _after_clock(facts):
        return False
    from sqlxflow.facts.time.snapshots import keeps_history

    return keeps_history(facts, name)


@cached
def _after_clock(facts: Facts) -> set[str]:
    """The actions that today's date can reach. This spares the others the reading of their SQL."""
    return facts.downstream(name for name in facts.manifest.actions if mentions_clock(facts, name))
