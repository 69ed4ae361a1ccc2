"""The project's tables and procedures, under a run's suffix or prefix and under its other names."""

import time
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import filter as matching
from functools import cached_property
from itertools import chain

from sqlxflow.compiler.errors import Diagnostic, ProjectError
from sqlxflow.compiler.manifest import Action, Manifest, Overrides, Target
from sqlxflow.compiler.names import as_written
from sqlxflow.facts.changes import Change, Procedure, changes_on_running, procedures_of
from sqlxflow.facts.mentions import named_in
from sqlxflow.facts.project import Facts, cached, cached_compilation, facts_of, target_of
from sqlxflow.facts.statements import Unrunnable

_ERASING = ("DELETE", "UPDATE", "MERGE", "TRUNCATE", "DROP")
_ROUTINES = {"FUNCTION", "PROCEDURE"}
_PRODUCTION_NAMES = ("prod", "production")


def production_beside(manifest: Manifest) -> Overrides | None:
    """How production is compiled. None if this run is production's own."""
    given, environments = manifest.overrides, manifest.settings.environments
    if given.renames:
        return given.without_renaming()
    stated = [
        name
        for name, each in environments.items()
        if each.production or (each.production is None and name.lower() in _PRODUCTION_NAMES)
    ]
    if given.environment in stated:
        return None
    if (own := environments.get(given.environment)) and own.renames:
        found = [*stated, *(name for name, each in environments.items() if not each.renames), ""]
    else:
        # Its suffix is the project's own, which production has too unless it names another.
        found = [name for name in stated if environments[name].renames]
    return Overrides(environment=found[0]) if found else None


@cached
def namings_of(facts: Facts) -> "Namings | None":
    """None if the run has no suffix and no prefix."""
    parts = map(
        facts.manifest.project_config.get, ("schemaSuffix", "tablePrefix", "databaseSuffix")
    )
    return Namings(facts, facts.manifest) if any(parts) else None


class Namings:
    def __init__(self, project: Facts, manifest: Manifest) -> None:
        """`manifest` is the project's, perhaps with procedures from outside it."""
        self._project, self._manifest = project, manifest
        self.is_production = production_beside(manifest) is None
        self._built = [action for action in manifest.actions.values() if action.leaves_table]
        self._own = {_key(manifest, action.target) for action in self._built}

    def changes(self, manifest: Manifest, action: Action) -> Iterator[Change]:
        if not action.disabled and facts_of(manifest).changes(action.name):
            yield from (each for each in changes_on_running(action, self._called) if each.path)

    def reaches_production(self, change: Change) -> bool:
        name = _key_of(self._manifest, change)
        # A bare name is a temporary table's. One that comes whole from data is for `is_open`.
        if not _does_damage(change) or name in self._own or not _is_told(change):
            return False
        return bool(matching(self.theirs, f"{name}.*" if change.is_dataset else name))

    def takes_over(self, action: Action) -> bool:
        """As `--schema-suffix staging` does, where production has both d.t and d_staging.t."""
        other = self._plain.actions.get(action.name) if self._plain else None
        if not (self._plain and other and action.leaves_table and not action.disabled):
            return False
        written = as_written(self._plain, other), as_written(self._manifest, action)
        return other.leaves_table and written[0] != written[1]

    def changes_source(self, change: Change) -> bool:
        """A declared table has no name of this run's. To add to it is to write a shared log."""
        erases = change.verb in _ERASING or "REPLACE" in change.head
        if not (self._plain and erases and _does_damage(change)) or change.is_dataset:
            return False
        name, actions = _key_of(self._manifest, change), self._plain.actions.values()
        return name not in self._own and any(
            each.kind == "declaration" and _key(self._plain, each.target) == name
            for each in actions
        )

    def replaced_routine(self, change: Change) -> Target | None:
        """A routine that production's runs make under the same name."""
        name = _key_of(self._manifest, change)
        if "REPLACE" not in change.head or _ROUTINES.isdisjoint(change.head) or name in self._own:
            return None
        return (
            target_of(change.path, self._manifest.project) if name in self._their_routines else None
        )

    def is_open(self, change: Change) -> bool:
        """Tell whether data decides what it changes, so that it may be production's."""
        return _does_damage(change) and change.is_untold(self._manifest.project)

    def names_own_tables(self, sql: str) -> bool:
        named = (target_of(each.path, "") for each in named_in(sql))
        return any(_key(self._manifest, target) in self._own for target in named)

    def _called(self, path: tuple[str, ...]) -> list[Procedure]:
        """Under a name that is not this run's own, production's version may be the stored one."""
        name = _key(self._manifest, target_of(path, "")) if len(path) > 1 else ""
        found = facts_of(self._manifest).kept(_procedures).get(name, [])
        if name in self._own or (found and self.is_production):
            return found
        others = (facts_of(other).kept(_procedures).get(name, []) for other in self._others)
        return list(chain(found, *others))

    @property
    def _others(self) -> list[Manifest]:
        return _other_namings(self._project)

    @cached_property
    def _plain(self) -> Manifest | None:
        """Production's code, unless this is its own run."""
        given = production_beside(self._manifest)
        return next(each for each in self._others if each.overrides == given) if given else None

    @cached_property
    def theirs(self) -> set[str]:
        """The tables that this run must not change, as `project.dataset.name` in lower case."""
        manifest = self._manifest
        theirs = {_key(manifest, as_written(manifest, action)) for action in self._built}
        for other in self._others:
            theirs |= {_key(other, a.target) for a in other.actions.values() if a.leaves_table}
        # What an operation replaces whole is the project's own, unlike a log that it adds to.
        theirs |= {key for key, change in self._replaced if _does_damage(change)}
        return theirs - self._own

    @cached_property
    def _their_routines(self) -> set[str]:
        return {key for key, change in self._replaced if not _ROUTINES.isdisjoint(change.head)}

    @cached_property
    def _replaced(self) -> list[tuple[str, Change]]:
        # The command's other flags, such as a var, may have moved an operation's table too.
        others = [] if self.is_production else self._others
        return [
            (_key_of(other, change), change)
            for other in others
            if other.overrides == Overrides(environment=other.overrides.environment)
            for action in other.actions.values()
            for change in self.changes(other, action)
            if "REPLACE" in change.head and len(change.path) > 1 and "*" not in change.path[-2]
        ]


