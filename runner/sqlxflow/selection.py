"""Which actions a run takes, why, and which of them waits for which."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from sqlxflow.compiler.cycles import components, inverse, parents_first, reachable
from sqlxflow.compiler.errors import suggestion
from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.compiler.names import Names, NoSuchAction
from sqlxflow.compiler.settings import Selection, Workflow
from sqlxflow.facts.project import facts_of, through_views
from sqlxflow.messages import Rejected

_NOT_BUILT = ("assertion", "declaration")


def select(manifest: Manifest, selection: Selection) -> dict[str, str]:
    """Return each selected action's name, with the reason in words."""
    actions = manifest.actions
    if selection.actions or selection.tags:
        chosen = _named(manifest, selection)
    else:
        chosen = dict.fromkeys(actions, "the whole project is selected")
    if selection.include_deps:
        _spread(chosen, lambda name: actions[name].dependencies, "needed by")
    if selection.include_dependents:
        _spread(chosen, dependents(manifest).__getitem__, "depends on")
    left_out = excluded(manifest, selection.exclude)
    if selection.with_assertions:
        for name, table in list(_assertions_left_out(manifest, chosen.keys() - left_out)):
            chosen.setdefault(name, f"checks {table}")
    for gate, table, reader in list(_gates_between(manifest, chosen.keys() - left_out)):
        chosen.setdefault(gate, f"checks {table} before {reader} reads it")
    return {n: why for n, why in chosen.items() if n not in left_out and is_runnable(actions[n])}


def named_outright(manifest: Manifest, selection: Selection) -> tuple[str, ...]:
    """The actions that a full refresh names one by one, and not by a pattern, a tag or an edge."""
    words = tuple(word for word in selection.actions if "*" not in word and selection.full_refresh)
    return tuple(_named(manifest, Selection(actions=words))) if words else ()


def excluded(manifest: Manifest, words: Collection[str]) -> set[str]:
    """The actions that these words leave out. A table takes its built-in assertions with it."""
    if not words:
        return set()
    tags = tuple(word.removeprefix("tag:").strip() for word in words if word.startswith("tag:"))
    names = tuple(word for word in words if not word.startswith("tag:"))
    found = set(_named(manifest, Selection(actions=names, tags=tags)))
    checks = ((name, action.check) for name, action in manifest.actions.items())
    return found | {name for name, check in checks if check and str(check.table) in found}


def selection_of(choice: Selection) -> Selection:
    return Selection(**{key: getattr(choice, key) for key in Selection.__struct_fields__})


def workflow_selection(workflow: Workflow, extra: Selection) -> Selection:
    """A workflow started by hand keeps its actions, and may have switches added."""
    if extra.actions or extra.tags:
        raise Rejected("A workflow has its own selection. Give a workflow, or actions and tags.")
    keys = Selection.__struct_fields__
    joined = Selection(**{key: getattr(extra, key) or getattr(workflow, key) for key in keys})
    return replace(joined, exclude=workflow.exclude + extra.exclude)


def find_workflow(manifest: Manifest, name: str) -> Workflow:
    known = manifest.settings.workflows
    if name not in known:
        raise Rejected(f'sqlxflow.yaml has no workflow "{name}".{suggestion(name, known)}')
    return known[name]


def notices(manifest: Manifest, chosen: Collection[str]) -> tuple[str, ...]:
    names = [name for name, _ in _assertions_left_out(manifest, chosen)]
    if not names:
        return ()
    return (
        f"The selection leaves out assertions of its tables: {some_of(names)}. "
        "--with-assertions adds them.",
    )


