"""When a script's statements commit.

BigQuery commits each statement, and finishes a job whatever happens to its client. A local job
dies with the process, so a script first runs whole in one DuckDB transaction: a kill or a cancel
then leaves nothing of it, and it can simply run again. DuckDB has no savepoints, so a script
that must undo some of its changes and keep others starts over and commits statement by statement.
"""

from collections.abc import Callable
from typing import Literal, TypeVar

import duckdb

from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.local.warehouse.database import Conflict, Connection, Transaction
from sqlxflow.local.warehouse.entries import EntryKey
from sqlxflow.ports import JobOutcome, PermanentError

T = TypeVar("T")
# A trial never commits.
Mode = Literal["whole", "stepwise", "trial"]
INTERRUPTED = "The process ended while the script was running."
_ROLLED_BACK = "The script never committed its transaction: it was rolled back."


class StartOver(Exception):
    def __init__(self, mode: Mode, wait_for: EntryKey | None = None) -> None:
        self.mode, self.wait_for = mode, wait_for


class Steps:
    def __init__(self, connection: Connection, job: str, mode: Mode) -> None:
        self._connection, self._job, self._mode = connection, job, mode
        self._open: Transaction | None = None
        # The line of each statement that changed something permanent, with the rows it changed.
        self._committed: list[tuple[int, int | None]] = []
        self._pending: list[tuple[int, int | None]] = []
        # The count of writes at the script's own BEGIN TRANSACTION.
        self._begun_at: int | None = None
        self._aborted = False
        self.notices: dict[str, None] = {}

    @property
    def transaction(self) -> Transaction:
        if self._open is None:
            self._open = Transaction(self._connection)
        return self._open

    @property
    def in_transaction(self) -> bool:
        return self._begun_at is not None

    def check_stop(self) -> None:
        self._connection.stop.check()

    def changed(self, line: int, rows: int | None) -> None:
        self._pending.append((line, rows))

    def take(self, work: Callable[[], T]) -> T:
        """Do one statement's work, wholly or not at all."""
        while True:
            self.check_stop()
            before = self.transaction.writes
            try:
                result = work()
                if self._mode == "stepwise" and not self.in_transaction:
                    self._commit(INTERRUPTED if self._pending else None)
                return result
            except Conflict as conflict:
                self._give_way(conflict.key, before)
            except duckdb.Error as error:
                self._undo(before)
                raise self._rejection(error) from None
            except PermanentError:
                if self.transaction.writes > before:
                    self._undo(before)
                raise

    def begin(self) -> None:
        if self.in_transaction:
            raise Invalid("A transaction cannot begin inside another")
        self._begun_at, self._aborted = self.transaction.writes, False

    def end(self, commit: bool) -> None:
        begun_at, self._begun_at = self._begun_at, None
        if begun_at is None:
            raise Invalid(f"There is no transaction to {'commit' if commit else 'roll back'}")
        if (self._aborted or not commit) and self.transaction.writes > begun_at:
            self._undo(begun_at)
        if commit and self._aborted:
            raise Invalid("The transaction cannot commit, since one of its statements failed")
        self.take(lambda: None)

    def finish(self, failure: PermanentError | None) -> None:
        if self.in_transaction:
            self.end(commit=False)
            if not failure:
                self.notices[_ROLLED_BACK] = None
        try:
            # An outcome with no error is a success, so even ERROR('') needs a text.
            error = (str(failure) or "The script raised an error with no text.") if failure else ""
            self._commit(error, failure.line if failure else 0)
        except duckdb.Error as refusal:
            if self._mode == "whole":
                raise StartOver("stepwise") from None
            raise self._rejection(refusal) from None

    def give_up(self, reason: str) -> None:
        self.abandon()
        self._commit(reason)

    def abandon(self) -> None:
        if self._open:
            self._open.rollback()
        self._open, self._pending = None, []

    def _outcome(self, error: str, line: int = 0) -> JobOutcome:
        changes = self._committed + self._pending
        counts = [rows for _, rows in changes if rows is not None]
        return JobOutcome(
            error=error,
            error_line=line,
            committed_lines=tuple(sorted({line for line, _ in changes})) if error else (),
            notices=tuple(self.notices),
            rows_changed=sum(counts) if counts else None,
        )

    def _commit(self, error: str | None, line: int = 0) -> None:
        """With an error of None, the job's record stays as it is."""
        outcome = self._outcome(error or "", line)
        self.transaction.commit("" if error is None else self._job, outcome)
        self._committed += self._pending
        self._open, self._pending = None, []

    def _undo(self, writes_to_keep: int) -> None:
        if writes_to_keep and self._mode == "whole":
            raise StartOver("stepwise")
        self.abandon()
        self._aborted |= self.in_transaction

    def _give_way(self, key: EntryKey, writes_to_keep: int) -> None:
        if self._mode != "stepwise" and (writes_to_keep or self.in_transaction):
            raise StartOver(self._mode, wait_for=key)
        self.abandon()
        if writes_to_keep:
            self._aborted = True
            raise Invalid(f"Transaction is aborted due to concurrent update against {key.target}")
        self._connection.wait_for(key)

    def _rejection(self, error: duckdb.Error) -> PermanentError:
        """Errors in the data are the script's to catch; those of our own SQL are not."""
        text = self._connection.database.explain(error)
        ours = (duckdb.BinderException, duckdb.ParserException, duckdb.NotImplementedException)
        if isinstance(error, ours) and "GROUP BY" not in str(error):
            return Unsupported(f"this statement ({text})")
        return Invalid(text)
