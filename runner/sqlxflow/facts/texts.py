"""An action's texts, and the quick tests that spare most actions the reading of their SQL."""

import re

from sqlxflow.compiler.manifest import Action, Statements
from sqlxflow.facts.project import Facts

READS_CLOCK = re.compile(r"current_(?:date|time)", re.IGNORECASE)


def texts_of(action: Action, first_build: bool) -> list[str]:
    """A branch's SQL in order, and then the conditions in the config."""
    checked = action.check.row_conditions if action.check else ()
    filters = (action.update_partition_filter, action.incremental_where)
    own = (sql.text for sql in branch_of(action, first_build).in_order)
    return [*own, *filters, *action.incremental_predicates, *checked]


def branch_of(action: Action, first_build: bool) -> Statements:
    return action.statements if first_build else action.incremental or action.statements


def table_of(facts: Facts, action: Action) -> str:
    target = action.target
    return f"{target.database or facts.manifest.project}.{target.schema}.{target.name}".lower()


def mentions_clock(facts: Facts, name: str) -> bool:
    return facts.kept(_mentions_clock, name)


def _mentions_clock(facts: Facts, name: str) -> bool:
    action = facts.manifest.actions[name]
    return any(map(READS_CLOCK.search, (*texts_of(action, True), *texts_of(action, False))))
