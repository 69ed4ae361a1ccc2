"""One clock for a run: its moment is written into an action's SQL wherever that reads the clock."""

from datetime import UTC, datetime

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Action, Manifest, Sql, Statements, Target
from sqlxflow.facts.project import Facts, facts_of
from sqlxflow.facts.texts import READS_CLOCK, mentions_clock, texts_of


def at_moment(manifest: Manifest, name: str, time: float) -> Manifest:
    """Return the manifest with one action pinned, and the assertions that its script holds.

    Its facts stay those of the SQL as it was written.
    """
    facts, moment = facts_of(manifest), datetime.fromtimestamp(time, UTC)
    names = (name, *manifest.actions[name].asserted_first)
    changed = {n: _action(facts, n, moment) for n in names if mentions_clock(facts, n)}
    found = replace(manifest, actions=manifest.actions | changed if changed else manifest.actions)
    found.__dict__.update(facts=facts, moment=moment)
    return found


def moment_of(manifest: Manifest) -> datetime | None:
    """The moment that `at_moment` has given it."""
    moment: datetime | None = manifest.__dict__.get("moment")
    return moment


def all_at_moment(sql: Sql, time: float) -> Sql:
    """Pin a script that stores nothing, so that its stamps can be the moment too."""
    if not READS_CLOCK.search(sql.text):
        return sql
    from sqlxflow.facts.outline.flow import Flow
    from sqlxflow.facts.time.readings import pinned

    statements = Statements(operations=(sql,))
    action = Action(target=Target("", "", ""), kind="operations", file="", statements=statements)
    flow = Flow(Facts(Manifest(project="", location="")), action, first_build=True)
    waiting = {
        reading.place for term in (*flow.awaited, *flow.travels) for reading in term.readings
    }
    places = flow.readings.keys() - waiting
    return Sql(pinned(sql.text, places, datetime.fromtimestamp(time, UTC)), sql.lines)


def _action(facts: Facts, name: str, moment: datetime) -> Action:
    action = facts.manifest.actions[name]
    first, later = (_texts(facts, name, first_build, moment) for first_build in (True, False))
    incremental = action.incremental and _branch(action.incremental, later)
    partitions, where, *rest = later[len((incremental or action.statements).in_order) :]
    count = len(action.incremental_predicates)
    return replace(
        action,
        statements=_branch(action.statements, first),
        incremental=incremental,
        update_partition_filter=partitions,
        incremental_where=where,
        incremental_predicates=tuple(rest[:count]),
        check=action.check and replace(action.check, row_conditions=tuple(rest[count:])),
    )


def _texts(facts: Facts, name: str, first_build: bool, moment: datetime) -> list[str]:
    # It brings in the whole outline, which the functions load only when they need it.
    from sqlxflow.facts.time.readings import pinned, readings

    places = [place for place, rule in readings(facts, name, first_build) if rule == "pinned"]
    return [
        pinned(text, (place for place in places if place.text == index), moment)
        for index, text in enumerate(texts_of(facts.manifest.actions[name], first_build))
    ]


def _branch(branch: Statements, texts: list[str]) -> Statements:
    in_order = iter(texts)

    def taken(*parts: Sql) -> tuple[Sql, ...]:
        return tuple(Sql(next(in_order), sql.lines) for sql in parts)

    before, operations = taken(*branch.pre_operations), taken(*branch.operations)
    query = taken(branch.query)[0] if branch.query else None
    return Statements(query, before, taken(*branch.post_operations), operations)
