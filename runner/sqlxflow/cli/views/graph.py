"""The compiled project: as Dataform's JSON, for Graphviz, as a list or in counts."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sqlxflow.cli.views.terminal import Reporter, Screen, print_json
from sqlxflow.compiler.manifest import Action, Manifest, Target
from sqlxflow.control.building import shown_actions
from sqlxflow.control.options import Shown
from sqlxflow.control.wording import counted

_NOUNS = {"incremental": "incremental table", "operations": "operation"}


def show_graph(manifest: Manifest, shown: Shown, form: str, quiet: bool) -> None:
    Reporter().diagnose(manifest.errors if quiet else manifest.diagnostics)
    actions = [manifest.actions[name] for name in shown_actions(manifest, shown)]
    if form == "json":
        print_json(_graph(manifest, actions))
    elif form == "dot":
        Screen().say("\n".join(_dot(actions)))
    else:
        for action in actions if form == "list" else ():
            kind = _NOUNS.get(action.kind, action.kind) + ", disabled" * action.disabled
            Screen().say(f"  {action.name} ({kind}, {action.file})")
        kinds = Counter(_NOUNS.get(a.kind, a.kind) for a in actions if not a.errors)
        kinds["unit test"] = len(manifest.tests)
        parts = ", ".join(counted(count, kind) for kind, count in kinds.most_common() if count)
        errors = f", with {counted(len(manifest.errors), 'error')}" if manifest.errors else ""
        Screen().say(f"Compiled {parts or 'no actions'}{errors}.")


def _graph(manifest: Manifest, actions: list[Action]) -> dict[str, Any]:
    from sqlxflow.compiler.graph_json import dataform_graph

    graph = dataform_graph(manifest)
    if len(actions) < len(manifest.actions):
        kept = {action.target for action in actions if action.kind != "declaration"}

        def is_kept(target: dict[str, str]) -> bool:
            return Target(*(target.get(key, "") for key in Target.__struct_fields__)) in kept

        for key in ("tables", "operations", "assertions"):
            graph[key] = [each for each in graph[key] if is_kept(each["target"])]
        graph["targets"] = list(filter(is_kept, graph["targets"]))
    return graph


def _dot(actions: list[Action]) -> Iterator[str]:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    yield "digraph {"
    for action in (action for action in actions if action.kind != "declaration"):
        yield f"  {quoted(action.name)} [label={quoted(f'{action.name} [{action.kind}]')}];"
        yield from (f"  {quoted(name)} -> {quoted(action.name)};" for name in action.dependencies)
    yield "}"