def some_of(names: Collection[str], most: int = 5) -> str:
    shown = ", ".join(list(names)[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def dependents(manifest: Manifest) -> dict[str, list[str]]:
    return inverse({name: action.dependencies for name, action in manifest.actions.items()})


def downstream(manifest: Manifest, names: Iterable[str]) -> list[str]:
    """These actions, and all that depend on them however indirectly."""
    return list(reachable(names, dependents(manifest).__getitem__))


def edges(manifest: Manifest, chosen: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Order the enabled actions, each with those it waits for, also through ones left out."""
    waits: dict[str, tuple[str, ...]] = {}
    stands_for: dict[str, Iterable[str]] = {}
    for name in parents_first(chosen, lambda each: manifest.actions[each].dependencies):
        action = manifest.actions[name]
        # A parent is missing here only on a cycle, whose members are bound to fail.
        parents = {found for p in action.dependencies for found in stands_for.get(p, ())}
        if name in chosen and not action.disabled:
            waits[name], stands_for[name] = tuple(sorted(parents)), (name,)
        else:
            stands_for[name] = parents
    return _with_plain_reads(manifest, waits)


def _with_plain_reads(
    manifest: Manifest, waits: dict[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    """Put each table before the actions that name it without `ref()`, unless that makes a cycle.

    A staging table that reads the watermark of its own dependent makes one, and wants the old rows.
    """
    facts = facts_of(manifest)

    def unstated(name: str) -> list[str]:
        read = through_views(name, facts.parents, lambda p: p not in waits and facts.is_view(p))
        built = {p for p in read if p in waits and manifest.actions[p].kind != "assertion"}
        return sorted(built.difference(waits[name], (name,)))

    extra = {name: found for name in waits if (found := unstated(name))}
    if not extra:
        return waits
    kept = {name: list(parents) for name, parents in waits.items()}
    for component in components({name: [*kept[name], *extra.get(name, ())] for name in waits}):
        members = set(component)
        for name in sorted(members):
            for parent in extra.get(name, ()):
                if parent not in members or not _waits_for(kept, parent, name, members):
                    kept[name].append(parent)
    return {name: tuple(sorted(kept[name])) for [name] in components(kept)}


def _waits_for(parents: dict[str, list[str]], name: str, other: str, among: set[str]) -> bool:
    return other in reachable([name], lambda each: among.intersection(parents[each]))


def one_action(manifest: Manifest, word: str, among: Iterable[str]) -> str:
    """Find the one of some actions that a person means."""
    actions = {name: manifest.actions[name] for name in among}
    try:
        return Names(replace(manifest, actions=actions)).one(word)
    except NoSuchAction as error:
        raise Rejected(str(error)) from None


def is_runnable(action: Action) -> bool:
    return action.kind != "declaration" or bool(action.errors)


def _named(manifest: Manifest, selection: Selection) -> dict[str, str]:
    chosen: dict[str, str] = {}
    names = Names(manifest)
    try:
        for tag in selection.tags:
            chosen |= dict.fromkeys(names.tagged(tag), f"tagged {tag}")
        for word in selection.actions:
            reason = f"matches {word}" if "*" in word else "selected by name"
            chosen |= dict.fromkeys(matching(manifest, names, word), reason)
    except NoSuchAction as error:
        raise Rejected(str(error)) from None
    return chosen


def matching(manifest: Manifest, names: Names, word: str) -> list[str]:
    try:
        return names.matching(word)
    except NoSuchAction:
        # A source may have the short name of the table that is built from it.
        with suppress(Rejected):
            return [
                one_action(
                    manifest, word, (n for n, a in manifest.actions.items() if is_runnable(a))
                )
            ]
        raise


def _spread(chosen: dict[str, str], step: Callable[[str], Iterable[str]], relation: str) -> None:
    queue = list(chosen)
    for name in queue:
        for other in step(name):
            if other not in chosen:
                chosen[other] = f"{relation} {name}"
                queue.append(other)


def _assertions_left_out(manifest: Manifest, chosen: Collection[str]) -> Iterator[tuple[str, str]]:
    for name, action in manifest.actions.items():
        if action.kind == "assertion" and name not in chosen and not action.disabled:
            for table in action.dependencies:
                if table in chosen and manifest.actions[table].kind not in _NOT_BUILT:
                    yield name, table
                    break


def _gates_between(manifest: Manifest, chosen: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Yield each assertion left out, with a chosen table that it checks and one that it gates."""
    if len(chosen) == len(manifest.actions):
        return
    facts, actions = facts_of(manifest), manifest.actions
    for reader in sorted(name for name in chosen if not actions[name].disabled):
        for gate in facts.gates(reader):
            for table in facts.inputs(gate) if gate not in chosen else ():
                if table in chosen and actions[table].kind not in _NOT_BUILT:
                    yield gate, table, reader
