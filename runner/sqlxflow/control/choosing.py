"""From a request's options to the code that a run uses and the actions that it takes."""

import time
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from sqlxflow import selection
from sqlxflow.compiler.errors import suggestion
from sqlxflow.compiler.manifest import Manifest, Overrides
from sqlxflow.compiler.settings import Selection
from sqlxflow.control import older_code
from sqlxflow.control.backends import Backend
from sqlxflow.control.building import build, compiled_as, overrides_of, warnings_of
from sqlxflow.control.clearance import approve_build
from sqlxflow.control.options import Compiling, Picks, RunPicks
from sqlxflow.control.wording import counted
from sqlxflow.messages import Start
from sqlxflow.moments import in_words, read_moment
from sqlxflow.ports import Warehouse

if TYPE_CHECKING:
    from sqlxflow.control.reviewing import Review
    from sqlxflow.review.clones import TableStart


@dataclass(frozen=True)
class Choice:
    # The code to run. If the run is deferred, its refs lead to production.
    manifest: Manifest
    selection: Selection
    # Each selected action, with the reason.
    reasons: dict[str, str]
    workflow: str = ""
    # Where a message can say all that differs from the release: the vars to send.
    release_vars: dict[str, str] | None = None
    # Of `--changed` and `--defer`.
    review: "Review | None" = None
    skip_unchanged: bool | None = None
    # What --as-of gave. Without it, a run's moment is when it is asked for.
    as_of: datetime | None = None
    # The actions that a person has named. A full refresh erases no other snapshot.
    named: tuple[str, ...] = ()

    @property
    def moment(self) -> float:
        return self.as_of.timestamp() if self.as_of else time.time()

    @property
    def as_compiled(self) -> Manifest:
        return self.review.manifest if self.review else self.manifest

    def start(self, backend: Backend, run_id: str) -> Start:
        """Return the message that starts the run, once all that it needs is in place."""
        approve_build(backend, self.manifest, self.reasons)
        picked = asdict(self.selection)
        picked["skip_unchanged"] = self.skip_unchanged
        picked |= {"as_of": self.as_of.isoformat()} if self.as_of else {}
        if self.review and self.selection.full_refresh:
            picked["named"] = self.named
        if self.workflow:
            own = self.manifest.settings.workflows[self.workflow].exclude
            added = tuple(word for word in self.selection.exclude if word not in own)
            picked |= {"workflow": self.workflow, "actions": (), "tags": (), "exclude": added}
        if self.release_vars is not None:
            return Start(**picked, id=run_id, vars={**self.release_vars})
        if self.review and self.manifest.deferred:
            code, picked["days"] = self.review.make_clones(), self.review.days
        else:
            older_code.observe_locally(backend, code := self.manifest)
        return Start(**picked, id=run_id, manifest=backend.state.manifests.upload(code))

    def preview(self, backend: Backend) -> tuple[Warehouse, dict[str, "TableStart"]]:
        """The warehouse as the run would find it, and what is done to tables beforehand."""
        return self.review.preview() if self.review else (backend.warehouse, {})


def choose(backend: Backend, picks: Picks, compiling: Compiling) -> Choice:
    as_of, compares = moment_asked(backend, picks), picks.changed or picks.defers
    moment = as_of.timestamp() if as_of else None
    manifest = (from_folder if compares else code_for)(backend, picks, compiling, moment)
    backend.manifest, picked = manifest, selection_from(picks, manifest)
    skips = picks.skip_unchanged if isinstance(picks, RunPicks) else None
    named = selection.named_outright(manifest, picked)
    choice = partial(Choice, skip_unchanged=skips, as_of=as_of, named=named)
    if compares:
        from sqlxflow.control.reviewing import Review

        review = Review(backend, manifest, picks, compiling, picked)
        review.take_due_gates()
        # A deferred run's tables are only copies, so it may erase any.
        named = selection.named_outright(manifest, review.picked) if picks.defers else named
        return choice(review.code, review.picked, review.reasons, review=review, named=named)
    given = overrides_of(backend.place, compiling)
    only_vars = given == Overrides(environment=given.environment, vars=given.vars)
    sent = given.vars if only_vars and backend.place.on == "cloud" else None
    return choice(manifest, picked, selection.select(manifest, picked), picks.workflow, sent)


def moment_asked(backend: Backend, picks: Picks) -> datetime | None:
    """Read --as-of, and say what was understood."""
    if not isinstance(picks, RunPicks) or picks.as_of is None:
        return None
    workflow = backend.settings().workflows.get(picks.workflow) if picks.workflow else None
    zone = workflow.time_zone if workflow else "UTC"
    moment = read_moment(picks.as_of, zone)
    backend.listener.note(f"As of {in_words(moment, zone)}.")
    return moment


def warn(backend: Backend, choice: Choice) -> None:
    """Tell of what the run itself will not."""
    manifest, listener = choice.manifest, backend.listener
    listener.diagnose(warnings_of(manifest))
    told = {error for name in choice.reasons for error in manifest.actions[name].errors[:1]}
    if untold := [error for error in manifest.errors if error not in told]:
        files = selection.some_of(dict.fromkeys(error.file for error in untold))
        text = f"{counted(len(untold), 'other error')} in {files}."
        listener.warn(f"{text} `{backend.place.command('compile')}` shows all.")
    sources = "\n".join(manifest.sources.values()) if manifest.overrides.vars else ""
    for name in manifest.overrides.vars:
        if name not in sources:
            hint = suggestion(name, manifest.vars.keys() - {name})
            if not hint and len(manifest.overrides.vars) > 1:
                hint = " If it is part of another's value, give that one with --var NAME=VALUE."
            listener.warn(f'nothing in the project names the var "{name}".{hint}')
    for text in choice.review.notes() if choice.review else ():
        listener.note(text)


def selection_from(picks: Picks, manifest: Manifest) -> Selection:
    picked = Selection(**{k: v for k, v in vars(picks).items() if k in Selection.__struct_fields__})
    if not picks.workflow:
        return picked
    return selection.workflow_selection(selection.find_workflow(manifest, picks.workflow), picked)


def from_folder(
    backend: Backend, picks: Picks, compiling: Compiling, moment: float | None = None
) -> Manifest:
    given = overrides_of(backend.place, compiling)
    if picks.workflow and (workflow := backend.folder_settings().workflows.get(picks.workflow)):
        given = replace(given, vars=workflow.vars | given.vars)
    return build(backend.place, compiling, given, moment=moment)


def code_for(
    backend: Backend, picks: Picks, compiling: Compiling, moment: float | None = None
) -> Manifest:
    """The folder's code or, in the cloud, the release's."""
    if backend.place.on != "cloud":
        return from_folder(backend, picks, compiling, moment)
    released, given = backend.release(), overrides_of(backend.place, compiling)
    workflow_vars = selection.find_workflow(released, picks.workflow).vars if picks.workflow else {}
    usual = asdict(Overrides())
    laid_over = {key: value for key, value in asdict(given).items() if value != usual[key]}
    laid_over["vars"] = released.overrides.vars | workflow_vars | given.vars
    return compiled_as(released, replace(released.overrides, **laid_over), moment, compiling.vars)
