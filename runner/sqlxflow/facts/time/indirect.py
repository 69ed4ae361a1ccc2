"""Rows that an action adds through dynamic SQL, a procedure or a post-operation."""

import re

from sqlxflow.facts.outline.flow import Flow, Write, flow_of
from sqlxflow.facts.outline.terms import CLOCKS
from sqlxflow.facts.project import Facts
from sqlxflow.facts.texts import texts_of
from sqlxflow.facts.time.windows import window

_ADDS = re.compile(r"\b(?:INSERT|MERGE)\s", re.IGNORECASE)
_EMPTIES = re.compile(r"\b(?:TRUNCATE|DROP|REPLACE)\s+TABLE\b", re.IGNORECASE)
# A table whose name is completed as the script runs: `CREATE TABLE d.events_%s`.
_MAKES_SHARD = re.compile(
    r"\bCREATE\s+(?:OR\s+REPLACE\s+)?TABLE\s+(?:IF\s+NOT\s+EXISTS\s+)?[`\w.-]+_(?:%[st]|['\"]+$)",
    re.IGNORECASE,
)
# A bare CURRENT_TIMESTAMP() is a stamp, as in a log of the runs, and picks no days.
_PICKS_DAYS = re.compile(
    r"current_date\b|(?:_sub|_trunc|date)\s*\(\s*current_|current_\w+(?:\(\))?\s*-", re.IGNORECASE
)


def adds_indirectly(facts: Facts, name: str) -> bool:
    """Tell whether such SQL plainly adds the rows or shards of a day to those of earlier runs."""
    if not any(change.verb in ("EXECUTE", "CALL") for change in facts.changes(name)):
        return False
    flow, actions = flow_of(facts, name), facts.manifest.actions
    terms = [term for given in flow.opaque for term in given.walk()]
    texts = [term.text for term in terms if term.op == "literal"]
    for call in (term for term in terms if term.op == "routine"):
        builders = facts.builders_of(call.text.split("."))
        texts += (text for each in builders for text in texts_of(actions[each], False))
    emptied = any(change.verb in ("TRUNCATE", "DROP") for change in facts.changes(name))
    adds = any(map(_ADDS.search, texts)) and not (emptied or any(map(_EMPTIES.search, texts)))
    stamps = {reading for given in flow.opaque for t in (given, *given.args) for reading in t.as_is}
    is_dated = any(map(_PICKS_DAYS.search, texts)) or any(
        term.op in CLOCKS and term not in stamps for term in terms
    )
    is_dated = is_dated or window(facts, name).javascript
    return is_dated and (adds or any(map(_MAKES_SHARD.search, texts)))


def hands_rows_on(facts: Facts, name: str) -> bool:
    """Tell whether a plain table's own operations add its window's rows to another table."""
    if not any(change.verb in ("INSERT", "MERGE") for change in facts.changes(name)):
        return False
    flow = flow_of(facts, name)
    return window(facts, name).kind == "clock" and any(_hands_on(flow, w) for w in flow.writes)


def copied_to(facts: Facts, name: str) -> list[str]:
    """The other tables to which its post-operations append its rows, as `table_key` has them."""
    flow = flow_of(facts, name)
    inserts = (w for w in flow.after_query if w.verb == "INSERT" and _hands_on(flow, w))
    return [".".join(w.table.split(".")[-2:]) for w in inserts]


def _hands_on(flow: Flow, write: Write) -> bool:
    # One row that counts them is a log of the runs.
    return (
        write.verb in ("INSERT", "MERGE")
        and write.table != flow.own_table
        and any(source.table == flow.own_table for source in write.rows.sources)
        and bool(write.rows.rest or any(value.row for _, value in write.rows.columns))
    )
