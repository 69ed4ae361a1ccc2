"""The tables that the project reads and does not build: listing them, pulling them, and telling
which of them a local run lacked."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlxflow.compiler.errors import SqlxflowError, suggestion
from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.control.backends import Backend, open_bigquery
from sqlxflow.control.building import build, flags_of
from sqlxflow.control.listener import Listener
from sqlxflow.control.options import Compiling, Place, Project
from sqlxflow.control.wording import counted
from sqlxflow.history.status import RunView
from sqlxflow.sources.data_folder import DataFolder, example_stem, not_found, shown
from sqlxflow.sources.listing import SourceTable, sources_of

if TYPE_CHECKING:
    from sqlxflow.control.pull.samples import Sampling
    from sqlxflow.control.pull.writing import Pulled

# Up to this many failures are also shown one by one, with their lines and spelling hints.
FEW = 3


class Missing(NamedTuple):
    text: str = ""
    # The failed actions that need no paragraph of their own.
    explained: frozenset[str] = frozenset()


def missing_sources(backend: Backend, view: RunView) -> Missing:
    errors = {a.name: a.error for a in view.actions if a.error}
    is_local = backend.place.on == "local" and errors
    if not is_local or not (manifest := backend.state.manifests.find(view.manifest, view.run)):
        return Missing()
    data = DataFolder(backend.place.data_dir, manifest.project, manifest.actions)
    unfinished = {a.name for a in view.actions if a.status in ("failed", "skipped")}
    served = {a.name for a in view.actions if a.status == "succeeded"}
    targets, failed = [], set[str]()
    for source in sources_of(manifest):
        if source.readers.isdisjoint(unfinished) or data.find(source.target):
            continue
        stopped = {name for name, error in errors.items() if not_found(source.target) in error}
        # List the sources of blocked actions too, or the next run would fail on those.
        if stopped or source.readers.isdisjoint(served):
            targets.append(source.target)
            failed |= stopped
    if not failed:
        return Missing()
    width = max(len(str(target)) for target in targets)
    lines = [
        f"data/ has nothing for {counted(len(targets), 'source')},"
        f" and so {counted(len(failed), 'action')} failed:",
        *(f"  {t!s:<{width}}  data/{data.place_of(t)}/{example_stem(t)}.csv" for t in targets),
        "Add those files. A <table>.schema.json alone will do, and gives an empty table.",
        f"To get the schemas from BigQuery:  {_pull_command(backend.place, manifest)}",
    ]
    return Missing("\n".join(lines), frozenset(failed if len(failed) > FEW else ()))


def _pull_command(project: Project, manifest: Manifest) -> str:
    """Return the command, with the flags that give the sources these same names."""
    return project.command("sources", "pull", *flags_of(manifest.overrides))


class ProjectSources:
    """Those that `patterns` name, or with none all."""

    def __init__(
        self, place: Place, compiling: Compiling, patterns: Sequence[str], listener: Listener
    ) -> None:
        self._place = place
        self._manifest = manifest = build(place, compiling)
        # The sources of a broken file may be missing from the list.
        listener.diagnose(manifest.errors)
        self.data = DataFolder(place.data_dir, manifest.project, manifest.actions)
        self.pull_command = _pull_command(place, manifest)
        sources = sources_of(manifest)
        for pattern in patterns:
            if not any(_matches(source.target, pattern) for source in sources):
                hint = suggestion(pattern, [source.target.name for source in sources])
                raise SqlxflowError(f'No source is named "{pattern}".{hint}')
        self.chosen = [s for s in sources if any(_matches(s.target, p) for p in patterns or "*")]

    def described(self) -> list[dict[str, Any]]:
        return [_described(source, self.data) for source in self.chosen]

    def sampling(self, rows: int, where: str, billed: bool, cap: str) -> "Sampling":
        from sqlxflow.compiler.settings_file import byte_count
        from sqlxflow.control.pull.samples import DEFAULT_MAX_BYTES_BILLED, Sampling

        try:
            given = byte_count(cap) if cap else self._manifest.settings.max_bytes_billed
        except ValueError:
            text = f'--max-bytes-billed takes a size such as 5GB, not "{cap}".'
            raise SqlxflowError(text) from None
        return Sampling(rows, where, billed, given or DEFAULT_MAX_BYTES_BILLED)

    def pull(self, sampling: "Sampling") -> Iterator["Pulled"]:
        from sqlxflow.control.pull.writing import pull
        from sqlxflow.gcp.sampling import Originals

        origin = Originals(partial(open_bigquery, self._place, self._manifest.project))
        return pull([source.target for source in self.chosen], origin, self.data, sampling)


def _matches(target: Target, pattern: str) -> bool:
    names = (target.name, f"{target.schema}.{target.name}", str(target))
    return any(fnmatchcase(name, pattern) for name in names)


def _described(source: SourceTable, data: DataFolder) -> dict[str, Any]:
    found = data.find(source.target).values()
    files = {path for each in found for path in (*each.rows, each.schema) if path}
    return {
        "name": str(source.target),
        "declared": source.declared,
        "from_files": source.from_files,
        "readers": sorted(source.readers),
        "has": "rows" if any(each.rows for each in found) else "schema" if found else "nothing",
        "files": sorted(map(shown, files)),
    }
