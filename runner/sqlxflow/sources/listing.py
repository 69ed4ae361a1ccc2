"""Lists the tables that a project reads and does not build."""

from dataclasses import dataclass, field

from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.facts.project import facts_of


@dataclass
class SourceTable:
    # Its name ends in `*` if it is a wildcard.
    target: Target
    declared: bool = False
    # Whether the project makes it from files, as an external table or with LOAD DATA.
    from_files: bool = False
    # The names of the actions that need it.
    readers: set[str] = field(default_factory=set)


def sources_of(manifest: Manifest) -> list[SourceTable]:
    """Return the sources in order of name. A disabled action neither reads nor builds."""
    found: dict[Target, SourceTable] = {}
    built: set[Target] = set()

    def source(target: Target) -> SourceTable:
        return found.setdefault(target, SourceTable(target))

    for action in manifest.actions.values():
        if action.kind == "declaration":
            source(action.target).declared = True
        elif not action.disabled:
            if action.leaves_table:
                built.add(action.target)
            for target, use in facts_of(manifest).of(action).named:
                if use == "create":
                    built.add(target)
                elif use != "call":
                    source(target).readers.add(action.name)
                    source(target).from_files |= use == "files"
    return [
        found[target]
        for target in sorted(found)
        if found[target].from_files or not _is_built(target, built)
    ]


def _is_built(target: Target, built: set[Target]) -> bool:
    if not target.name.endswith("*"):
        return target in built
    return any(str(shard).startswith(str(target)[:-1]) for shard in built)
