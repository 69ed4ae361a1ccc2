"""Gives each action the settings that `actions:` in sqlxflow.yaml has for it."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from sqlxflow.compiler.errors import Diagnostic, ProjectError
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.compiler.names import Names, NoSuchAction
from sqlxflow.compiler.problems import Explainer
from sqlxflow.compiler.queries import with_check_query
from sqlxflow.compiler.settings import ActionRule, ActionSettings, Freshness
from sqlxflow.compiler.settings_file import FILE, as_typed, size_as_typed

# Given for a table, these hold for its built-in assertions.
_INHERITED = ("null_row_conditions", "assertion_filter", "severity", "skip_unchanged")
_MERGES = "incremental tables with a uniqueKey"
_SCOPES: dict[str, tuple[str, Callable[[Action], object]]] = {
    "null_keys": (_MERGES, lambda action: action.strategy == "merge"),
    "keep_on_update": (_MERGES, lambda action: action.strategy == "merge"),
    "late_rows": (
        f"{_MERGES} and an updatePartitionFilter",
        lambda action: action.strategy == "merge" and action.update_partition_filter,
    ),
    "check_merges": ("merges and overwrites", lambda action: action.strategy not in ("", "append")),
    "assert_before_write": (
        "tables with built-in assertions",
        lambda action: action.asserted_first,
    ),
    "freshness": (
        "sources, tables and views",
        lambda action: action.kind not in ("assertion", "operations") or action.has_output,
    ),
    "renamed": ("incremental tables", lambda action: action.kind == "incremental"),
    "dropped": ("tables", lambda action: action.kind in ("table", "incremental")),
    "severity": ("assertions", lambda action: action.kind == "assertion"),
    **dict.fromkeys(
        ("null_row_conditions", "assertion_filter"),
        ("built-in assertions", lambda action: action.check),
    ),
}
_ALWAYS = ("", bool)


def with_action_settings(manifest: Manifest, explainer: Explainer) -> Manifest:
    """Raises ProjectError for a key that matches no action."""
    project = manifest.settings
    if not project.actions and not project.assert_before_write:
        return manifest
    rules = _Rules(manifest, explainer)
    for rule in project.actions:
        rules.apply(rule)
    # The action that a key means may lie in a file that did not compile.
    if not manifest.errors and any(found.severity == "error" for found in rules.diagnostics):
        raise ProjectError(*rules.diagnostics)
    base = {name: getattr(project, name) for name in ActionSettings.__struct_fields__}
    # A run's workflow has its say between an action and the project.
    base["skip_unchanged"] = None
    manifest = replace(
        manifest,
        action_settings={name: ActionSettings(**base | own) for name, own in rules.given.items()},
        diagnostics=(*manifest.diagnostics, *rules.diagnostics),
    )
    actions = {
        name: _adjusted(action, manifest, rules.built_in.get(name, []))
        for name, action in manifest.actions.items()
    }
    return replace(manifest, actions=actions)


def described(manifest: Manifest, action: Action) -> str:
    """Write the settings that bear on an action and are not the default, as sqlxflow.yaml would."""
    settings, usual, found = manifest.settings_for(action), ActionSettings(), {}
    if settings is manifest.settings:
        settings = replace(settings, skip_unchanged=None)
    for name in ActionSettings.__struct_fields__:
        value = getattr(settings, name)
        if value != getattr(usual, name) and _SCOPES.get(name, _ALWAYS)[1](action):
            if isinstance(value, Freshness):
                column = f", column: {value.column}" * bool(value.column)
                found[name] = f"{{ within: {as_typed(value.within_seconds)}{column} }}"
                continue
            found[name] = json.dumps(value, ensure_ascii=False)
            if re.fullmatch(r'"\w+"', found[name]):
                found[name] = value
    if seconds := found.pop("timeout_seconds", None):
        found["timeout"] = as_typed(int(seconds))
    if size := found.pop("max_bytes_billed", None):
        found["max_bytes_billed"] = size_as_typed(int(size))
    return ", ".join(f"{name}: {value}" for name, value in found.items())


class _Rules:
    def __init__(self, manifest: Manifest, explainer: Explainer) -> None:
        self._manifest, self._names, self._at = manifest, Names(manifest), explainer.at
        self.given: dict[str, dict[str, Any]] = defaultdict(dict)
        self.diagnostics: list[Diagnostic] = []
        self.built_in: dict[str, list[Action]] = defaultdict(list)
        for action in manifest.actions.values():
            if action.check:
                self.built_in[str(action.check.table)].append(action)

    def apply(self, rule: ActionRule) -> None:
        try:
            names = self._matching(rule.key)
        except NoSuchAction as error:
            self.diagnostics.append(self._at(FILE, rule.line, str(error)))
            return
        for setting in rule.given:
            reached = list(self._reached(names, setting))
            for action in reached:
                self.given[action.name][setting] = getattr(rule.settings, setting)
            if scope := self._missed_scope(setting, reached):
                message = f'{setting} has no effect on "{rule.key}". It is for {scope}.'
                self.diagnostics.append(self._at(FILE, rule.line, message, "warning"))

    def _matching(self, key: str) -> list[str]:
        if key.startswith("tag:"):
            return self._names.tagged(key.removeprefix("tag:").strip())
        return self._names.matching(key)

    def _reached(self, names: list[str], setting: str) -> Iterator[Action]:
        for name in names:
            yield self._manifest.actions[name]
            if setting in _INHERITED:
                yield from self.built_in.get(name, ())

    def _missed_scope(self, setting: str, actions: list[Action]) -> str:
        """Say what a setting is for, if that is none of these actions."""
        scope, applies = _SCOPES.get(setting, _ALWAYS)
        if setting == "assert_before_write":
            fits = any(each.kind != "view" and each.name in self.built_in for each in actions)
            return "" if fits else scope
        return "" if any(map(applies, actions)) else scope


def _adjusted(action: Action, manifest: Manifest, built_in: list[Action]) -> Action:
    settings = manifest.settings_for(action)
    if action.check and action.name in manifest.action_settings:
        return with_check_query(action, settings)
    if settings.assert_before_write and action.kind in ("table", "incremental"):
        blocking = (
            each.name
            for each in built_in
            if not each.disabled and manifest.settings_for(each).severity == "error"
        )
        return replace(action, asserted_first=tuple(blocking))
    return action
