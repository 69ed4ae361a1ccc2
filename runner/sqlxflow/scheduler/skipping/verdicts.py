"""Whether an action has to run: its last proof, beside what is true now."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Action, Manifest, Target
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.time.volatility import Volatility
from sqlxflow.messages import digest
from sqlxflow.ports import Lookup
from sqlxflow.scheduler.skipping.code import code, meaning
from sqlxflow.scheduler.skipping.inputs import Ask, Inputs, inputs_of
from sqlxflow.state.proofs import Proof
from sqlxflow.state.records import Result

# How far our clock may be from the warehouse's.
SKEW_SECONDS = 10


class Occasion(NamedTuple):
    """What a run adds to its actions' code."""

    # The run's logical time.
    moment: float
    now: float
    service_account: str = ""
    full_refresh: bool = False


class Verdict(NamedTuple):
    # Why the action has to run, as in "it reads the time". Empty if it does not.
    reason: str
    # What is true now. None if a job's success would prove nothing.
    proof: Proof | None = None
    inputs: Inputs | None = None
    # When what the reason tells of happened, if that is known.
    at: float = 0


def judge(
    manifest: Manifest, action: Action, occasion: Occasion, last: Result | None, ask: Ask
) -> Verdict:
    """`last` is the result of the latest attempt that changed the table, or may have."""
    facts = facts_of(manifest)
    found, reads_rows = code(facts, action.name), not facts.reads_no_rows(action.name)
    if found.obstacle:
        return Verdict(f"it {found.obstacle}")
    inputs = inputs_of(found, action.target.in_project(manifest.project), ask, reads_rows)
    if inputs.doubt:
        return Verdict(f"{shown(manifest, inputs.doubt[0])} {inputs.doubt[1]}", inputs=inputs)
    if inputs.reads_itself and not action.strategy:
        return Verdict("it reads its own table", inputs=inputs)
    own_dates = (*found.reads.dates, *found.checks.dates) if reads_rows else ()
    real = [*(each for each in own_dates if not each.pinned), *inputs.dates] if reads_rows else []
    zones = tuple(sorted({zone for each in real for zone in each.zones}))
    today = dates_in(zones, occasion.now - SKEW_SECONDS)
    if today != dates_in(zones, occasion.now + SKEW_SECONDS):
        return Verdict("it reads the date, and it is midnight", inputs=inputs)
    text, old = digest(found.text, occasion.service_account), last and last.proof
    known = old.code if old and old.text == text else ""
    proof = Proof(
        code=known or digest(meaning(manifest, action), occasion.service_account),
        text=text,
        inputs={_name(k): version.token for k, version in inputs.versions.items() if version},
        dates=dates_in({zone for each in own_dates for zone in each.zones}, occasion.moment),
        zones=zones,
        today=today,
        unsettled=inputs.reads_itself,
        rows=inputs.own.rows if inputs.own else None,
        table=inputs.own.token if inputs.own else "",
    )
    if occasion.full_refresh:
        return Verdict("this is a full refresh", proof, inputs)
    reason, at = _difference(manifest, last, proof, inputs)
    if reason or not old:
        return Verdict(reason, proof, inputs, at)
    if old.unsettled:
        again = replace(proof, loads=old.loads)
        return Verdict("its last load changed rows, so another may change more", again, inputs)
    return Verdict("", replace(old, text=text), inputs)


def _difference(
    manifest: Manifest, last: Result | None, now: Proof, inputs: Inputs
) -> tuple[str, float]:
    own, old = inputs.own, last and last.proof
    if own is None:
        return "its table does not exist", 0
    if own.doubt or own.expires:
        return f"its table {own.doubt or 'has an expiry, which a build renews'}", 0
    if last and last.status != "succeeded":
        return "its last attempt did not succeed", 0
    if not old:
        return "nothing records what its table was built from", 0
    if old.code != now.code:
        return "its code or its settings changed", 0
    if old.table != own.token:
        return "its table was changed", own.changed_at
    changed = [
        (version.changed_at if version else 0, lookup.target)
        for lookup, version in inputs.versions.items()
        if old.inputs.get(_name(lookup)) != (version and version.token)
    ]
    if changed:
        at, target = max(changed)
        # A wildcard that lost a shard has no time to show for it.
        is_known = last and at >= last.started_at - SKEW_SECONDS
        return f"{shown(manifest, target)} changed", at if is_known else 0
    if old.inputs != now.inputs:
        return "what it reads changed", 0
    same_day = (old.dates, old.today) == (now.dates, now.today)
    return "" if same_day else "it reads the date, which has changed", 0


def dates_in(zones: Iterable[str], seconds: float) -> tuple[str, ...]:
    moment = datetime.fromtimestamp(seconds, UTC)
    return Volatility(zones=frozenset(zones)).dates(moment)


def shown(manifest: Manifest, target: Target) -> str:
    return str(target).removeprefix(f"{manifest.project}.")


def _name(lookup: Lookup) -> str:
    """A routine may have the name of a table."""
    return f"{lookup.target}{'()' * (lookup.role == 'routine')}"
