"""An action's texts, and the quick tests that spare most actions the reading of their SQL."""

import re
from collections.abc import Iterable

from sqlxflow.compiler.manifest import Action, Sql, Statements
from sqlxflow.facts.project import Facts, cached
from sqlxflow.facts.tokens import tokenize
from sqlxflow.googlesql.splitter import Segment, split_script

READS_CLOCK = re.compile(r"current_(?:date|time)", re.IGNORECASE)


def texts_of(action: Action, first_build: bool) -> list[str]:
    """A branch's SQL in order, and then the conditions in the config."""
    checked = action.check.row_conditions if action.check else ()
    filters = (action.update_partition_filter, action.incremental_where)
    own = (sql.text for sql in branch_of(action, first_build).in_order)
    return [*own, *filters, *action.incremental_predicates, *checked]


def branch_of(action: Action, first_build: bool) -> Statements:
    return action.statements if first_build else action.incremental or action.statements


def steps_of(scripts: Iterable[Sql]) -> list[Segment]:
    spans = (span for sql in scripts for span in split_script(tokenize(sql.text)))
    return [step for span in spans for step in span.steps]


def has_no_rows(statements: Statements) -> bool:
    """A first build may only give the table its columns, by `WHERE FALSE` or `LIMIT 0`."""
    words = " ".join(t.key for t in tokenize(statements.query.text)) if statements.query else ""
    return bool(re.search(r"\bLIMIT 0\b|\b(WHERE|AND) (FALSE|1 = 0|0 = 1|1 = 2)\b", words))


def table_of(facts: Facts, action: Action) -> str:
    target = action.target
    # A unit test loads a temporary table, which is in no dataset.
    if not target.schema:
        return target.name.lower()
    return f"{target.database or facts.manifest.project}.{target.schema}.{target.name}".lower()


@cached
def mentions_clock(facts: Facts, name: str) -> bool:
    action = facts.manifest.actions[name]
    return any(map(READS_CLOCK.search, (*texts_of(action, True), *texts_of(action, False))))
