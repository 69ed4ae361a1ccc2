"""Digests that tell whether a table was built by today's code, and from today's parents."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.compiler.settings import ActionSettings
from sqlxflow.facts.texts import steps_of
from sqlxflow.googlesql.lexer import tokenize
from sqlxflow.messages import digest

# Where code stands in a file changes nothing that is built, and nor does leaving out a default.
_POSITIONS = ("file", "line", "lines", "schema_change_unstated")
_SQL = (
    *("text", "incremental_where", "row_conditions"),
    *("partition_by", "update_partition_filter", "incremental_predicates"),
)
# The settings of sqlxflow.yaml that decide a merge's rows.
_SETTINGS = ("null_keys", "late_rows", "keep_on_update")


class Build(NamedTuple):
    code: str
    # Of the code and of the parents' versions at the time, so it covers all that is upstream.
    version: str


def code_of(manifest: Manifest, action: Action) -> str:
    """The same for two actions that differ only in white space, comments and place."""
    return _digest(manifest, action, _words)


def has_code(manifest: Manifest, action: Action, code: str) -> bool:
    """Compare with a stored digest. Those that format 2 left in labels are of the exact text."""
    return code == code_of(manifest, action) or code == _digest(manifest, action, str)


def _digest(manifest: Manifest, action: Action, read: Callable[[str], str]) -> str:
    settings, usual = manifest.settings_for(action), ActionSettings()
    merging = {
        name: getattr(settings, name)
        for name in _SETTINGS
        if action.strategy == "merge" and getattr(settings, name) != getattr(usual, name)
    }
    return digest(_form(action, read), merging)


def rows_digest(action: Action) -> str:
    """Of all that decides an incremental table's rows: no description, label, grant or comment."""
    words = []
    for branch in action.branches:
        steps = steps_of([*branch.pre_operations, *filter(None, [branch.query])])
        later = steps_of(branch.post_operations)
        steps += (step for step in later if step.verb in ("INSERT", "UPDATE", "DELETE", "MERGE"))
        words.append([[token.text for token in (*s.control, *s.tokens)] for s in steps])
    return digest(words[0], words[-1], action.unique_key)


def build_of(code: str, action: Action, parent: Callable[[str], Build | None]) -> Build:
    builds = filter(None, map(parent, sorted(action.dependencies)))
    return Build(code, digest(code, [build.version for build in builds]))


def _words(sql: str) -> str:
    return " ".join(token.text for token in tokenize(sql))


def _form(value: Any, read: Callable[[str], str], is_sql: bool = False) -> Any:
    if is_sql and isinstance(value, str):
        return read(value)
    if isinstance(value, msgspec.Struct):
        # Without the empty fields, so that one which a later release adds changes no digest.
        return {
            key: _form(item, read, key in _SQL)
            for key in value.__struct_fields__
            if key not in _POSITIONS and not _is_unset(key, item := getattr(value, key))
        }
    if isinstance(value, dict):
        return sorted(value.items())
    return [_form(item, read, is_sql) for item in value] if isinstance(value, tuple) else value


def _is_unset(key: str, value: object) -> bool:
    # Of these two, false and 0 take the option away, and None leaves it.
    tristate = key in ("require_partition_filter", "partition_expiration_days")
    return value is None if tristate else not value
