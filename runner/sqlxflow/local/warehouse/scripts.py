"""Takes a script from its text to its outcome, starting it over where `steps` asks for that."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import duckdb

from sqlxflow.facts.mentions import mentions
from sqlxflow.facts.project import target_of
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.scripts.parser import parse_script
from sqlxflow.googlesql.scripts.statements import Query, Unrunnable
from sqlxflow.local.warehouse.database import Connection, Database, Stop, Stopped
from sqlxflow.local.warehouse.dml import translate_query
from sqlxflow.local.warehouse.interpreter import Interpreter
from sqlxflow.local.warehouse.session import Session
from sqlxflow.local.warehouse.sources.folder import SourceTables
from sqlxflow.local.warehouse.steps import Mode, StartOver, Steps
from sqlxflow.local.warehouse.view_cache import ViewCache
from sqlxflow.metadata import Column
from sqlxflow.ports import PermanentError

Work = Callable[[Session], None]


class Scripts:
    def __init__(self, database: Database, sources: SourceTables, project: str) -> None:
        self._database, self._sources, self._project = database, sources, project
        self._views = ViewCache()

    def run_job(self, job: str, action: str, sql: str, stop: Stop) -> None:
        """The outcome goes to the database."""
        self._run(sql, partial(_interpret, sql, action=action), "whole", job, stop)

    def query(self, sql: str) -> tuple[list[dict[str, Any]], list[str]]:
        """Return the last statement's rows, and the script's notices."""
        session = self._ask(sql, partial(_interpret, sql, keeps_rows=True), "whole")
        return list(session.rows), list(session.steps.notices)

    def check(self, sql: str) -> None:
        self._ask(sql, partial(_interpret, sql, dry=True), "trial")

    def describe(self, sql: str) -> tuple[Column, ...]:
        body = parse_script(sql)
        if not body or not isinstance(query := body[-1].action, Query):
            raise Invalid("The last statement is not a query", body[-1].line if body else 0)
        found = []

        def work(session: Session) -> None:
            interpreter = Interpreter(session)
            interpreter.run(body[:-1])
            found.append(interpreter.step(lambda: translate_query(query, session)[1]))

        self._ask(sql, work, "trial")
        return found[-1]

    def _ask(self, sql: str, work: Work, mode: Mode) -> Session:
        session, error = self._run(sql, work, mode, "", Stop())
        if error:
            raise error
        return session

    def _run(
        self, sql: str, work: Work, mode: Mode, job: str, stop: Stop
    ) -> tuple[Session, PermanentError | None]:
        self._load_sources(sql, stop)
        blocker = None
        while True:
            with Connection(self._database, stop) as connection:
                steps = Steps(connection, job, mode)
                session = Session(
                    steps, self._sources, self._views, self._project, job.partition(" ")[0]
                )
                try:
                    if blocker:
                        connection.wait_for(blocker)
                    error = _error_of(work, session)
                    if mode != "trial":
                        steps.finish(error)
                    return session, error
                except StartOver as again:
                    mode, blocker = again.mode, again.wait_for
                except Stopped:
                    steps.give_up("Job execution was cancelled: User requested cancellation")
                    return session, None
                except Exception as bug:
                    # The job's record must still say what it committed.
                    error = Unsupported(f"this script (it failed with {bug!r})", session.line)
                    steps.give_up(str(error))
                    return session, error
                finally:
                    steps.abandon()

    def _load_sources(self, sql: str, stop: Stop) -> None:
        """Load ahead what the script plainly reads, so that no other script waits for its end.

        The script loads whatever this misses, and reports any error with its line.
        """
        folder = self._sources.folder.path
        named = mentions(sql) if folder and folder.is_dir() else []
        # What a shorter name means depends on the script's own settings.
        read = {
            each.path for each in named if each.place and each.place.is_source and each.path[2:]
        }
        for path in read - {each.path for each in named if each.use != "read"}:
            target = target_of(path, self._project)
            with suppress(PermanentError, Stopped, duckdb.Error):
                if self._sources.folder.find(target):
                    self._database.change(partial(self._sources.load_all, pattern=target), stop)


def _interpret(
    sql: str, session: Session, action: str = "", keeps_rows: bool = False, dry: bool = False
) -> None:
    session.action, session.keeps_rows, session.dry = action, keeps_rows, dry
    body = parse_script(sql)
    # A script that is sure to be rejected half-way had better not start.
    for statement in body:
        if isinstance(statement.action, Unrunnable):
            raise Unsupported(statement.action.error.construct, statement.line)
    Interpreter(session).run(body)


def _error_of(work: Work, session: Session) -> PermanentError | None:
    try:
        work(session)
    except PermanentError as error:
        return error
    except RecursionError:
        return Unsupported("SQL or views that are nested this deeply", session.line)
    return None
