"""Which of an action's pre-operations and post-operations share a transaction with its load."""

from typing import NamedTuple

from sqlxflow.facts.hidden_reads import calls_change_history, has_view_of_changes
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.repeats import WRITING, History
from sqlxflow.facts.statements import Statement, open_transaction
from sqlxflow.script.draft import Draft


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
    through_view = has_view_of_changes(facts_of(draft.manifest), draft.action.name)
    return through_view or calls_change_history(draft.query.tokens)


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
        breaks = [
            history.ends_transaction(step) or calls_change_history(step.tokens)
            for step in statement.steps
        ]
        if index >= start and (any(breaks) or not statement.closed):
            raise draft.rejection(
                "assert_before_write makes one transaction of the load and the operations that "
                "change the table's rows, and this statement cannot be part of one. Move it "
                "before the first of them, or after the last.",
                statement.line,
            )
    return span
