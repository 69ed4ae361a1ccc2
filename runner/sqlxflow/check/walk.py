"""Walks the DAG, and gives each action the columns that were inferred for its parents."""

import gc
from collections.abc import Callable, Collection, Iterable, Iterator

from sqlxflow.check import definitions
from sqlxflow.check.actions import check_action, check_test, unchecked
from sqlxflow.check.results import OPEN, Fields, Outcome, Routine
from sqlxflow.compiler.cycles import parents_first
from sqlxflow.compiler.errors import Diagnostic, SqlxflowError
from sqlxflow.compiler.manifest import Action, Manifest, Target, UnitTest
from sqlxflow.googlesql.types import Field, Type, from_column
from sqlxflow.metadata import Table
from sqlxflow.ports import PermanentError

# Describes a table that the project does not build: `DataFolder.schema_of`, or a warehouse.
Schemas = Callable[[Target], Table | None]
# By the key of an action or a test: what was checked, and its outcome.
Kept = dict[str, tuple[object, Outcome]]
# The tree of this many characters may take 80 MB, so only one is held at a time.
LONG_SQL = 100_000


def key_of(subject: Action | UnitTest) -> str:
    return subject.name if isinstance(subject, Action) else f"test {subject.name}"


def size_of(subject: Action | UnitTest) -> int:
    """Return the length of its SQL, which the work of checking it follows."""
    if isinstance(subject, UnitTest):
        return sum(len(sql.text) for sql in (subject.query, subject.expected) if sql)
    return sum(map(len, subject.texts))


class Walk:
    """`earlier` holds outcomes that need no analysis if all that they saw is still the same."""

    def __init__(
        self,
        manifest: Manifest,
        schemas: Schemas,
        built: Collection[str],
        earlier: Kept,
        with_lineage: bool,
    ) -> None:
        self._manifest, self._schemas, self._built = manifest, schemas, built
        self._earlier, self._with_lineage = earlier, with_lineage
        self.outcomes: dict[str, Outcome] = {}
        self.kept: Kept = {}
        self.tables: dict[str, Fields] = {}
        self.sources: dict[str, Fields | None] = {}
        self.unreadable: list[Diagnostic] = []
        self.analyzed = 0
        self.routines: dict[str, Routine] = {}
        self._waiting: list[str] = []
        # How many actions may wait, each for a table that it reads without ref().
        self.most_waiting = 8

    def analyze(self, names: Iterable[str], also: Collection[str] = ()) -> None:
        for name in self.upstream(names, self.outcomes):
            action = self._manifest.actions[name]
            if name in self.outcomes or not (name in self._built or name in also):
                continue
            if action.kind == "declaration":
                self.table(action.target)
                continue
            self._waiting.append(name)
            outcome = self.outcomes[name] = self.outcome_of(action)
            self._waiting.pop()
            if name in self._built:
                self._publish(action, outcome)

    def outcome_of(self, subject: Action | UnitTest) -> Outcome:
        key, given = key_of(subject), self._given(subject)
        before, outcome = self._earlier.get(key, (None, None))
        if outcome is None or before != given or not self._still_holds(outcome):
            outcome = self.examine(subject)
            self.analyzed += 1
        self.kept[key] = given, outcome
        return outcome

    def offer(self, subject: Action | UnitTest, outcome: Outcome) -> None:
        """Take an outcome from elsewhere, to be used if it holds when its turn comes."""
        self._earlier[key_of(subject)] = self._given(subject), outcome

    def examine(self, subject: Action | UnitTest) -> Outcome:
        try:
            if isinstance(subject, Action):
                outcome = check_action(subject, self._manifest, self)
            else:
                outcome = check_test(subject, self._manifest, self)
        except SqlxflowError:
            raise
        except Exception as error:
            # The other actions are still checked, and this one does not pass.
            text = f"This was not checked, because of a bug in sqlxflow: {error!r}"
            outcome = unchecked(subject, text)
        if not self._with_lineage:
            outcome.writes, outcome.uses = {}, []
        if size_of(subject) > LONG_SQL:
            gc.collect()
        return outcome

    def _given(self, subject: Action | UnitTest) -> object:
        manifest = self._manifest
        tested = manifest.actions[subject.action] if isinstance(subject, UnitTest) else None
        return subject, tested, manifest.project, manifest.sources.get(subject.file)

    def table(self, target: Target) -> Fields | None:
        name = str(target)
        # A table that is read without ref() may not have had its turn.
        is_due = (
            self._is_built(name)
            and name not in self.outcomes
            and len(self._waiting) < self.most_waiting
        )
        if is_due and set(self._waiting).isdisjoint(self.upstream([name], self.outcomes)):
            self.analyze([name])
        if name in self.tables or self._is_built(name):
            return self.tables.get(name)
        if name not in self.sources:
            self.sources[name] = self._described(target)
        return self.sources[name]

    def routine(self, name: str) -> Routine | None:
        return self.routines.get(name)

    def lacks_schema(self, name: str) -> bool:
        return name not in self.tables and not self._is_built(name) and not self.sources.get(name)

    def reads_without_ref(self, name: str) -> Iterator[Diagnostic]:
        actions = self._manifest.actions
        action = actions[name]
        for table, line in self.outcomes[name].reads.items():
            if table == name or table in action.dependencies or table not in actions:
                continue
            # Where the table is downstream, ref() would make a cycle.
            ordered = table in self.upstream([name]) or name in self.upstream([table])
            if actions[table].kind != "declaration" and not actions[table].disabled and not ordered:
                text = (
                    f"{table} is read without ref(), so --include-deps and gates leave it out. "
                    f'Write ${{ref("{actions[table].target.name}")}}.'
                )
                yield Diagnostic(text, action.file, line, severity="warning")

    def _is_built(self, name: str) -> bool:
        return name in self._built and self._manifest.actions[name].kind != "declaration"

    def _described(self, target: Target) -> Fields | None:
        try:
            table = self._schemas(target)
        except PermanentError as error:
            self.unreadable.append(Diagnostic(f"The schema of {target} cannot be read: {error}"))
            return None
        return tuple(_known(from_column(column)) for column in table.columns) if table else None

    def _still_holds(self, outcome: Outcome) -> bool:
        routines = ((self.routine(name), text) for name, text in outcome.routines_seen.items())
        return all((now.text if now else None) == text for now, text in routines) and all(
            self.table(target) == fields for target, fields in outcome.tables_seen.items()
        )

    def _publish(self, action: Action, outcome: Outcome) -> None:
        if action.disabled:
            # What stands under its name was built by other code, or by none.
            self.tables[action.name] = OPEN
            return
        self.routines |= outcome.routines
        for name, fields in outcome.tables.items():
            if name == action.name or self.tables.get(name, fields) == fields:
                self.tables[name] = fields
            else:
                # Two actions shape it, and a reader may come between them.
                agreed = tuple(field for field in fields if field in self.tables[name])
                self.tables[name] = definitions.opened(agreed)

    def upstream(self, names: Iterable[str], done: Collection[str] = ()) -> Iterator[str]:
        """Yield the actions and all that they depend on, upstream first. Chains can be deep."""

        def to_do(found: Iterable[str]) -> Iterator[str]:
            return (name for name in found if name not in done)

        actions = self._manifest.actions
        return parents_first(to_do(names), lambda name: to_do(actions[name].dependencies))


def _known(field: Field) -> Field:
    """Drop the parameters of a type such as RANGE<DATE>, as the analyzer knows none."""
    name, fields = field.type
    return Field(field.name, Type(name.partition("<")[0], tuple(map(_known, fields))))
