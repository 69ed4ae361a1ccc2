"""The page that `report` is asked for: of one run, or of the project."""

from msgspec.structs import asdict

from sqlxflow.compiler.manifest import Manifest
from sqlxflow.control.backends import Backend
from sqlxflow.control.checking import checker_for
from sqlxflow.control.remedies import advise
from sqlxflow.history.gaps import listed_gaps
from sqlxflow.messages import Rejected
from sqlxflow.report.columns import Json
from sqlxflow.report.rendering import render_report
from sqlxflow.report.versions import as_run, manifests_of


def page_of(backend: Backend, run: str) -> str:
    view = backend.view(backend.graph(run), scripts=True) if run else None
    if view and view.error:
        raise Rejected(f"Run {view.run} never started. {view.error}")
    manifests = manifests_of(backend.state, view) if view else {}
    manifest = as_run(view, manifests) if view else backend.release()
    advice = advise(backend, view) if view else None
    checked = checker_for(backend.place).check(manifest)
    return render_report(manifest, view, advice, checked, manifests, _gaps(backend, manifest))


def _gaps(backend: Backend, manifest: Manifest) -> list[Json]:
    """As they stand now, whichever run the page shows, and with whole commands."""
    workflows = (backend.state.manifests.find_release() or manifest).settings.workflows
    return [
        asdict(gap)
        | {"fill": [backend.command(*words) for words in gap.fill]}
        | {"dismiss": backend.command(*gap.dismiss)}
        for gap in listed_gaps(backend.state, workflows)
    ]
