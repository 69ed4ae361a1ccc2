"""SQL whose answer rests on more than the tables and routines that it names."""

import re
from collections.abc import Sequence

from sqlxflow.facts.project import Facts
from sqlxflow.googlesql.lexer import Token, key_at, tokenize

_PHRASES = {
    "FOR SYSTEM_TIME": "reads a table's past",
    "FOR SYSTEM": "reads a table's past",
    "GRAPH_TABLE": "reads a property graph",
    "EXECUTE IMMEDIATE": "runs dynamic SQL",
    "REMOTE WITH": "calls a remote function",
}
_FUNCTIONS = {
    "APPENDS": "reads a table's past",
    "CHANGES": "reads a table's past",
    "EXTERNAL_QUERY": "queries another database",
    "EXTERNAL_OBJECT_TRANSFORM": "reads files",
    "VECTOR_SEARCH": "searches an index that BigQuery refreshes",
}
_FAMILIES = {
    "AI": "calls a model",
    "ML": "calls a model",
    "OBJ": "reads files",
    "KEYS": "uses encryption keys",
}
_CATALOG = re.compile(r"INFORMATION_SCHEMA|__(TABLES|TABLES_SUMMARY|PARTITIONS_SUMMARY)__")
# Most SQL has none of these, and is spared the lexer.
_SIGNS = re.compile(
    rf"\b({'|'.join([*_FUNCTIONS, *_FAMILIES])}|LANGUAGE|EXECUTE|REMOTE)\b"
    rf"|SYSTEM|GRAPH|{_CATALOG.pattern}"
)


def hidden_read(sql: str) -> str:
    """Return a clause such as "reads INFORMATION_SCHEMA", or nothing if there is no such read."""
    if not _SIGNS.search(sql.upper()):
        return ""
    tokens = tokenize(sql)
    return next(filter(None, (_at(tokens, index) for index in range(len(tokens)))), "")


def has_view_of_changes(facts: Facts, name: str) -> bool:
    """Tell whether a view that the action reads calls APPENDS or CHANGES."""
    views = (facts.manifest.actions[each] for each in facts.inputs(name) if facts.is_view(each))
    return any(calls_change_history(tokenize(text)) for view in views for text in view.texts)


def calls_change_history(tokens: Sequence[Token]) -> bool:
    return any(
        token.key in ("APPENDS", "CHANGES") and key_at(tokens, index + 2) == "TABLE"
        for index, token in enumerate(tokens)
    )


def _at(tokens: list[Token], index: int) -> str:
    token, after = tokens[index], key_at(tokens, index + 1)
    if token.kind not in ("word", "quoted"):
        return ""
    name, before = token.text.strip("`").upper(), key_at(tokens, index - 1)
    if catalog := _CATALOG.search(name):
        return f"reads {catalog[0]}"
    if after == "(":
        family = name.rpartition(".")[0] or (before == "." and tokens[index - 2].text.upper())
        return _FAMILIES.get(family or "") or _FUNCTIONS.get(name, "")
    if token.key == "GRAPH" and before in ("", ";"):
        return _PHRASES["GRAPH_TABLE"]
    if token.key == "LANGUAGE" and after in ("JS", "PYTHON"):
        # Only its author can tell that it uses no clock and no chance, and a library may change.
        declared = before == "DETERMINISTIC" and key_at(tokens, index - 2) != "NOT"
        is_pure = declared and after == "JS" and key_at(tokens, index + 2) != "OPTIONS"
        return "" if is_pure else "has a function that is not written in SQL"
    return _PHRASES.get(f"{token.key} {after}") or _PHRASES.get(token.key, "")
