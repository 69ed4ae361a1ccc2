"""What names mean at one point of a script: its variables, functions and tables."""

import re
from typing import Any

from sqlxflow.compiler.manifest import Target
from sqlxflow.googlesql.analyzer.catalog import Function
from sqlxflow.googlesql.analyzer.values import Value
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.scripts.reader import NamePath
from sqlxflow.googlesql.types import INT64, STRING, Type
from sqlxflow.local.warehouse.database import Transaction
from sqlxflow.local.warehouse.entries import SESSION, TableEntry
from sqlxflow.local.warehouse.sources.folder import SourceTables
from sqlxflow.local.warehouse.steps import Steps
from sqlxflow.local.warehouse.view_cache import ViewCache

_SETTINGS = ("@@dataset_id", "@@dataset_project_id", "@@query_label", "@@reservation", "@@location")


class Namespace:
    def __init__(
        self, steps: Steps, sources: SourceTables, views: ViewCache, project: str, job: str
    ) -> None:
        self.steps, self.sources, self.views, self.project = steps, sources, views, project
        # The last part of the name of the action whose script this is, if it is an action's.
        self.action = ""
        self.variables: dict[str, Value] = {}
        self.functions: dict[str, Function | Unsupported] = {}
        self.system: dict[str, tuple[Any, Type]] = {
            **dict.fromkeys(_SETTINGS, (None, STRING)),
            **dict.fromkeys(("@@script.job_id", "@@current_job_id"), (job, STRING)),
            "@@project_id": (project, STRING),
            "@@time_zone": ("UTC", STRING),
            "@@row_count": (None, INT64),
        }

    @property
    def transaction(self) -> Transaction:
        return self.steps.transaction

    @property
    def default_dataset(self) -> tuple[str | None, str | None]:
        return self.system["@@dataset_project_id"][0], self.system["@@dataset_id"][0]

    def set_system(self, name: str, value: Any) -> None:
        if name not in _SETTINGS and (name, value) != ("@@time_zone", "UTC"):
            raise Unsupported(f"SET {name}")
        self.system[name] = value, STRING

    def dataset(self, path: NamePath) -> Target:
        project = ".".join(path[:-1]) or self.system["@@dataset_project_id"][0] or self.project
        if not re.fullmatch(r"\w+", path[-1]):
            raise Invalid(f'Invalid dataset ID "{path[-1]}": use letters, digits and underscores')
        return Target(project, path[-1], "")

    def qualify(self, path: NamePath, what: str = "Table") -> Target:
        """Return the permanent object that a path names."""
        parents = path[:-1] or (self.system["@@dataset_id"][0],)
        if parents[0] is None:
            raise Invalid(
                f'{what} "{path[0]}" must be qualified with a dataset (dataset.{path[0]})'
            )
        dataset = self.dataset(parents)
        return Target(dataset.database, dataset.schema, path[-1])

    def resolve(self, path: NamePath) -> Target:
        """Return the table that a path names, which may be a temporary one."""
        temporary = Target("", SESSION, path[-1])
        if path[:-1] == (SESSION,) or (len(path) == 1 and self.transaction.table(temporary)):
            return temporary
        return self.qualify(path)

    def find(self, target: Target) -> TableEntry | None:
        return self.sources.refresh(self.transaction, target)

    def require(self, target: Target) -> TableEntry:
        if entry := self.find(target):
            self.steps.notices |= dict.fromkeys(entry.notices)
            return entry
        raise self.missing(target)

    def missing(self, target: Target) -> Invalid:
        return self.sources.missing(target, self.action)
