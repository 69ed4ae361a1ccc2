"""Where runs happen: in this process, against DuckDB or BigQuery, or in a deployed runner."""

import logging
import os
import re
import secrets
import time
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING, cast

from filelock import FileLock, Timeout

from sqlxflow import messages
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.compiler.settings import Cloud, Settings
from sqlxflow.control.building import build, overrides_of
from sqlxflow.control.listener import Listener
from sqlxflow.control.options import Compiling, On, Place, Workplace
from sqlxflow.control.places import cloud_of, environment_of, login_of, settle, usual_backend
from sqlxflow.history import status
from sqlxflow.history.status import RunView
from sqlxflow.local.bus import QueueBus
from sqlxflow.local.pump import Pump
from sqlxflow.local.store import FolderStore
from sqlxflow.messages import Cancel, Message, Rejected, Sweep, digest, slug
from sqlxflow.ports import Bus, Envelope, PermanentError, Warehouse
from sqlxflow.scheduler import runs
from sqlxflow.scheduler.context import Context, logger
from sqlxflow.state.graph import RunGraph
from sqlxflow.state.records import DAY
from sqlxflow.state.repository import State, is_recoverable

if TYPE_CHECKING:
    from sqlxflow.gcp.warehouse import BigQueryWarehouse
    from sqlxflow.local.warehouse import DuckWarehouse

LOCK_WAIT_SECONDS = 30
POLL_SECONDS = 0.2
_IN_DOUBT = "This acts on the local DuckDB warehouse. For BigQuery, add --on bigquery."
_BARE_COMMAND = re.compile(r"`sqlxflow (publish|run|status)`")
# The run's summary already says what the handlers log, so their log goes nowhere.
logger.addHandler(logging.NullHandler())


class Backend(ExitStack, ABC):
    def __init__(self, place: Place, listener: Listener, state: State, bus: Bus) -> None:
        super().__init__()
        self.place, self.listener, self.state, self._bus = place, listener, state, bus
        # The code about to run, once a command knows it.
        self.manifest: Manifest | None = None
        # Whether this command has made the folder's code the release.
        self.has_released = False
        # Whether it has said where it builds.
        self.has_announced = False
        self.push(self._aim_error)

    @cached_property
    def warehouse(self) -> Warehouse:
        return open_bigquery(self.place, *self._project_and_location())

    @property
    def local_warehouse(self) -> "DuckWarehouse":
        """The warehouse of `--on local`, with what only it can do."""
        return cast("DuckWarehouse", self.warehouse)

    def _project_and_location(self) -> tuple[str, str]:
        if self.manifest:
            return self.manifest.project, self.manifest.location
        from sqlxflow.compiler.project import project_defaults

        return project_defaults(self.place.project_dir, overrides_of(self.place, Compiling()))

    def command(self, *words: str) -> str:
        """Write a command that acts on this same backend."""
        place = self.place
        bypasses = isinstance(place, Workplace) and place.bypass_runner
        flags = ["--bypass-runner"] * (bypasses and words[0] in ("run", "retry", "backfill"))
        flags += ["--on", str(place.on)] * (place.on != "local" or self._usual != "local")
        flags += ["--credentials", str(place.credentials)] if place.credentials else []
        return place.command(*words, *flags)

    @cached_property
    def _usual(self) -> On | None:
        return usual_backend(self.place)

    def aimed(self, text: str) -> str:
        """Add our flags to the commands that the layers below, which know of none, suggest."""
        return _BARE_COMMAND.sub(lambda found: f"`{self.command(found[1])}`", text)

    def _aim_error(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Rejected | PermanentError):
            error.args = (self.aimed(str(error)),)

    def note_any_doubt(self) -> None:
        """For a command that builds nothing. One that builds is refused instead."""
        if self.place.is_in_doubt and not self.has_announced:
            self.listener.note(_IN_DOUBT)
            self.has_announced = True

    def folder_settings(self) -> Settings:
        """What sqlxflow.yaml says now, without compiling the project."""
        from sqlxflow.compiler.settings_file import read_settings

        return read_settings(self.place.project_dir).in_environment(self.place.env)

    def release(self) -> Manifest:
        """Away from the cloud, the release is whatever the folder holds."""
        if self.place.on == "cloud":
            return self.state.manifests.release()
        return build(self.place, Compiling())

    def settings(self) -> Settings:
        """The release's, without compiling the project."""
        return self.release().settings if self.place.on == "cloud" else self.folder_settings()

    def graph(self, run: str) -> RunGraph:
        graph = next(self.state.history(), None) if run == "last" else self.state.graph(run)
        if graph is None:
            raise Rejected(f"There is no run yet. `{self.command('run')}` starts one.")
        return graph

    def view(self, graph: RunGraph, scripts: bool = False) -> RunView:
        return status.view_run(self.state, graph, scripts=scripts)

    def status_of(self, view: RunView) -> str:
        is_dead = view.status == "running" and not self.is_attended()
        return "interrupted" if is_dead else view.status

    def send(self, message: Message | bytes) -> str:
        """Return its id. Bytes are one of Google's own notifications."""
        if isinstance(message, bytes):
            return self._bus.publish("triggers", [Envelope(message)])[0]
        envelope = Envelope(messages.encode(message))
        return self._bus.publish(messages.topic_of(message), [envelope])[0]

    def take_over(self) -> None:
        """Become the one process that runs things here."""

    def stop_interrupted(self, spared: str = "") -> None:
        """Cancel the runs that a dead process left, so that they hold no table's lock."""

    def cancel(self, run: str) -> None:
        self.send(Cancel(run))

    def poll_seconds(self, waited: float) -> float:
        """How long to leave a run between two looks at it."""
        return POLL_SECONDS

    def can_query(self) -> bool:
        """Tell whether the warehouse answers without a wait for another process."""
        return True

    @abstractmethod
    def work(self, seconds: float) -> bool:
        """Let the runner go on for a while. Return False if it has nothing left to do."""

    @abstractmethod
    def is_attended(self) -> bool:
        """Tell whether anything is alive to move an unfinished run on."""


