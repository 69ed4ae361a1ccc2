"""Finds a table's files: data/<dataset>/<table>.csv, .parquet or .jsonl, and its schema file.

Those in data/<project>/<dataset>/ come first, and tell apart two sources of one name.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Action, Target
from sqlxflow.facts.project import named_by
from sqlxflow.googlesql.errors import Invalid
from sqlxflow.metadata import Table
from sqlxflow.sources.schema_file import parquet_schema, read_schema

SCHEMA_SUFFIX = ".schema.json"
_ROWS = re.compile(r"([^.]+)\.(csv|tsv|parquet|jsonl|ndjson|json)(?:\.gz)?", re.IGNORECASE)
_DATASET, _PROJECT = re.compile(r"\w+"), re.compile(r"\w[\w.:-]*")
_DIGITS = "0123456789"


class Files(NamedTuple):
    # A table may have only one. With none, it is empty.
    rows: tuple[Path, ...]
    schema: Path | None


class DataFolder:
    """The project's `actions` tell which names are in use in several Google Cloud projects.

    `project` is the one of a name that has none.
    """

    def __init__(
        self, path: Path | None, project: str = "", actions: Mapping[str, Action] | None = None
    ) -> None:
        self.path, self._project, self._actions = path, project, actions or {}
        self._named: dict[str, tuple[set[Target], set[Target]]] = {}

    def datasets(self, project: str) -> set[str]:
        if self.path is None:
            return set()
        own = (self.path / project).glob("*/") if _PROJECT.fullmatch(project) else ()
        return {
            path.name for path in (*self.path.glob("*/"), *own) if _DATASET.fullmatch(path.name)
        }

    def find(self, pattern: Target) -> dict[str, Files]:
        """Return, by name, the one table or all the shards of a wildcard that have any file."""
        found = self._files(pattern, own=False).items()
        usable = {
            name: files for name, files in found if not self.rivals(replace(pattern, name=name))
        }
        return dict(sorted((usable | self._files(pattern, own=True)).items()))

    def place_of(self, target: Target) -> str:
        """Return the folder inside data/ in which a table's files belong."""
        is_apart = self.rivals(target) or self._files(target, own=True)
        return f"{target.database}/{target.schema}" if is_apart else target.schema

    def rivals(self, target: Target) -> list[Target]:
        """Return the sources in other projects whose files would be the table's too."""
        sources, built = self._named.get(target.schema) or self._name_all(target.schema)
        alike = [source for source in sources if _overlap(source.name, target.name)]
        others = sorted(source for source in alike if source.database != target.database)
        # A query may well leave out the project of the only source of that name.
        is_ambiguous = len({source.database for source in alike}) > 1 or target in built
        return others if is_ambiguous else []

    def schema_of(self, pattern: Target) -> Table | None:
        """Return the columns that a table's files state. A wildcard has its last shard's."""
        if not (found := self.find(pattern)):
            return None
        rows, schema = found[max(found)]
        if schema:
            return read_schema(schema)
        return parquet_schema(rows[0]) if rows[0].suffix.lower() == ".parquet" else None

    def _name_all(self, dataset: str) -> tuple[set[Target], set[Target]]:
        """Return the sources and the built tables of one dataset's name, in any project."""
        read, built = set[Target](), set[Target]()
        for action in (action for action in self._actions.values() if not action.disabled):
            if action.target.schema == dataset and action.kind == "declaration":
                read.add(action.target)
            elif action.target.schema == dataset and action.leaves_table:
                built.add(action.target)
            if any(dataset in text for text in action.texts):
                for target, use in named_by(action, self._project):
                    if target.schema == dataset and use != "call":
                        (built if use == "create" else read).add(target)
        return self._named.setdefault(dataset, (read - built, built))

    def _files(self, pattern: Target, own: bool) -> dict[str, Files]:
        """`own` looks in the folder of the table's project."""
        if self.path is None or not _DATASET.fullmatch(pattern.schema):
            return {}
        if own and not _PROJECT.fullmatch(pattern.database):
            return {}
        return _files_in(
            self.path / (pattern.database if own else "") / pattern.schema, pattern.name
        )


def _files_in(folder: Path, pattern: str) -> dict[str, Files]:
    """Names are compared with a listing, so that none can lead out of the folder."""
    stem = pattern.removesuffix("*")
    shared = stem.rstrip(_DIGITS)
    rows: dict[str, list[Path]] = {}
    schemas: dict[str, Path] = {}
    for name in _listing(folder):
        if not name.startswith(shared):
            continue
        if name.endswith(SCHEMA_SUFFIX):
            schemas[name.removesuffix(SCHEMA_SUFFIX)] = folder / name
        elif match := _ROWS.fullmatch(name):
            rows.setdefault(match[1], []).append(folder / name)
    if stem == pattern:
        names = {stem}
    else:
        # Shards such as events_20260101 share events_.schema.json, which is then no table.
        prefixes = {name.rstrip(_DIGITS) for name in rows if name[-1] in _DIGITS}
        known = rows.keys() | (schemas.keys() - prefixes)
        names = {name for name in known if name.startswith(stem)}
        names = names or ({stem} if shared.endswith("_") else set())
    found = {}
    for name in names:
        prefix = name.rstrip(_DIGITS) if name in rows else shard_prefix(name)
        schema = schemas.get(name) or schemas.get(prefix)
        if schema or name in rows:
            found[name] = Files(tuple(sorted(rows.get(name, ()))), schema)
    return found


def _overlap(one: str, other: str) -> bool:
    """Tell whether two names, each of which may be a wildcard, can mean the same table."""
    return one == other or any(
        a.endswith("*") and b.startswith(a[:-1]) for a, b in ((one, other), (other, one))
    )


def shard_prefix(name: str) -> str:
    """Return the name without its digits if it looks like a shard's: `t2` is no shard of `t`."""
    prefix = name.rstrip(_DIGITS)
    return prefix if prefix.endswith("_") or len(name) - len(prefix) >= 4 else ""


def example_stem(pattern: Target) -> str:
    """Return the name of the table's file, or of some shard's, without its extension."""
    stem = pattern.name.removesuffix("*")
    typed = len(stem) - len(stem.rstrip(_DIGITS))
    return stem if stem == pattern.name else stem + "20260301"[typed:]


def not_found(target: Target) -> str:
    """BigQuery's words for a missing table, which the local warehouse uses too."""
    return f"Not found: Table {target}."


def shown(file: Path) -> str:
    """Return a file's path from the project's folder."""
    has_project = file.parts[-4:-3] == ("data",) and file.parts[-3] != "data"
    return str(Path(*file.parts[-3 - has_project :]))


def _listing(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (no Path is made for each of many files)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise Invalid(f"Cannot read {folder}: {error.strerror}") from None
