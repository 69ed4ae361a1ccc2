"""The columns that an action's config names, in lower case."""

from sqlxflow.compiler.manifest import Action
from sqlxflow.facts.tokens import tokenize


def partition_column(action: Action) -> str:
    tokens = tokenize(action.partition_by)
    at = 2 if len(tokens) > 2 and tokens[1].key == "(" else 0
    return tokens[at].parts[-1] if tokens else ""


def is_partitioned_by_instant(action: Action, column: str) -> bool:
    """`DATE(seen)` and `TIMESTAMP_TRUNC(seen, DAY)` tell that the column is no DATE."""
    function = action.partition_by.upper().partition("(")[0].strip()
    finer = function in ("DATE", "TIMESTAMP_TRUNC", "DATETIME_TRUNC") and "(" in action.partition_by
    return finer and partition_column(action) == column


def keys_of(action: Action) -> set[str]:
    return {key.strip("`").lower() for key in action.unique_key}


def replaced_by(action: Action) -> list[str]:
    """The columns by which a load finds the stored rows that it replaces."""
    if action.strategy == "overwrite":
        return list(filter(None, [partition_column(action)]))
    return sorted(keys_of(action)) if action.strategy == "merge" else []


def identifies_rows(action: Action, column: str) -> bool:
    return column in keys_of(action) or column == partition_column(action)
