"""Assertions: as actions of their own, and inside the script of a table that they guard."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from sqlxflow.causes import Cause
from sqlxflow.causes.loads import AssertionFailed, GateFails, RejectedBeforeWrite
from sqlxflow.compiler.checks import check_query, literal, parenthesized
from sqlxflow.compiler.manifest import Action, Check, Manifest, Statements, Target
from sqlxflow.compiler.settings import ActionSettings
from sqlxflow.facts.tokens import names_in, tokenize
from sqlxflow.metadata import Table
from sqlxflow.script import partitions, protection
from sqlxflow.script.draft import STAGED, Draft
from sqlxflow.script.layout import at_line, indent
from sqlxflow.script.options import options_clause, patch_for_new, stated_options
from sqlxflow.script.recursion import selecting

# The bad rows wait in a variable while the load is rolled back, and a variable holds 1 MB.
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 50, 4000
_KEPT_DAYS = 7


def assertion(action: Action, manifest: Manifest, demanded_column: str = "") -> Draft:
    """A view of the failing rows, and a statement that fails if it has any.

    `demanded_column` is the one that the table of a built-in assertion must be filtered on.
    """
    settings, draft = manifest.settings_for(action), own_draft(action, manifest, demanded_column)
    draft.effect = "check"
    draft.patch_after = patch_for_new(action)
    if demanded_column and not _filters_on(settings, demanded_column):
        draft.notices.append(
            "The checked table requires a partition filter; this scans them all. "
            f"An assertion_filter on {demanded_column} in sqlxflow.yaml would narrow it."
        )
    cause = AssertionFailed(meaning=_meaning(action.check, settings.null_row_conditions == "pass"))
    verdict = _verdict(draft, "failing rows", cause)
    head = f"CREATE OR REPLACE VIEW {action.target.sql}"
    clause = options_clause(stated_options(action))
    with draft.between_operations():
        definition = [head, clause, "AS"] if clause else [f"{head} AS"]
        why = "Keep the failing rows in a view."
        draft.write(*definition, draft.query.sql, why=why, line=draft.query.line)
        draft.write(
            verdict,
            f"FROM {action.target.sql}",
            why="Fail if the view has any row.",
            line=draft.query.line,
        )
    return draft


def ask_gate(draft: Draft, asked: Draft, number: int) -> None:
    """Stop a script at its start if an assertion, whose tables may have changed, now has rows."""
    gate, query = asked.action, asked.query
    head = _verdict(draft, f"rows fail gate {number}", GateFails(assertion=gate.name))
    # Its own lines are another file's.
    asking = selecting(head, query, [")"], mark=" ".join(gate.name.split())).text
    draft.write_first(asking, why="The tables of this gate may have changed since it passed.")


def _verdict(draft: Draft, text: str, cause: Cause) -> str:
    error = draft.guard(text, cause, "CAST(COUNT(*) AS STRING)")
    return f"SELECT IF(COUNT(*) = 0, 'passed', ERROR({error})) AS verdict"


def own_draft(action: Action, manifest: Manifest, demanded_column: str) -> Draft:
    statements = action.statements
    if action.check:
        query = _failing_rows(action.check, manifest.settings_for(action), demanded_column)
        line = statements.query.lines[0] if statements.query else action.line
        statements = Statements(query=at_line(query, line))
    return Draft(action, manifest, statements)


def assert_first(
    draft: Draft, old: Table | None, in_transaction: Literal["", "ours", "users"] = ""
) -> None:
    """`assert_before_write`: stop the script if a built-in assertion fails.

    In a transaction they judge the table, as yet unseen by others; outside one, the staged rows.
    """
    if not draft.assertions:
        return
    action, line = draft.action, draft.line_of("assertions")
    if not in_transaction and any(each.changes_rows_of(draft.table) for each in draft.after):
        draft.notices.append("assert_before_write judges the rows before post_operations run.")
    table = action.target if in_transaction else Target("", "", STAGED)
    demanded = partitions.demanded_column(old) if old and in_transaction else ""
    # A copy of the rows would have none of the table's protection.
    tagged = any(doc.policy_tags for doc in action.columns)
    hidden = draft.hides_values or tagged or protection.is_protected(draft, old)
    rejected = replace(action.target, name=f"sqlxflow_rejected_{action.target.name}")
    # Nothing that is written in the user's transaction would stay.
    copied, undoes = not hidden and in_transaction != "users", in_transaction == "ours"
    counts = "STRING_AGG(DISTINCT FORMAT('%s fails for %d row(s)', assertion, failures), '; ')"
    if not copied and not hidden:
        counts += " || '. One of the rows: ' || MIN(failing_row)"
    cause = RejectedBeforeWrite(kept_in=rejected.sql if copied else "", protected=hidden)
    # Only a failure reads the columns that no condition names.
    exists = "\n  OR ".join(f"EXISTS({query})" for query in _any_failing(draft, table, demanded))
    why = "assert_before_write: this block runs only if a built-in assertion fails."
    with draft.block(f"IF {exists}\nTHEN BEGIN", "END; END IF", why, line):
        draft.write(
            "DECLARE sqlxflow_rejected DEFAULT ARRAY(",
            indent(_sample(dict(_conditions(draft, table, demanded)), hidden)),
            ")",
            why="Take a sample of the failing rows" + ", and undo the load" * undoes + ".",
            line=line,
        )
        if undoes:
            draft.write("ROLLBACK TRANSACTION")
        if copied:
            expiry = f"TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL {_KEPT_DAYS} DAY)"
            draft.write(
                f"CREATE OR REPLACE TABLE {rejected.sql}",
                f"OPTIONS (expiration_timestamp = {expiry})",
                "AS SELECT * FROM UNNEST(sqlxflow_rejected)",
                why="Keep the sample for whoever looks into the failure, and fail.",
                line=line,
            )
        error = draft.guard("rejected", cause, counts)
        draft.write(f"SELECT ERROR({error})", "FROM UNNEST(sqlxflow_rejected)", line=line)


def _any_failing(draft: Draft, table: Target, demanded: str) -> Iterator[str]:
    """One query for each assertion, which tests all its row conditions in one scan."""
    for check, settings in draft.assertions:
        each = check.row_conditions
        together = (" AND ".join(map(parenthesized, each)),) if len(each) > 1 else each
        yield _inline(Check(table, check.unique_key, together), settings, demanded, "1")


def _inline(check: Check, settings: ActionSettings, demanded: str, columns: str = "*") -> str:
    """Its line ends stay if one may end a comment or lie in a string."""
    query = _failing_rows(check, settings, demanded)
    if check.row_conditions:
        query = f"SELECT {columns}\n" + query.partition("\n")[2]
    return query if re.search("--|#|'''|\"\"\"", query) else re.sub(r"\n *", " ", query)


def _conditions(draft: Draft, table: Target, demanded: str) -> Iterator[tuple[str, str]]:
    """Yield each key and row condition in words, with the query for the rows that break it."""
    for check, settings in draft.assertions:
        if check.unique_key:
            query = _inline(replace(check, table=table), settings, demanded)
            yield f"uniqueKey ({', '.join(check.unique_key)})", query
        for condition in check.row_conditions:
            yield condition, _inline(Check(table, row_conditions=(condition,)), settings, demanded)


def _sample(queries: dict[str, str], hidden: bool) -> str:
    row = "''" if hidden else f"SUBSTR(TO_JSON_STRING(sqlxflow_row), 1, {_SAMPLE_CHARACTERS})"
    limit = max(1, _SAMPLE_ROWS // len(queries))
    return "\nUNION ALL ".join(
        f"(SELECT AS STRUCT {literal(words)} AS assertion, COUNT(*) OVER () AS failures,\n"
        f"  {row} AS failing_row\n"
        f"FROM {parenthesized(query)} AS sqlxflow_row LIMIT {limit})"
        for words, query in queries.items()
    )


def _failing_rows(check: Check, settings: ActionSettings, demanded: str) -> str:
    filters = [parenthesized(settings.assertion_filter)] if settings.assertion_filter else []
    if demanded and not _filters_on(settings, demanded):
        filters.append(partitions.every_partition(demanded))
    return check_query(check, settings.null_row_conditions == "pass", " AND ".join(filters))


def _filters_on(settings: ActionSettings, column: str) -> bool:
    names = names_in(tokenize(settings.assertion_filter))
    ingestion = set(partitions.INGESTION_COLUMNS)
    return bool(names & (ingestion if column.lower() in ingestion else {column.lower()}))


def _meaning(check: Check | None, null_passes: bool) -> str:
    if check is None:
        return "came back from the query."
    if check.unique_key:
        return f"in the view, one for each repeated value of ({', '.join(check.unique_key)})."
    can_be_null = any(not text.upper().endswith("IS NOT NULL") for text in check.row_conditions)
    if null_passes or not can_be_null:
        return "break a row condition."
    return (
        "break a row condition. One that is NULL counts as broken, unless sqlxflow.yaml says "
        "null_row_conditions: pass."
    )
