"""Dataform's own settings, overridden by an environment and then by the command's flags."""

from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from sqlxflow.compiler.errors import Diagnostic, ProjectError, suggestion
from sqlxflow.compiler.manifest import Overrides
from sqlxflow.compiler.packages import NotFound, declared_packages
from sqlxflow.compiler.settings import Environment, Settings
from sqlxflow.compiler.sources import Sources
from sqlxflow.compiler.yaml_file import Reader, YamlFile

CURRENT, LEGACY = "workflow_settings.yaml", "dataform.json"
# Each is taken under either name in either file.
_OLD_NAMES = {
    "defaultProject": "defaultDatabase",
    "defaultDataset": "defaultSchema",
    "defaultAssertionDataset": "assertionSchema",
    "projectSuffix": "databaseSuffix",
    "datasetSuffix": "schemaSuffix",
    "namePrefix": "tablePrefix",
    "gcloudProjectId": "defaultDatabase",
}
_WITHOUT_EFFECT = (
    *("dataformCoreVersion", "defaultNotebookRuntimeOptions", "useRunCache"),
    *("concurrentActionsLimit", "concurrentQueryLimit", "idempotentActionRetries"),
)


class ProjectConfig(Struct, frozen=True, rename="camel"):
    """What project code sees as `dataform.projectConfig`."""

    warehouse: str = "bigquery"
    default_database: str = ""
    default_schema: str = ""
    default_location: str = ""
    assertion_schema: str = ""
    database_suffix: str = ""
    schema_suffix: str = ""
    table_prefix: str = ""
    builtin_assertion_name_prefix: str = ""
    default_reservation: str = ""
    disable_assertions: bool = False
    include_tests_in_compiled_graph: bool = False
    preserve_governance_controls: bool = False
    default_iceberg_config: dict[str, str] = {}
    vars: dict[str, str] = {}


def read_config(
    sources: Sources, settings: Settings, overrides: Overrides
) -> tuple[ProjectConfig, list[Diagnostic]]:
    """Return the configuration, with the warnings and the misspelt keys of its file."""
    config, warnings = _as_written(sources)
    environment = _environment(settings, overrides.environment)
    layers = [
        {
            "default_database": environment.project,
            "default_location": environment.location,
            "default_schema": environment.default_schema,
            "assertion_schema": environment.assertion_schema,
            "database_suffix": environment.database_suffix,
            "schema_suffix": environment.schema_suffix,
            "table_prefix": environment.table_prefix,
        },
        {k: v for k, v in asdict(overrides).items() if k in ProjectConfig.__struct_fields__},
    ]
    laid_over = {key: value for layer in layers for key, value in layer.items() if value}
    laid_over["vars"] = config.vars | environment.vars | overrides.vars
    return replace(config, **laid_over), warnings


def _environment(settings: Settings, name: str) -> Environment:
    if name and name not in settings.environments:
        message = f'There is no environment "{name}".{suggestion(name, settings.environments)}'
        raise ProjectError(Diagnostic(message, "sqlxflow.yaml"))
    return settings.environments.get(name, Environment())


def _as_written(sources: Sources) -> tuple[ProjectConfig, list[Diagnostic]]:
    current, legacy = sources.locate(CURRENT), sources.locate(LEGACY)
    path = current or legacy
    if not path:
        return _without_file(sources)
    file = YamlFile(sources, path)
    fields = dict(
        zip(ProjectConfig.__struct_encode_fields__, ProjectConfig.__struct_fields__, strict=True)
    )
    # Dataform 2 let dataform.json hold any key.
    found = file.record(file.root, _readers(file), lenient=not current)
    for key, node in ((file.text(key), key) for key, _ in file.pairs(file.root)):
        if key in found and found[key] != found.get(_OLD_NAMES.get(key, key), found[key]):
            file.refuse(node, f"{key} and {_OLD_NAMES[key]} are one setting. Keep one of them.")
    file.finish()
    renamed = {_OLD_NAMES.get(key, key): found[key] for key in sorted(found, reverse=True)}
    values: dict[str, Any] = {fields[key]: renamed[key] for key in renamed.keys() & fields}
    warnings = file.diagnostics + file.slips
    if current and legacy:
        with suppress(ProjectError):
            YamlFile(sources, legacy)  # Read, so that compiling again warns again.
        warnings.append(_warning(f"This file is ignored, because {CURRENT} replaces it.", LEGACY))
    if found.get("lineage"):
        message = "lineage has no effect: sqlxflow sends no events to Knowledge Catalog."
        warnings.append(_warning(message, path))
    return ProjectConfig(**values), warnings


def _readers(file: YamlFile) -> dict[str, Reader]:
    by_type: dict[type, Reader] = {str: file.text, bool: file.flag, dict: file.texts_by_key}
    defaults = zip(
        ProjectConfig.__struct_encode_fields__, asdict(ProjectConfig()).values(), strict=True
    )
    return {
        **{key: by_type[type(default)] for key, default in defaults},
        **dict.fromkeys(_OLD_NAMES, file.text),
        **dict.fromkeys(_WITHOUT_EFFECT, lambda _: None),
        "lineage": lambda node: file.record(node, {"enabled": file.flag}, lenient=True).get(
            "enabled"
        ),
        "warehouse": file.choice(("bigquery",)),
        "extension": lambda node: file.refuse(node, "Compiler extensions are not supported."),
    }


def _without_file(sources: Sources) -> tuple[ProjectConfig, list[Diagnostic]]:
    """The repository of a Dataform package may leave the settings to each of its developers."""
    with suppress(NotFound):
        is_package = sources.locate("index.js") and "@dataform/core" in declared_packages(sources)
        if is_package and sources.under("definitions"):
            message = f'This package has no {CURRENT}, so its dataset is "dataform".'
            config = ProjectConfig(
                default_schema="dataform", assertion_schema="dataform_assertions"
            )
            return config, [_warning(message, "package.json")]
    raise ProjectError(
        Diagnostic(
            f"This folder has no {CURRENT} and no {LEGACY}, so it is not a project. "
            "Name the project's folder with --project-dir, or make one with `sqlxflow init`."
        )
    )


def _warning(message: str, file: str) -> Diagnostic:
    return Diagnostic(message, file, severity="warning")