def _procedures(facts: Facts, _: str) -> dict[str, list[Procedure]]:
    found = defaultdict(list)
    for name, action in facts.manifest.actions.items():
        if any("PROCEDURE" in change.head for change in facts.changes(name)):
            for each in (each for each in procedures_of(action) if len(each.path) > 1):
                found[_key(facts.manifest, target_of(each.path, ""))].append(each)
    return dict(found)


def _is_told(change: Change) -> bool:
    """Tell whether the script itself gives a table's dataset, or else its whole name."""
    if change.is_dataset:
        return bool(change.path[-1].strip("*"))
    return len(change.path) > 1 and (bool(change.path[-2].strip("*")) or "*" not in change.path[-1])


def _does_damage(change: Change) -> bool:
    """Making what is missing, or a routine, loses no row."""
    if not (change.touches_rows and change.path and all(change.path)) or _ROUTINES.intersection(
        change.head
    ):
        return False
    return change.verb == "DROP" if change.is_dataset else "NOT" not in change.head


@cached_compilation
def _other_namings(facts: Facts) -> list[Manifest]:
    """The project as production builds it, and as each environment does."""
    from sqlxflow.compiler.project import recompile

    manifest, found = facts.manifest, []
    given = manifest.overrides
    names = dict.fromkeys([given.environment, *manifest.settings.environments])
    others = [Overrides(environment=name) for name in names]
    if (production := production_beside(manifest)) and production not in others:
        others.append(production)
    for each in (each for each in others if each != given):
        try:
            found.append(recompile(manifest, each, time.time(), quiet=True))
        except ProjectError as error:
            how = f'in the environment "{each.environment}"' if each.environment else "as it is"
            text = f"The project must compile {how}, to tell those tables from this run's. {error}"
            raise Unrunnable(Diagnostic(text)) from None
    return found


def _key(manifest: Manifest, target: Target) -> str:
    return str(target.in_project(manifest.project)).lower()


def _key_of(manifest: Manifest, change: Change) -> str:
    path = (*change.path, "") if change.is_dataset else change.path
    return (str(target_of(path, manifest.project)) if len(path) > 1 else path[0]).lower()
