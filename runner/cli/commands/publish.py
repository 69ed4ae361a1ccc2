"""`publish`: make the folder's code, or an earlier manifest, the release."""

from compiler.errors import SqlxflowError
from runner import releases
from runner.cli.building import build, show_diagnostics
from runner.cli.options import Compiling, Place
from runner.cli.sites import open_site
from runner.cli.terminal import Screen, counted, print_json


def publish(
    place: Place, compiling: Compiling, earlier: str, allow_errors: bool, as_json: bool
) -> None:
    with open_site(place) as site:
        manifest = site.state.manifests.load(earlier) if earlier else build(place, compiling)
        show_diagnostics(manifest.diagnostics)
        if manifest.errors and not (allow_errors or earlier):
            raise SqlxflowError(
                f"Nothing was published: the project has {counted(len(manifest.errors), 'error')}. "
                "With --allow-errors, the broken actions fail and the rest runs."
            )
        site.take_over()
        name = earlier or releases.upload(site.state.store, manifest)
        previous = releases.point_to(site.state.store, name)
        screen = Screen(aside=as_json)
        where = "" if place.on == "cloud" else " on this machine (--on cloud reaches the runner)"
        screen.say(f"Published {name}{where}, with {counted(len(manifest.actions), 'action')}.")
        if previous and previous != name:
            screen.say(f"To go back:  {site.command('publish', '--manifest', previous)}")
    if as_json:
        print_json({"manifest": name, "previous": previous})
