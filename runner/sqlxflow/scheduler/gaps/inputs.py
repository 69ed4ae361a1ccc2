"""What must run before a table, so that it reads what it would have read at a missed moment."""

from sqlxflow.compiler.cycles import parents_first
from sqlxflow.facts.project import target_of
from sqlxflow.facts.time.volatility import volatility
from sqlxflow.messages import Rejected
from sqlxflow.scheduler.actions import locks
from sqlxflow.scheduler.gaps import accounts
from sqlxflow.scheduler.gaps.book import Book
from sqlxflow.scheduler.gaps.shapes import accumulates, scope_of
from sqlxflow.scheduler.gaps.timetable import schedules_of
from sqlxflow.state.gaps import Gap
from sqlxflow.state.queues import queue_name
from sqlxflow.state.records import Write


class NotReady(Exception):
    """An input lacks the moment, and the run that fills the gap cannot give it that."""

    def __init__(self, table: str) -> None:
        self.table = table


class Upstream:
    """The actions that one table needs in the run for one moment."""

    def __init__(self, book: Book, table: str, moment: float) -> None:
        self._book, self._state, self._moment = book, book.state, moment
        self._facts, self._selected = book.scope.facts, book.scope.selected
        self._actions = self._facts.manifest.actions
        self._feeders = set(book.shape(table).window.parents)
        # By action, whether the run changes what reading it gives.
        self._changes: dict[str, bool] = {table: True}
        self.actions = [table]
        # The gaps of the inputs, which must be filled along with it.
        self.gaps: list[tuple[str, Gap]] = []
        for name in parents_first([table], lambda name: self._above(name, table)):
            if name != table:
                self._changes[name] = self._decide(name)

    def _above(self, name: str, table: str) -> list[str]:
        return self._parents(name) if name == table or self._may_run(name) else []

    def _may_run(self, name: str) -> bool:
        in_reach = name in self._selected or self._actions[name].kind == "view"
        return in_reach and not (accumulates(self._facts, name) and self._book.shape(name).owes)

    def _parents(self, name: str) -> list[str]:
        facts, action = self._facts, self._actions[name]
        read = {str(target).lower() for target in facts.of(action).reads}

        def feeds(parent: str) -> bool:
            if self._actions[parent].kind == "assertion" or parent.lower() in read:
                return True
            changes = (change for change in facts.changes(parent) if change.touches_rows)
            return any(
                len(change.path) < 2 or str(target_of(change.path, project)).lower() in read
                for change in changes
            )

        project = facts.manifest.project
        built = (p for p in facts.parents(name) if self._actions[p].kind != "declaration")
        return [p for p in built if not self._actions[p].disabled and feeds(p)]

    def _decide(self, name: str) -> bool:
        action = self._actions[name]
        if action.errors:
            raise NotReady(name)
        if action.kind == "assertion":
            self.actions += [name] * (name in self._selected)
            return False
        changed = any(self._changes.get(parent) for parent in self._parents(name))
        if name not in self._selected:
            if name in self._feeders or self._is_behind_elsewhere(name):
                raise NotReady(name)
            if changed and action.kind != "view":
                raise NotReady(name)
            return changed
        if name in self._book.scope.owing:
            return self._lacks_the_moment(name)
        if (
            action.kind == "view"
            and name not in self._feeders
            and locks.last_write_of(self._state, name)
        ):
            return changed
        dated = name in self._feeders or bool(volatility(self._facts, name).zones)
        repeats = self._may_repeat(name)
        if not (changed or self._is_stale(name) or (dated and not accumulates(self._facts, name))):
            return False
        if not repeats:
            raise NotReady(name)
        self.actions.append(name)
        return True

    def _lacks_the_moment(self, name: str) -> bool:
        gaps = getattr(self._book.tables.get(name), "gaps", ())
        mine = [(name, gap) for gap in gaps if gap.moment <= self._moment <= gap.last_moment]
        self.gaps += mine
        return bool(mine)

    def _may_repeat(self, name: str) -> bool:
        """Tell whether one more run of an action adds no row twice, and passes over none."""
        action, changes = self._actions[name], self._facts.changes(name)
        if action.kind == "incremental":
            shape = self._book.shape(name)
            if shape.window.watermark:
                tables = self._book.tables
                return not any(accounts.later_loads(gap, tables[t].loads) for t, gap in self.gaps)
            return shape.is_repeatable(self._moment)
        replaced = {c.path[-2:] for c in changes if c.verb in ("CREATE", "DROP", "TRUNCATE")}
        replaced |= {(action.target.schema, action.target.name)}
        own = all(c.path[-2:] in replaced for c in changes if c.touches_rows)
        return own and not accumulates(self._facts, name)

    def _built_since(self, name: str, moment: float) -> Write | None:
        lock = self._state.lock(name).record
        write = locks.last_write(self._state, lock)
        # A build that is under way takes nothing from the one before, and the fill waits for it.
        if lock and write and not self._state.result_at(write.result_key):
            write = lock.earlier_write
        result = write and self._state.result_at(write.result_key)
        if not (write and result and result.status == "succeeded"):
            return None
        # A tick may come early, so the moment's own run may have started before it.
        graph = self._state.find_graph(write.run) if result.started_at < moment else None
        is_its_run = graph and graph.run.scheduled and graph.run.time >= moment
        return write if result.started_at >= moment or is_its_run else None

    def _is_stale(self, name: str) -> bool:
        """It was last built before the moment, or before one of its own inputs."""
        own = self._built_since(name, self._moment)
        inputs = (locks.last_write_of(self._state, p) for p in self._facts.inputs(name))
        newer = (write for write in inputs if write and own and write.rank > own.rank)
        return own is None or (self._may_repeat(name) and any(newer))

    def _is_behind_elsewhere(self, name: str) -> bool:
        """Another workflow should have built it by the moment, and has not."""
        release = self._book.release
        for other in release.settings.workflows if self._actions[name].kind != "view" else ():
            schedules = schedules_of(release.settings.workflows, other)
            if other == self._book.name or not schedules or not self._selects(other, name):
                continue
            due = max(schedule.latest(self._moment) for schedule in schedules)
            ledger = self._state.ledgers.read(queue_name(other)).record
            gaps = getattr(ledger and ledger.tables.get(name), "gaps", ())
            lacks = any(gap.moment <= due <= gap.last_moment for gap in gaps)
            if lacks or not self._built_since(name, due):
                return True
        return False

    def _selects(self, workflow: str, name: str) -> bool:
        try:
            return name in scope_of(self._book.release, workflow).selected
        except Rejected:
            return False
