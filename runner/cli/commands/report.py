"""`report`: write the page."""

from pathlib import Path

from runner.cli.building import build
from runner.cli.options import Compiling, Place
from runner.cli.report import render_report
from runner.cli.sites import open_site
from runner.cli.terminal import Screen
from runner.messages import Rejected


def report(place: Place, run: str, output: Path) -> None:
    with open_site(place) as site:
        manifests = site.state.manifests
        view = site.view(site.plan(run), scripts=True) if run else None
        if view and view.error:
            raise Rejected(f"Run {view.run} never started. {view.error}")
        if view:
            manifest = manifests.load(view.manifest, view.run)
        elif place.on == "cloud":
            manifest = manifests.load(manifests.released())
        else:
            manifest = build(place, Compiling())
        page = render_report(manifest, view, site.flags)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, encoding="utf-8")
    Screen().say(f"Wrote {output}")
