"""The facts of a manifest: what each action reads and writes, with or without `ref()`."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

from sqlxflow.compiler.cycles import inverse, reachable
from sqlxflow.compiler.manifest import Action, Manifest, Target
from sqlxflow.facts.changes import Change, changes_of
from sqlxflow.facts.mentions import Use, bare_reads, mentions, named_in

T = TypeVar("T")
Args = TypeVarTuple("Args")
# A function takes many messages at once, and has no room for a V8 for each.
COMPILING = threading.RLock()
_READ_LATER = frozenset({"VIEW", "FUNCTION", "PROCEDURE"})


class ActionFacts(NamedTuple):
    # Each table and routine that its SQL names, in either branch, and what it does with it.
    named: tuple[tuple[Target, Use], ...]
    changes: tuple[Change, ...]

    @property
    def reads(self) -> list[Target]:
        """With the tables whose rows its operations change. A wildcard's name ends in `*`."""
        return [target for target, use in self.named if use == "read"]

    @property
    def calls(self) -> list[Target]:
        """The stored functions, procedures and models."""
        return [target for target, use in self.named if use == "call"]


def facts_of(manifest: Manifest) -> "Facts":
    kept = manifest.__dict__
    facts: Facts = kept.get("facts") or kept.setdefault("facts", Facts(manifest))
    return facts


def target_of(path: Sequence[str], project: str) -> Target:
    return Target(".".join(path[:-2]) or project, *path[-2:])


def named_by(action: Action, project: str) -> tuple[tuple[Target, Use], ...]:
    texts = dict.fromkeys(action.texts)
    named = ((target_of(path, project), use) for text in texts for path, use, *_ in named_in(text))
    return tuple(dict.fromkeys(named))


def read_by(view: Target, query: str) -> list[Target]:
    """The tables that a stored view's query names."""
    return list(dict.fromkeys(target_of(each.path, view.database) for each in mentions(query)))


def loads_rows(action: Action) -> bool:
    """Tell whether an action appends, merges or operates."""
    operates = action.kind in ("incremental", "operations")
    return operates or any(change.touches_rows for change in changes_of(action))


def through_views(
    start: str, step: Callable[[str], Iterable[str]], is_view: Callable[[str], bool]
) -> list[str]:
    """Take one step from `start`, and a further one from each view that is reached."""
    return list(reachable(step(start), lambda name: step(name) if is_view(name) else ()))


def cached(fact: Callable[["Facts", *Args], T]) -> Callable[["Facts", *Args], T]:
    """Work a fact out only once for each manifest and each set of arguments."""

    def once(facts: "Facts", *args: *Args) -> T:
        if (fact, args) not in facts.known:
            # Of two threads that work it out, both must go on with the same objects.
            facts.known.setdefault((fact, args), fact(facts, *args))
        found: T = facts.known[fact, args]
        return found

    return once


def cached_compilation(fact: Callable[["Facts"], T]) -> Callable[["Facts"], T]:
    """The same for a fact that compiles the project again, which only one thread then does."""
    once = cached(fact)

    def in_turn(facts: "Facts") -> T:
        with nullcontext() if (fact, ()) in facts.known else COMPILING:
            return once(facts)

    return in_turn


