"""`run`, `send`, `retry` and `cancel`: each publishes one message and follows it."""

import secrets
import time

import typer
from msgspec.structs import replace

from runner import messages, releases, runs, triggers
from runner.cli import summary
from runner.cli.building import build, show_diagnostics
from runner.cli.choosing import choose, warn
from runner.cli.following import drain, follow, watch
from runner.cli.options import Compiling, Picks, Workplace
from runner.cli.sites import Site, open_site
from runner.cli.terminal import Screen, print_json
from runner.messages import Arrived, Cancel, Event, Message, Retry, RunAction, Start, Sweep, Tick
from runner.view import RunView


def run(place: Workplace, picks: Picks, compiling: Compiling, as_json: bool) -> None:
    screen = Screen(aside=as_json)
    with open_site(place) as site:
        choice = choose(site, picks, compiling)
        warn(choice)
        if picks.changed and not choice.reasons:
            screen.say("Nothing has changed.")
            _conclude(site, [], as_json)
            return
        site.take_over()
        run_id = f"{triggers.stamp(time.time())}-{secrets.token_hex(3)}"
        _conclude(site, carry_out(site, screen, choice.start(site, run_id)), as_json)


def send(place: Workplace, data: bytes, as_json: bool) -> None:
    body = messages.json_object(data)
    # Google's own shapes have no "type", and go as they are.
    native = "protoPayload" in body or body.get("kind") == "storage#object"
    deliver(place, data if native else messages.parse(body), as_json)


def deliver(place: Workplace, message: Message | bytes, as_json: bool) -> None:
    with open_site(place) as site:
        if isinstance(message, bytes | Tick | Arrived | Start) or getattr(message, "latest", False):
            release_folder(site)
        site.take_over()
        _conclude(site, carry_out(site, Screen(aside=as_json), message), as_json)


def cancel(place: Workplace, run_id: str, as_json: bool) -> None:
    screen = Screen(aside=as_json)
    with open_site(place) as site:
        plan = site.plan(run_id)
        if site.state.log(plan).outcome:
            screen.say("The run had already finished.")
        elif place.on != "cloud" and site.is_attended():
            # The process that runs it has the only queue, and watches the run's log.
            runs.request_cancel(site.state, plan, secrets.token_hex(8), time.time())
            watch(site, screen, plan, time.time())
        else:
            site.take_over()
            carry_out(site, screen, Cancel(plan.run.id))
        view = site.view(plan)
        summary.summarize(site, screen, view)
    if as_json:
        print_json(summary.as_json(view))


def release_folder(site: Site) -> None:
    """Away from the cloud, the release is whatever the folder holds."""
    if site.place.on != "cloud":
        site.manifest = build(site.place, Compiling())
        show_diagnostics(d for d in site.manifest.diagnostics if d.severity == "warning")
        site.take_over()
        releases.publish(site.state.store, site.manifest)


def carry_out(site: Site, screen: Screen, message: Message | bytes) -> list[RunView]:
    """Publish a message, and return the runs that it led to, once they have ended."""
    since, named = time.time(), message.id if isinstance(message, Start) else ""
    if isinstance(message, Retry | RunAction | Cancel):
        plan = site.plan(message.run)
        named, message = plan.run.id, replace(message, run=plan.run.id)
        if plan.run.manifest:
            site.manifest = site.state.manifests.load(plan.run.manifest, named)
    if isinstance(message, Sweep | Event):
        site.send(message)
        drain(site)
        screen.say("Sent.")
        return []
    site.stop_interrupted(spared=named)
    sent = site.publish("triggers", message) if isinstance(message, bytes) else site.send(message)
    return [site.view(plan) for plan in follow(site, screen, sent, since)]


def _conclude(site: Site, views: list[RunView], as_json: bool) -> None:
    for view in views:
        summary.summarize(site, Screen(aside=as_json), view)
    if as_json:
        # One arrival can start several workflows. The one to look at comes first.
        ordered = sorted(views, key=lambda view: view.status == "succeeded")
        nothing: dict[str, object] = {"run": None, "status": "succeeded", "actions": []}
        first, *others = [summary.as_json(view) for view in ordered] or [nothing]
        print_json(first | {"other_runs": others} if others else first)
    if any(view.status != "succeeded" for view in views):
        raise typer.Exit(1)
