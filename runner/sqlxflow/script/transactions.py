"""Which of an action's pre-operations and post-operations share a transaction with its load."""

from typing import NamedTuple

from sqlxflow.facts.hidden_reads import calls_change_history
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.repeats import WRITING, History
from sqlxflow.facts.statements import Statement, open_transaction
from sqlxflow.facts.tokens import tokenize
from sqlxflow.googlesql.splitter import Segment
from sqlxflow.script.draft import Draft

_BREAKING = frozenset({"CREATE", "DROP", "ALTER", "LOAD", "GRANT", "REVOKE", "EXPORT"})


class Span(NamedTuple):
    """`before[start:]`, the load and `after[:stop]` are one transaction, or none."""

    start: int
    stop: int
    # Whether the pre-operations begin it, and whether `after[stop]` commits it.
    is_users: bool = False
    users_commit: bool = False


def span_of(draft: Draft, needed: bool) -> Span:
    """Return the user's transaction, or else, if one is `needed`, the one for us to begin."""
    if (begun := open_transaction(draft.before)) is not None:
        commits = [i for i, each in enumerate(draft.after) if "COMMIT" in each.verbs]
        return Span(begun, commits[0] if commits else 0, True, bool(commits))
    return _around_changes(draft) if needed else Span(len(draft.before), 0)


def reads_change_history(draft: Draft) -> bool:
    """Tell whether the query calls APPENDS or CHANGES, itself or through the project's views."""
    facts, name = facts_of(draft.manifest), draft.action.name
    inputs = facts.inputs(name) if name in draft.manifest.actions else []
    views = (draft.manifest.actions[each] for each in inputs if facts.is_view(each))
    texts = (sql.text for view in views for sql in view.statements.in_order)
    return calls_change_history(draft.query.tokens) or any(
        calls_change_history(tokenize(text)) for text in texts
    )


def check_staging_first(draft: Draft, inside: list[Statement]) -> None:
    """Such a query runs before the transaction, so it must not need what happens in there."""
    for statement in inside:
        for step in statement.steps:
            sets = step.verb in ("SET", "DECLARE", "CALL", "EXECUTE")
            if sets or (step.verb in WRITING and step.target in draft.query.table_keys):
                raise draft.rejection(
                    "BigQuery takes no APPENDS or CHANGES in a transaction, so assert_before_write "
                    "runs this query before the operations that change the table's rows, and it "
                    "may need this one. Put what it needs into a variable before them.",
                    statement.line,
                )


def _around_changes(draft: Draft) -> Span:
    """Take in every operation that changes the table's rows, such as a DELETE before an append."""
    before, after = draft.before, draft.after
    start = next(
        (i for i, each in enumerate(before) if each.changes_rows_of(draft.table)), len(before)
    )
    # What follows a block that the pre-operations leave open may be its exception handler.
    closed = all(each.closed for each in before)
    later = [i + 1 for i, each in enumerate(after) if closed and each.changes_rows_of(draft.table)]
    span, history = Span(start, max(later, default=0)), History()
    for index, statement in enumerate((*before, *after[: span.stop])):
        breaks = [_ends_transaction(step, history) for step in statement.steps]
        if index >= start and (any(breaks) or not statement.closed):
            raise draft.rejection(
                "assert_before_write makes one transaction of the load and the operations that "
                "change the table's rows, and this statement cannot be part of one. Move it "
                "before the first of them, or after the last.",
                statement.line,
            )
    return span


def _ends_transaction(step: Segment, history: History) -> bool:
    temporary = history.changes_nothing(step)
    if calls_change_history(step.tokens):
        return True
    return step.verb in ("BEGIN", "COMMIT", "RETURN") or (step.verb in _BREAKING and not temporary)
