"""Finds a `when` that can never fire, because the runner's own writes trigger nothing."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from sqlxflow.compiler.manifest import Action
from sqlxflow.compiler.problems import Problem
from sqlxflow.compiler.settings import Settings
from sqlxflow.compiler.settings_file import FILE


def own_triggers(settings: Settings, actions: Mapping[str, Action]) -> Iterator[Problem]:
    for name, workflow in settings.workflows.items():
        for source in workflow.when + workflow.when_all:
            pattern = source if source.count(".") > 1 else f"*.{source}"
            matching = [action for key, action in actions.items() if fnmatchcase(key, pattern)]
            if matching and all(map(_is_built, matching)):
                message = (
                    f"The workflow {name} waits for {source}, which this project builds. The "
                    "runner's own writes trigger nothing, so that never starts it. To follow the "
                    "workflow that builds the table, use after: [WORKFLOW]."
                )
                yield Problem(message, FILE, 1, "warning", near=source)


def _is_built(action: Action) -> bool:
    return action.kind != "declaration" and not action.disabled
