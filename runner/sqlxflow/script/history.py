"""A rebuild must not erase rows that no query can bring back: a snapshot's, or a protected table's.

New code cannot tell what the old code gathered, so such a table says it in a label. Of one that
another program built, the rows are asked once.
"""

import re

from sqlxflow.causes.protection import HistoryAtStake, ProtectedRows
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.facts.project import Facts, cached, facts_of
from sqlxflow.facts.repeats import History, replaces
from sqlxflow.facts.statements import steps_in
from sqlxflow.facts.texts import mentions_clock
from sqlxflow.facts.tokens import quoted
from sqlxflow.messages import digest
from sqlxflow.metadata import Table
from sqlxflow.script import columns
from sqlxflow.script.draft import Draft
from sqlxflow.script.partitions import unfiltered

# Its value is "protected", "snapshots" or "nothing".
_KEEPS = "sqlxflow_keeps"
_DATE = re.compile(r"20\d\d-?\d\d-?\d\d")


def why_kept(action: Action, manifest: Manifest, named: bool) -> str:
    """Say why a full refresh only updates an incremental table, if it does."""
    if action.protected:
        return "The table is protected, so the full refresh only updates it."
    if not named and history_of(action, manifest):
        return (
            "The table is a snapshot, whose history no query can bring back, so the full refresh "
            f"only updates it. {_way_on(action)}"
        )
    return ""


def clone_label(action: Action) -> dict[str, str]:
    """A review's clone has it. Its original keeps the rows."""
    return {"sqlxflow_clone": digest(action.name)}


def is_clone(action: Action, table: Table) -> bool:
    return clone_label(action).items() <= table.labels.items()


def spare(draft: Draft, old: Table, note: str) -> None:
    """A full refresh is no new day, so it adds no second set of rows for a date."""
    draft.notices.append(note)
    if not draft.action.protected:
        from sqlxflow.facts.time.snapshots import dating_columns

        dating = dating_columns(facts_of(draft.manifest), draft.action.name)
        draft.only_new = [name for name in dating if columns.named(old.columns, name)]


def check_type(draft: Draft, old: Table | None, named: bool, is_aside: bool) -> None:
    """Refuse to replace such a table in every run from now on, unless a full refresh names it."""
    action = draft.action
    if old is None or old.kind != "table" or not _replaces_rows(draft):
        return
    keeps = old.labels.get(_KEEPS, "protected" if action.protected else "nothing")
    if keeps != "nothing" and action.protected:
        raise draft.rejection(ProtectedRows(action.name), draft.line_of("protected"))
    # A review's table is a clone, whose original keeps the rows.
    if named or draft.manifest.deferred:
        return
    if keeps != "nothing":
        what = "was protected" if keeps == "protected" else "is a snapshot"
        kind = "an operation" if action.kind == "operations" else f"a {action.kind}"
        raise draft.rejection(
            f"{action.name} {what}, and as {kind} it would lose the rows that it has "
            f'gathered. To keep them, give it type: "incremental". {_way_on(action)}',
            draft.line_of("type"),
        )
    is_unknown = not is_aside and _KEEPS not in old.labels
    if is_unknown and columns.named(old.columns, column := _state_date(draft)):
        error = draft.guard("dates", HistoryAtStake(action.name, column), "CAST(dates AS STRING)")
        rows = f"{action.target.sql}{unfiltered(old)}"
        draft.write(
            f"SELECT ERROR({error})",
            f"FROM (SELECT COUNT(DISTINCT {quoted(column)}) AS dates FROM {rows})",
            "WHERE dates > 1",
            why="Stop if the table has gathered earlier days. This is asked only once.",
            line=draft.line_of("type"),
        )


def mark(draft: Draft, old: Table | None) -> None:
    action, keeps = draft.action, "nothing"
    if action.kind == "incremental" and action.protected:
        keeps = "protected"
    elif history_of(action, draft.manifest):
        keeps = "snapshots"
    if action.kind == "view" or not action.leaves_table:
        return
    if (
        keeps != "nothing"
        or action.protected
        or (old and _KEEPS in old.labels)
        or _state_date(draft)
    ):
        draft.label({_KEEPS: keeps})


def _replaces_rows(draft: Draft) -> bool:
    if draft.action.kind != "operations":
        return draft.action.kind in ("table", "view")
    history = History()
    for step in steps_in(draft.before):
        history.repeatable(step)
    # One that has read its table may be carrying the rows over.
    return replaces(draft.before, draft.table) and history.has_emptied(draft.table)


def _state_date(draft: Draft) -> str:
    """The column by which a snapshot would show in a table that has no label."""
    facts, name = facts_of(draft.manifest), draft.action.name
    by_javascript = draft.manifest.reads_clock and any(map(_DATE.search, draft.action.texts))
    if not (mentions_clock(facts, name) or by_javascript):
        return ""
    from sqlxflow.facts.time.snapshots import state_date

    return state_date(facts, name)


def _way_on(action: Action) -> str:
    return f"To erase it, name it: --full-refresh --actions {action.name}"


def history_of(action: Action, manifest: Manifest) -> str:
    """The column under whose dates a table gathers states, or "" if it is no such table."""
    facts, name = facts_of(manifest), action.name
    if action.kind != "incremental" and not action.has_output:
        return ""
    if action.kind == "operations" and action.target not in facts.written(name):
        return ""
    if not (manifest.reads_clock or name in _after_clock(facts) or _selects_var(facts, name)):
        return ""
    from sqlxflow.facts.time.snapshots import history_column

    return history_column(facts, name)


def _selects_var(facts: Facts, name: str) -> bool:
    """To tell which dates come from a var takes another compilation, which this spares most."""
    days = [found[0] for value in facts.manifest.vars.values() if (found := _DATE.match(value))]
    if not any(day in text for day in days for text in facts.manifest.actions[name].texts):
        return False
    from sqlxflow.facts.outline.flow import flow_of

    values = (value for write in flow_of(facts, name).writes for _, value in write.rows.columns)
    leaves = (leaf for value in values if not value.row for leaf in value.leaves)
    return any(day in leaf.text for leaf in leaves for day in days)


@cached
def _after_clock(facts: Facts) -> set[str]:
    """The actions that today's date can reach. This spares the others the reading of their SQL."""
    return facts.downstream(name for name in facts.manifest.actions if mentions_clock(facts, name))