class CloudBackend(Backend):
    def __init__(self, place: Place, listener: Listener) -> None:
        cloud = cloud_of(place)
        from sqlxflow.gcp.deployment import connect

        store, bus = connect(cloud)
        threads = ThreadPoolExecutor(8)
        super().__init__(place, listener, State(store, threads.map), bus)
        self.enter_context(threads)

    def poll_seconds(self, waited: float) -> float:
        # Each look is a listing that is paid for.
        return min(5, max(POLL_SECONDS, waited / 20))

    def work(self, seconds: float) -> bool:
        time.sleep(seconds)
        return True

    def is_attended(self) -> bool:
        return True


class InProcessBackend(Backend):
    """The handlers run in this process, with their state in the project's folder."""

    def __init__(self, place: Place, listener: Listener) -> None:
        name = (
            f"{place.on}-{slug(place.env)}-{digest(place.env)[:4]}" if place.env else str(place.on)
        )
        self._folder = place.project_dir / ".sqlxflow" / name
        self.database = self._folder / "warehouse.duckdb"
        self._queue, self._lock = QueueBus(), FileLock(self._folder / "lock")
        self._pump: Pump | None = None
        self.store = FolderStore(self._folder / "state", is_recoverable)
        super().__init__(place, listener, State(self.store), self._queue)

    @cached_property
    def warehouse(self) -> Warehouse:
        if self.place.on == "bigquery":
            return super().warehouse
        from sqlxflow.local.warehouse import DuckWarehouse

        project, _ = self._project_and_location()
        actions = self.manifest.actions if self.manifest else {}
        declared = [action.target for action in actions.values() if action.kind == "declaration"]
        self.take_over()
        warehouse = DuckWarehouse(self.database, self.place.data_dir, project, declared, actions)
        return self.enter_context(closing(warehouse))

    def take_over(self) -> None:
        if self._lock.is_locked:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder.parent / ".gitignore").write_text("*\n")
        holder = self._folder / "holder"
        holder.touch()
        try:
            # `is_attended` in another process holds the lock for an instant.
            self._lock.acquire(timeout=0.2)
        except Timeout:
            busy = f"Another sqlxflow (process {holder.read_text()}) is using {self._folder}."
            self.listener.note(f"{busy} Waiting up to {LOCK_WAIT_SECONDS} s.")
            try:
                self._lock.acquire(timeout=LOCK_WAIT_SECONDS)
            except Timeout:
                hint = f"`{self.command('status', 'last', '--watch')}` follows its run."
                raise SqlxflowError(f"{busy} {hint}") from None
        self.callback(self._lock.release)
        holder.write_text(str(os.getpid()))
        runs.finish_openings(self.state)

    def is_attended(self) -> bool:
        if self._lock.is_locked:
            return True
        try:
            with self._lock.acquire(timeout=0):
                return False
        except Timeout:
            return True

    def can_query(self) -> bool:
        return self.place.on != "local" or self._lock.is_locked or not self.is_attended()

    def stop_interrupted(self, spared: str = "") -> None:
        graphs = filter(None, map(self.state.find_graph, self.state.active.marks()))
        stopping = []
        # All are cancelled before any is swept, since the end of one would wake the next.
        for graph in graphs:
            run, log = graph.run.id, self.state.log(graph)
            if not (log.outcome or log.cancelled):
                if run == spared:
                    continue
                self.listener.note(f"Cancelling run {run}, which was interrupted.")
                runs.log_cancel(self.state, graph, secrets.token_hex(8), time.time())
            stopping.append(run)
        for run in stopping:
            while self._started_pump().work(1, Sweep(run=run)):
                pass

    def cancel(self, run: str) -> None:
        self._started_pump().make_room_to_cancel()
        super().cancel(run)

    def work(self, seconds: float) -> bool:
        return self._started_pump().work(seconds, Sweep())

    def _started_pump(self) -> Pump:
        if self._pump is None:
            self.take_over()
            after_job = None
            # The local database needs no labels: it lies beside its run state, and is lost with it.
            if self.place.on == "bigquery":
                from sqlxflow.review.marks import Labeller

                after_job = self.enter_context(closing(Labeller(self.warehouse))).after_job
            # A handler waits for its job here. If it left early, more than --jobs jobs would run.
            context = Context(
                self.state,
                self._queue,
                self.warehouse,
                wait_seconds=DAY,
                swept_when_idle=True,
                after_job=after_job,
            )
            jobs = self.place.jobs if isinstance(self.place, Workplace) else 1
            self._pump = self.enter_context(closing(Pump(context, self._queue, jobs)))
        return self._pump


