"""The SQL that the compiler writes itself: built-in assertions and `incremental_where`."""

from msgspec.structs import replace

from sqlxflow.compiler.checks import check_query, parenthesized
from sqlxflow.compiler.drafts import Draft
from sqlxflow.compiler.manifest import FILTERED, Action, Sql, Statements
from sqlxflow.compiler.problems import Explainer
from sqlxflow.compiler.settings import ActionSettings, Settings


def completed(draft: Draft, settings: Settings, explainer: Explainer) -> Draft:
    if (action := draft.action).check:
        line = explainer.line_near(action.file, action.line, "assertions")
        return replace(draft, action=with_check_query(replace(action, line=line), settings))
    if draft.where:
        return replace(draft, action=_with_where(action, draft.where))
    return draft


def with_check_query(action: Action, settings: ActionSettings) -> Action:
    assert action.check
    admitted = settings.assertion_filter and parenthesized(settings.assertion_filter)
    text = check_query(action.check, settings.null_row_conditions == "pass", admitted)
    query = Sql(text, (action.line,) * (text.count("\n") + 1))
    return replace(action, statements=Statements(query=query))


def _with_where(action: Action, where: Sql) -> Action:
    if not action.incremental or not (query := action.incremental.query):
        return action
    before, between = FILTERED
    lines = (query.lines[0], *query.lines, where.lines[0], *where.lines)
    filtered = Sql(before + query.text + between + where.text, lines)
    incremental = replace(action.incremental, query=filtered)
    return replace(action, incremental=incremental, incremental_where=where.text)
