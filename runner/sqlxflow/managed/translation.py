"""A release configuration becomes an environment, and a workflow configuration a workflow."""

import shlex
from typing import Any, NamedTuple

import yaml

from sqlxflow.compiler.errors import ProjectError
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.compiler.settings_file import FILE, settings_of
from sqlxflow.compiler.sources import Snapshot
from sqlxflow.managed.listings import (
    Compilation,
    Listings,
    ReleaseConfig,
    TargetName,
    WorkflowConfig,
    short_name,
)

Entry = dict[str, Any]


class Imported(NamedTuple):
    settings: Entry
    # What does not carry over, each on one line.
    notes: list[str]

    @property
    def text(self) -> str:
        comments = "".join(f"# - {note}\n" for note in self.notes)
        return (comments and f"# Not carried over:\n{comments}\n") + _as_yaml(self.settings)


def translate(listings: Listings) -> Imported:
    translator = _Translator(listings)
    settings = translator.settings()
    # A line break in a name would end its comment, and the rest would be read as settings.
    notes = [
        "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in note)
        for note in translator.notes
    ]
    return Imported(settings, notes)


class _Translator:
    def __init__(self, listings: Listings) -> None:
        self.listings, self.notes = listings, list(listings.notes)
        self.environments = {
            name: self._environment(name, release) for name, release in listings.releases.items()
        }
        used = {short_name(each.release_config) for each in listings.workflows.values()}
        self.has_several_releases = len(used | set(listings.releases)) > 1

    def settings(self) -> Entry:
        workflows = {
            name: self._workflow(name, workflow)
            for name, workflow in self.listings.workflows.items()
        }
        if shared := [name for name, entry in workflows.items() if "service_account" not in entry]:
            self.notes.append(
                f"No service account is given for {', '.join(shared)}. Such a workflow runs as the "
                "runner's own account, which needs the access that Dataform's had."
            )
        return _set_only({"workflows": workflows, "environments": self.environments})

    def _environment(self, name: str, release: ReleaseConfig) -> Entry:
        config, say = release.code_compilation_config, f'Release "{name}":'
        publish = shlex.join(["sqlxflow", "publish", "--on", "cloud", "--env", name])
        source = f'"{release.git_commitish}"' if release.git_commitish else "its commit"
        if release.cron_schedule and not release.disabled:
            self.notes.append(
                f'{say} it was compiled from {source} at "{release.cron_schedule}". Nothing '
                f"follows Git here: run `{publish}` on each push."
            )
        else:
            self.notes.append(f"{say} check out {source} before you run `{publish}`.")
        if prefix := config.builtin_assertion_name_prefix:
            self.notes.append(
                f'{say} an environment has no builtinAssertionNamePrefix. Put "{prefix}" in '
                "workflow_settings.yaml, where it holds for them all."
            )
        return _set_only(
            {
                "project": config.default_database,
                "location": config.default_location,
                "default_schema": config.default_schema,
                "assertion_schema": config.assertion_schema,
                "database_suffix": config.database_suffix,
                "schema_suffix": config.schema_suffix,
                "table_prefix": config.table_prefix,
                "vars": config.vars,
            }
        )

    def _workflow(self, name: str, workflow: WorkflowConfig) -> Entry:
        given, release = workflow.invocation_config, short_name(workflow.release_config)
        known = self.listings.releases.get(release)
        if known is None:
            self._note(
                name,
                f'its release "{release}" is in none of the files, so the project, suffixes and '
                "vars that it runs with are missing. Import the releaseConfigs too.",
            )
        config = known.code_compilation_config if known else Compilation()
        if odd := [tag for tag in given.included_tags if "," in tag or tag != tag.strip()]:
            self._note(name, f"rename the tags {odd}: here a comma separates two tags.")
        entry = self._schedule(name, workflow) | self._triggers(name, workflow)
        if workflow.cron_schedule and not workflow.workflow_trigger_config.workflow_triggers:
            # Dataform skips a scheduled run that comes due while the last one goes on.
            entry["overlap"] = "skip"
        entry |= {
            "actions": [_action(target, config) for target in given.included_targets],
            "tags": list(given.included_tags),
            "include_deps": given.transitive_dependencies_included,
            "include_dependents": given.transitive_dependents_included,
            "full_refresh": given.fully_refresh_incremental_tables_enabled,
            "priority": "batch" if given.query_priority == "BATCH" else "",
        }
        account = given.service_account or self.listings.default_account
        return _set_only(entry) | self._accepted(name, {"service_account": short_name(account)})

    def _schedule(self, name: str, workflow: WorkflowConfig) -> Entry:
        """Put the schedule where only the workflow's own release will follow it."""
        if not (cron := workflow.cron_schedule):
            return {}
        entry = self._accepted(name, {"schedule": cron, "time_zone": workflow.time_zone})
        environment = self.environments.get(short_name(workflow.release_config))
        if not entry:
            return {}
        if environment is not None and (workflow.disabled or self.has_several_releases):
            environment.setdefault("schedules", {})[name] = "off" if workflow.disabled else cron
        if self.has_several_releases or (workflow.disabled and environment is None):
            del entry["schedule"]
            if workflow.disabled or environment is None:
                why = "it is disabled" if workflow.disabled else "it has no environment"
                self._note(name, f'{why}, so its schedule "{cron}" is left out.')
        return entry

    def _triggers(self, name: str, workflow: WorkflowConfig) -> Entry:
        config = workflow.workflow_trigger_config
        tables = [_whole(each.table_update_trigger.table) for each in config.workflow_triggers]
        if not tables:
            return {}
        key, listed = "when_all" if config.condition == "ALL" else "when", ", ".join(tables)
        if workflow.disabled:
            self._note(name, f"it is disabled, so `{key}: [{listed}]` is left out.")
            return {}
        if self.has_several_releases:
            self._note(
                name,
                f"`{key}: [{listed}]` is left out, since it would start the workflow in every "
                f'deployed environment, and not in "{short_name(workflow.release_config)}" alone.',
            )
            return {}
        if len(tables) > 1 and config.condition not in ("ALL", "ANY"):
            self._note(name, "its triggers have no condition, so any one of them starts it.")
        return self._accepted(name, {key: tables})

    def _accepted(self, name: str, entry: Entry) -> Entry:
        """Return some keys of a workflow if sqlxflow.yaml takes them, and otherwise say why not."""
        entry = _set_only(entry)
        files = {FILE: _as_yaml({"workflows": {"imported": entry}})}
        try:
            settings_of(Snapshot(Manifest(project="", location="", sources=files)))
        except ProjectError as error:
            key, value = next(iter(entry.items()))
            self._note(name, f"`{key}: {value}` is left out. {error.diagnostics[0].message}")
            return {}
        return entry

    def _note(self, workflow: str, text: str) -> None:
        self.notes.append(f'Workflow "{workflow}": {text}')


def _action(target: TargetName, config: Compilation) -> str:
    """A target may name the project of workflow_settings.yaml, where a release has another."""
    return _whole(TargetName(target.name, target.schema) if config.default_database else target)


def _whole(target: TargetName) -> str:
    return ".".join(filter(None, (target.database, target.schema, target.name)))


def _set_only(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if value}


def _as_yaml(settings: Entry) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=100)