def open_bigquery(place: Place, project: str, location: str) -> "BigQueryWarehouse":
    from sqlxflow.gcp.access import credentials_from
    from sqlxflow.gcp.warehouse import BigQueryWarehouse

    login = login_of(place)
    account = credentials_from(login.key) if login and login.key else None
    return BigQueryWarehouse(project, location, account)


def _where(place: Place, cloud: Cloud) -> str:
    deployed = f'the deployed runner of "{place.env}"'
    if place.on == "cloud":
        return f"This acts on {deployed}, {cloud.name} in {cloud.project} (--on cloud)."
    here = "the local DuckDB warehouse" if place.on == "local" else "BigQuery from this machine"
    return f"This acts on {here}, and not on {deployed}. For that, use --on cloud."


def open_backend(place: Place, listener: Listener | None = None) -> Backend:
    """Open the backend that a request's options choose, and say where that may surprise."""
    if not place.project_dir.is_dir():
        raise SqlxflowError(f"There is no folder {place.project_dir}.")
    settle(place)
    cloud, listener = environment_of(place).cloud, listener or Listener()
    if cloud:
        listener.note(_where(place, cloud))
    backend = (CloudBackend if place.on == "cloud" else InProcessBackend)(place, listener)
    if not (cloud or isinstance(place, Workplace)):
        backend.note_any_doubt()
    return backend