class Facts:
    """Each fact is worked out when it is first asked for. Actions go by their names."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.known: dict[object, Any] = {}

    def kept(self, fact: Callable[["Facts", str], T], name: str = "") -> T:
        return cached(fact)(self, name)

    def of(self, action: Action) -> ActionFacts:
        return self._named(action.name)

    @cached
    def _named(self, name: str) -> ActionFacts:
        named = named_by(self.manifest.actions[name], self.manifest.project)
        return ActionFacts(named, self.changes(name))

    @cached
    def changes(self, name: str) -> tuple[Change, ...]:
        return changes_of(self.manifest.actions[name])

    def builders(self, target: Target) -> list[str]:
        """The actions that build or declare a table or a routine, or any shard of a wildcard."""
        index, key = _builders(self), _key(target)
        if not key.endswith("*"):
            return index.get(key, [])
        return [
            name for each, names in index.items() if each.startswith(key[:-1]) for name in names
        ]

    def builders_of(self, path: Sequence[str]) -> list[str]:
        """The same for a name as SQL has it. One with no dataset is temporary or built in."""
        return self.builders(target_of(path, self.manifest.project)) if len(path) > 1 else []

    @cached
    def parents(self, name: str) -> tuple[str, ...]:
        """Its dependencies, and then the actions whose tables it names without `ref()`."""
        action = self.manifest.actions[name]
        used = [target for target, use in self.of(action).named if use in ("read", "call")]
        if any(change.verb == "SET" for change in self.changes(name)):
            used += (target_of(path, self.manifest.project) for path in bare_reads(action.texts))
        named = map(self.builders, used)
        # Of several actions that each create a table if it is missing, none needs another.
        plain = (other for builders in named if name not in builders for other in builders)
        return tuple(dict.fromkeys((*action.dependencies, *plain)))

    def downstream(self, names: Iterable[str]) -> set[str]:
        """These actions, and all that their rows can reach."""
        return set(reachable(names, lambda name: _readers(self).get(name, ())))

    def read_by_routines(self, routines: Iterable[Target]) -> list[Target]:
        """What the actions that define these routines read, also through further routines."""

        def defining(called: Iterable[Target]) -> list[str]:
            return [name for routine in called for name in self.builders(routine)]

        actions = self.manifest.actions
        names = reachable(defining(routines), lambda name: defining(self.of(actions[name]).calls))
        return [table for name in names for table in self.of(actions[name]).reads]

    def is_view(self, name: str) -> bool:
        """What an operation makes may be a view too, or a routine, which also reads when used."""
        action = self.manifest.actions[name]
        made = (word for each in self.changes(name) if each.verb == "CREATE" for word in each.head)
        return action.kind == "view" or action.has_output or not _READ_LATER.isdisjoint(made)

    def reads_no_rows(self, name: str) -> bool:
        """Making a plain view reads none."""
        action = self.manifest.actions[name]
        plain = action.kind == "view" and not action.materialized
        return plain and action.statements.in_order == (action.statements.query,)

    def inputs(self, name: str) -> list[str]:
        """Its parents and, through views, theirs."""
        if self.reads_no_rows(name):
            return list(self.parents(name))
        return through_views(name, self.parents, self.is_view)

    def tables_among(self, names: Iterable[str]) -> list[str]:
        """Leave out the assertions, which are waited for and not read."""
        return [name for name in names if self.manifest.actions[name].kind != "assertion"]

    def gates(self, name: str) -> list[str]:
        """The assertions that it is declared to wait for, also as the reader of a gated view."""
        actions = self.manifest.actions
        behind = (lambda _: False) if self.reads_no_rows(name) else self.is_view
        stated = through_views(name, lambda each: actions[each].dependencies, behind)
        return [n for n in stated if actions[n].kind == "assertion" and not actions[n].disabled]

    def written(self, name: str) -> list[Target]:
        """The tables whose rows its operations change, as far as they name them."""
        changes = (c for c in self.changes(name) if c.touches_rows and not c.is_dataset)
        return [target_of(c.path, self.manifest.project) for c in changes if len(c.path) > 1]

    def writes_unnamed(self, name: str) -> bool:
        """A procedure or dynamic SQL does not say what it changes."""
        return any(change.touches_rows and not change.path for change in self.changes(name))

    def writes(self, name: str) -> list[str]:
        """The action itself, and those whose tables its operations change."""
        found = [name, *(each for target in self.written(name) for each in self.builders(target))]
        if self.writes_unnamed(name):
            # It may be any table that the action names.
            found += self.tables_among(self.parents(name))
        return list(dict.fromkeys(found))


def _key(target: Target) -> str:
    return str(target).lower()


@cached
def _builders(facts: Facts) -> dict[str, list[str]]:
    project, actions, index = facts.manifest.project, facts.manifest.actions, defaultdict(list)
    for name, action in actions.items():
        # To wait for an assertion's view would be to make a gate of it.
        if action.kind != "assertion":
            index[_key(action.target.in_project(project))].append(name)
    built = {key for key, names in index.items() if actions[names[0]].kind != "declaration"}
    for name, action in actions.items():
        for change in facts.changes(name) if not action.disabled else ():
            if change.verb in ("CREATE", "LOAD") and len(change.path) > 1 and not change.is_dataset:
                key = _key(target_of(change.path, project))
                if key not in built and name not in index[key]:
                    index[key].append(name)
    return dict(index)


@cached
def _readers(facts: Facts) -> dict[str, list[str]]:
    return inverse({n: facts.tables_among(facts.parents(n)) for n in facts.manifest.actions})
