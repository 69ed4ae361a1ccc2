"""A warehouse whose jobs take time, and which records what each of them read and committed."""

import re
from dataclasses import dataclass, field

from sqlxflow.metadata import Access, Column, Table
from sqlxflow.ports import JobMissing, JobOutcome, PermanentError, Version
from tests.simulation import windows
from tests.simulation.tables import Tables

COLUMNS = (Column("k", "INT64"), Column("v", "STRING"))
TIMES = (Column("seen", "TIMESTAMP"), Column("taken", "TIMESTAMP"))
# Read from the text, so that the record owes nothing to what the script says of itself.
_CHANGE = re.compile(
    r"\s*(CREATE (?:OR REPLACE )?(?:TABLE|VIEW)|INSERT INTO|MERGE|UPDATE(?! SET))"
    r" \S*?(\w+)`?(?: |$)"
)
_STAMP = re.compile(r"code \d+, day \d+")


def _columns(sql):
    return (*(column for column in TIMES if f"{column.name}, " in sql), *COLUMNS)


@dataclass
class Job:
    id: str
    run: str
    action: str
    began: float
    ends: float
    # Each statement that changes something, with its line.
    statements: list[tuple[int, tuple[str, str]]] = field(repr=False)
    stamp: str
    inputs: tuple = field(repr=False)
    sql: str = field(repr=False)
    committed: list[tuple[str, str]] = field(default_factory=list)
    asked_to_stop: bool = False
    overwrote: bool = False
    outcome: JobOutcome | None = None

    @property
    def attempt(self):
        return int(self.id.rpartition("_")[2])

    @property
    def succeeded(self):
        return self.outcome is not None and not self.outcome.error


class RecordingWarehouse:
    def __init__(self, timeline, rng, scenario):
        self._timeline, self._rng, self._kinds = timeline, rng, scenario.kinds
        self._failing = rng.choice((0, 0.15, 0.3, 0.5))
        self._slow = 0.2 * (rng.random() < 0.1)
        self._jobs, self._scenario = {}, scenario
        self.tables = Tables(scenario)

    @property
    def jobs(self):
        """In order of starting, and without those that only keep an id from being used."""
        return [job for job in self._jobs.values() if job.run]

    def describe(self, target):
        if target.name not in self.tables.contents:
            return None
        is_view = self._kinds[target.name] in ("view", "assertion")
        query = self._scenario.shapes and windows.query(self._scenario, target.name, "")
        return Table(kind="view" if is_view else "table", columns=_columns(query or ""))

    def query(self, sql, options=None):
        """Only whether a table has rows in a window is ever asked."""
        start, end = windows.instants(sql)
        rows = windows.Rows(self._scenario, self.jobs).tables[re.search(r"(\w+)` WHERE", sql)[1]]
        return [{"found": 1} for minute in rows if start <= minute < end]

    def versions(self, lookups):
        names = (lookup.target.name for lookup in lookups)
        writes = ([job for job in self.jobs if job.committed and job.action == n] for n in names)
        return [Version(token=str(len(each))) if each else None for each in writes]

    def access(self, target, *, with_grants):
        return Access()

    def hidden_input(self, reading):
        return list

    def describe_query(self, sql, options=None, run=None):
        return _columns(sql)

    def ensure_dataset(self, target, location):
        # A quota, or a grant that is still spreading, can reject only one of two deliveries.
        if self._rng.random() < self._failing / 8:
            raise PermanentError("Quota exceeded.")

    def patch(self, target, patch):
        pass

    def submit(self, ref, sql, options):
        if ref.id in self._jobs:
            return
        rng, now = self._rng, self._timeline.now
        seconds = rng.uniform(300, 2500) if rng.random() < self._slow else rng.uniform(0.1, 30)
        found = ((line, _CHANGE.match(text)) for line, text in enumerate(sql.split("\n"), 1))
        action = options.labels.get("sqlxflow_action", "")
        seconds += 40 * (bool(action) and action == self._scenario.laggard)
        job = self._jobs[ref.id] = Job(
            id=ref.id,
            run=options.labels.get("sqlxflow_run", ""),
            action=action,
            began=now,
            ends=now + seconds,
            statements=[(line, match.groups()) for line, match in found if match],
            stamp=_STAMP.search(sql)[0] if action else "",
            inputs=self.tables.read(action) if action else (),
            sql=sql,
        )
        assert bool(job.statements) == bool(job.run), sql
        fails = not job.run or rng.random() < self._failing
        error = rng.choice(("Syntax error", "Backend error")) if fails else ""
        self._timeline.after(seconds, lambda: self._finish(job, error))

    def wait(self, ref, seconds):
        job, until = self._jobs.get(ref.id), self._timeline.now + seconds
        if job is None:
            raise JobMissing(ref.id)
        while job.outcome is None and self._timeline.now < until:
            self._timeline.sleep(
                min(job.ends, until, self._timeline.now + 100) - self._timeline.now
            )
        return job.outcome

    def unfinished_jobs(self, project):
        return {job.id for job in self._jobs.values() if job.outcome is None}

    def cancel(self, ref):
        if job := self._jobs.get(ref.id):
            job.asked_to_stop = True
            self._timeline.after(self._rng.uniform(0, 10), lambda: self._finish(job, "Cancelled"))

    def _finish(self, job, error):
        if job.outcome:
            return
        rng, done = self._rng, job.statements
        if error:
            done = done[: rng.choice((0, rng.randint(0, len(done))))]
        job.ends, job.committed = self._timeline.now, [statement for _, statement in done]
        if any(verb.startswith("CREATE") for verb, _ in job.committed):
            job.overwrote = job.action in self.tables.contents
        if job.committed:
            self.tables.commit(job, job.inputs)
        known = tuple(line for line, _ in done) if rng.random() < 0.85 else None
        job.outcome = JobOutcome(
            error=error, transient=error == "Backend error" and bool(job.run), committed_lines=known
        )
