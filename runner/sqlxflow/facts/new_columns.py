"""Which of a query's columns are of its own making, and which only came through a table's `*`."""

import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.project import Facts

if TYPE_CHECKING:
    from sqlxflow.facts.outline.flow import Flow

# A column, or a field of one, in lower case.
Path = tuple[str, ...]
# These make columns that no SELECT lists.
_RESHAPING = frozenset({"PIVOT", "UNPIVOT", "RENAME", "MATCH_RECOGNIZE", "CALL", "OFFSET"})
_WORD, _SYLLABLE = re.compile(r"\w+"), re.compile(r"[^\W_]+")


def own_columns(
    facts: Facts, name: str, paths: Collection[Path], paths_of: Callable[[Target], set[Path]]
) -> set[Path]:
    """Pick those that the query spells out, and either lists or finds in none of its tables.

    So `PIVOT(... FOR kind IN ('fee'))` makes `fee`, while `WHERE fee > 0` filters by a table's.
    """
    tokens = [token for flow in _flows(facts, name) for text in flow.tokens for token in text]
    # `PIVOT(SUM(n) AS total FOR x IN (-1.5))` makes `total_minus_1_point_5`.
    pattern = _SYLLABLE if any(token.key == "PIVOT" for token in tokens) else _WORD
    words = {word for token in tokens for word in pattern.findall(token.text.lower())}
    words |= {"minus", "point"} if pattern is _SYLLABLE else set()
    spelt = {path for path in paths if words.issuperset(pattern.findall(path[-1]))}
    if not (unlisted := {path for path in spelt if path[0] not in _listed(facts, name)}):
        return spelt
    # `items.*` brings the fields of any table's struct.
    starred, _ = _starred(facts, name)
    reads = facts.of(facts.manifest.actions[name]).reads
    brought = {path[-1] for t in reads for path in paths_of(t) if len(path) > 1 or t in starred}
    return spelt - {path for path in unlisted if path[0] in brought}


def lists_others(facts: Facts, name: str, stored: Collection[Path]) -> bool:
    return any((column,) not in stored for column in _listed(facts, name))


def may_make_unlisted(facts: Facts, name: str) -> bool:
    """Tell from the text alone whether the query may make a column that it does not list."""
    flows = _flows(facts, name)
    return (
        any(token.key in _RESHAPING for flow in flows for text in flow.tokens for token in text)
        or _starred(facts, name)[1]
        or not all(flow.understood for flow in flows)
    )


def _flows(facts: Facts, name: str) -> list["Flow"]:
    # Most loads have no new column, and the functions are spared loading the outline.
    from sqlxflow.facts.outline.flow import flows_of

    return flows_of(facts, name)


def _listed(facts: Facts, name: str) -> set[str]:
    return {column for flow in _flows(facts, name) for column, _ in flow.output.columns if column}


def _starred(facts: Facts, name: str) -> tuple[list[Target], bool]:
    """The tables under a `*`, and whether a table function is, which may hand on any of them."""
    reads = {str(each).lower(): each for each in facts.of(facts.manifest.actions[name]).reads}
    starred = {source.table for flow in _flows(facts, name) for source, _ in flow.output.rest}
    has_function = not starred <= reads.keys()
    return [each for key, each in reads.items() if has_function or key in starred], has_function
