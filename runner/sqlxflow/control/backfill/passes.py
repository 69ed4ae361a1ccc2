"""A backfill's plan: the selected actions' windows, put into runs that keep the DAG's order."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from sqlxflow import selection
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Action
from sqlxflow.control.backfill import operations, windows
from sqlxflow.control.backfill.code import Variants
from sqlxflow.control.backfill.reach import Changed, DaysReached
from sqlxflow.control.backfill.request import DAY, BackfillRequest, Refused
from sqlxflow.control.backfill.stored import StoredRows
from sqlxflow.control.backfill.tables import Planned, TablePlanner
from sqlxflow.control.backfill.windows import ByVars, Slice
from sqlxflow.days import Days, midnight
from sqlxflow.facts.time.stamps import stamps
from sqlxflow.ports import PermanentError, Warehouse


@dataclass
class Pass:
    """Actions that share their windows. Each window is one run."""

    members: list[Planned] = field(default_factory=list)

    @property
    def steps(self) -> list[Slice]:
        """Each with the days of the first member that has any."""
        dated = (each for each in self.members if each.steps[0].days)
        return list(next(dated, self.members[0]).steps)

    @property
    def actions(self) -> list[str]:
        names = (name for each in self.members for name in (*each.staging, each.action.name))
        return list(dict.fromkeys(names))

    def days(self, number: int) -> dict[str, Days]:
        tables = (each for each in self.members if each.action.kind == "incremental")
        return {t.action.name: days for t in tables if (days := t.steps[number].days)}

    def takes(self, planned: Planned) -> bool:
        return _rhythm(self.members[0]) == _rhythm(planned)


def _rhythm(planned: Planned) -> list[object]:
    several = len(planned.steps) > 1
    return [
        (step.vars, step.moment, several and step.days and (step.days.start, step.days.end))
        for step in planned.steps
    ]


def _is_now(planned: Planned) -> bool:
    return _rhythm(planned) == _rhythm(Planned(planned.action))


class Plan:
    def __init__(
        self,
        code: Variants,
        request: BackfillRequest,
        warehouse: Warehouse,
        chosen: Collection[str],
        excluded: Collection[str],
    ) -> None:
        self.code, self.request, self.warehouse = code, request, warehouse
        self._chosen, self._excluded = chosen, excluded
        self.planned: dict[str, Planned] = {}
        # Why each cannot be backfilled, and why each is passed over.
        self.refused: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        self._changed: dict[str, Changed] = {}
        self._reach = DaysReached(code, self._changed)
        self._edges = selection.edges(code.manifest, chosen)
        for name in self._edges:
            try:
                self._add(code.manifest.actions[name])
            except Refused as reason:
                self.refused[name] = str(reason)
            except PermanentError as error:
                self.refused[name] = f"could not be read, so its days are not known: {error}"

    def stored(self, action: Action) -> StoredRows | None:
        table = self.warehouse.describe(action.target)
        if table is None or table.kind != "table":
            return None
        return StoredRows(self.warehouse, self.code.manifest, action, table)

    def check(self) -> None:
        """Raise if the promise cannot be kept for some table, or if nothing heeds the dates."""
        if self.refused:
            reasons = "".join(f"\n  {name} {why}" for name, why in self.refused.items())
            raise SqlxflowError(
                f"Nothing was run, since not every table can be backfilled.{reasons}"
            )
        if not any(each.kind != "none" or each.steps[0].days for each in self.planned.values()):
            names = selection.some_of([*self.planned, *self.left_out]) or "no action"
            raise SqlxflowError(
                f"The selection has {names}, and none of it keeps rows by day, so a backfill would "
                "change nothing that `run` does not. Select an incremental table whose window "
                "follows vars, the clock or a watermark."
            )

    def _add(self, action: Action) -> None:
        name = action.name
        if action.errors:
            raise Refused(f"has an error: {action.errors[0]}")
        planned: Planned | None = Planned(action)
        if action.kind == "incremental":
            stored = self.stored(action)
            planner = TablePlanner(self.code, self.request, self._reach, action, stored)
            planned = planner.plan()
            if any(step.moment or step.vars for step in planned.steps):
                is_dated = bool(planned.steps[0].days and planned.steps[0].days.column)
                operations.refuse_open_deletes(self.code, action, planner.vars, is_dated)
            self._check_neighbours(planned)
        elif action.kind == "operations":
            planned = self._operation(action)
        if planned:
            self.planned[name] = planned
            if planned.changed:
                self._changed[name] = planned.changed

    def _operation(self, action: Action) -> Planned | None:
        code, name, request = self.code, action.name, self.request
        appended = operations.appended_to(code.with_procedures(name), action)
        loads = any(
            c.verb in ("INSERT", "MERGE", "UPDATE", "DELETE", "CALL", "EXECUTE", "EXPORT", "LOAD")
            for c in code.facts.changes(name)
        )
        staging = code.staging(name, code.date_vars, by_clock=False)
        if loads and (code.reads_vars(name) or staging):
            cleared = all(operations.clears_window(code, name, code.date_vars, t) for t in appended)
            if not (cleared or request.force):
                raise Refused(
                    f"inserts into {selection.some_of(appended)} with no DELETE of its window, so "
                    "it could double rows. Add one, or run it all the same with --force."
                )
            last = request.last or max(request.first, code.now.date() - DAY)
            days = Days(start=midnight(request.first, "UTC"), end=midnight(last + DAY, "UTC"))
            dated = replace(days, column=code.window(name, code.date_vars).column)
            by_vars = ByVars(code, name, code.date_vars, first_build=False)
            steps = map(by_vars.step, windows.split(days, request, last, ""))
            return Planned(
                action, "vars", tuple(steps), tuple(staging), Changed(dated), False, cleared
            )
        follows_clock = loads and code.window(name).kind == "clock"
        if not (appended or follows_clock) or code.is_refilled(name):
            return Planned(action)
        why = "loads the days of the clock" if follows_clock else "appends whatever the dates"
        if self._reach.sources(name):
            raise Refused(
                f"is an operation that {why}, so it cannot follow the tables before it. Make it "
                "an incremental table, or leave it out with --exclude."
            )
        self.left_out[name] = f"it is an operation that {why}"
        return None

    def _check_neighbours(self, planned: Planned) -> None:
        code, name = self.code, planned.action.name
        actions = code.manifest.actions
        if gone := [s for s in planned.staging if s in self._excluded or actions[s].disabled]:
            raise Refused(
                f"gets its window from {selection.some_of(gone)}, which must be built for each "
                "window and is left out. Put that back, or leave this table out too."
            )
        between = [
            each
            for each in code.behind(name)
            if actions[each].kind == "table" and self._reach.sources(each)
        ]
        if stale := [t for t in between if t not in self._chosen and t not in planned.staging]:
            raise Refused(
                f"reads the backfilled days through {selection.some_of(stale)}, which is not "
                "selected. Add that, or --include-dependents."
            )
        for reader in self._stamp_readers(name) if planned.steps[0].days else ():
            raise Refused(
                f"gets new load stamps, so {reader} would append those rows a second time. "
                "Add --include-dependents."
            )

    def _stamp_readers(self, name: str) -> Iterator[str]:
        code = self.code
        for other in (
            selection.downstream(code.manifest, [name]) if stamps(code.facts, name) else ()
        ):
            action = code.manifest.actions[other]
            if action.strategy == "append" and other not in self._chosen and not action.disabled:
                watermark = code.window(other).watermark
                if watermark and watermark.on_stamp and name in code.behind(other):
                    yield other

    def passes(self) -> list[Pass]:
        """A staging table is built with whatever reads it, and last of all as a run builds it."""
        code, actions = self.code, self.code.manifest.actions
        staging = dict.fromkeys(s for each in self.planned.values() for s in each.staging)
        edges = selection.edges(code.manifest, {*self._edges, *staging})
        passes: list[Pass] = []
        place: dict[str, int] = {}
        for name, parents in edges.items():
            place[name] = max((place[parent] for parent in parents), default=0)
            planned = self.planned.get(name)
            if name in staging or not planned:
                continue
            read = [s for s in (*code.behind(name), *parents) if s in staging]
            if actions[name].kind == "assertion" and read and not planned.staging:
                # It may be the gate of a table that reads the staged rows, so it goes with them.
                staging[name] = None
                continue
            planned = self._with_gates(planned, read, staging, edges)
            place[name] = _join(passes, planned, place[name], {*parents, *code.behind(name)})
        last_built = {name: each for each in passes for name in each.actions}
        for name in (name for name in edges if name in staging):
            if name not in last_built or not _is_now(last_built[name].members[0]):
                _join(passes, Planned(actions[name]), len(passes) - 1, ())
        return passes

    def _with_gates(
        self,
        planned: Planned,
        read: list[str],
        staging: Collection[str],
        edges: dict[str, tuple[str, ...]],
    ) -> Planned:
        needed = list(dict.fromkeys((*planned.staging, *read)))
        for name in needed:
            needed += (p for p in edges[name] if p in staging and p not in needed)
        return planned._replace(staging=tuple(name for name in edges if name in needed))


def _join(passes: list[Pass], planned: Planned, earliest: int, upstream: Collection[str]) -> int:
    """Add an action to the first pass that has its windows and comes late enough."""
    for number, each in list(enumerate(passes))[max(0, earliest) :]:
        follows_member = any(member.action.name in upstream for member in each.members)
        must_wait = follows_member and len(planned.steps) > 1 and not planned.keeps_days_apart
        if each.takes(planned) and not must_wait:
            each.members.append(planned)
            return number
    passes.append(Pass([planned]))
    return len(passes) - 1
