"""One project compiled twice: under a review's names, and under production's."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from msgspec.structs import replace

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Action, Manifest, Overrides
from sqlxflow.compiler.names import as_written
from sqlxflow.compiler.settings import Environment

NAMING_FLAGS = "--schema-suffix, --table-prefix or --database-suffix"


def production_overrides(given: Overrides, name: str, environment: Environment) -> Overrides:
    """The command's overrides without its renaming, in the environment `name`."""
    plain = given.without_renaming()
    if name == given.environment:
        return plain
    # What another environment says of itself is where its tables are.
    return replace(
        plain,
        environment=name,
        default_database="" if environment.project else given.default_database,
        default_location="" if environment.location else given.default_location,
        vars={key: value for key, value in given.vars.items() if key not in environment.vars},
    )


def naming(manifest: Manifest) -> tuple[str, ...]:
    """What tells one set of a project's tables from another."""
    parts = ("databaseSuffix", "schemaSuffix", "tablePrefix")
    config = manifest.project_config
    project = config.get("defaultDatabase", manifest.project)
    return manifest.overrides.environment, project, *(config.get(p, "") for p in parts)


def refuse_environments_names(review: Manifest, compiled: Callable[[Overrides], Manifest]) -> None:
    """A flag such as `--schema-suffix prod` may spell out an environment's own names."""
    given = review.overrides
    if not given.renames:
        return
    for name, environment in review.settings.environments.items():
        # Only a suffix or a prefix of its own can give an environment the flags' names.
        alike = (
            given.schema_suffix in ("", environment.schema_suffix)
            and given.table_prefix in ("", environment.table_prefix)
            and (not given.database_suffix or environment.project.endswith(given.database_suffix))
        )
        theirs = compiled(production_overrides(given, name, environment)) if alike else None
        if theirs and not _built(theirs).isdisjoint(_built(review)):
            raise SqlxflowError(
                f'These flags give the names of the environment "{name}". '
                "Choose a suffix or a prefix that no environment has."
            )


def _built(manifest: Manifest) -> set[str]:
    return {name for name, action in manifest.actions.items() if action.kind != "declaration"}


class Sides:
    def __init__(self, review: Manifest, production: Manifest) -> None:
        self.review, self.production = review, production

    @cached_property
    def counterparts(self) -> dict[str, Action]:
        """Production's action for each of the review's, if the same code defines one there."""
        found: dict[str, Action] = {}
        ours, theirs = list(self.review.actions.values()), list(self.production.actions.values())
        # Vars may change a dataset or a name too, so what is left is matched more loosely.
        for parts in (3, 2, 1, 0):
            others = _grouped(self.production, theirs, parts)
            for key, actions in _grouped(self.review, ours, parts).items():
                if len(actions) == len(others[key]) == 1:
                    found[actions[0].name] = others[key][0]
            taken = {action.name for action in found.values()}
            ours = [action for action in ours if action.name not in found]
            theirs = [action for action in theirs if action.name not in taken]
        return found


def _grouped(
    manifest: Manifest, actions: Iterable[Action], parts: int
) -> dict[Hashable, list[Action]]:
    """Group by file, kind and the last `parts` of the name as the project writes it."""
    groups = defaultdict[Hashable, list[Action]](list)
    suffix = manifest.project_config.get("schemaSuffix")
    for action in actions:
        target = as_written(manifest, action)
        # Project code may put its dataset's name, with the suffix, into an action's.
        name = target.name.replace(f"_{suffix}", "") if suffix and parts == 1 else target.name
        path = (name, target.schema, target.database)[:parts]
        groups[action.file, action.kind, path or (action.line, action.check is None)].append(action)
    return groups
