"""`diff`: compare the tables of a review with production's."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace as with_fields
from functools import cache, partial

from msgspec import Struct
from msgspec.structs import replace

from sqlxflow import selection
from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.compiler.settings import Selection
from sqlxflow.control.backends import Backend
from sqlxflow.control.choosing import from_folder, selection_from
from sqlxflow.control.listener import Listener
from sqlxflow.control.options import Compiling, Matching, Picks
from sqlxflow.control.reviewing import Comparing
from sqlxflow.facts.previews import columns_in
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.time.stamps import stamps
from sqlxflow.metadata import Table
from sqlxflow.ports import Warehouse, described, limits_of
from sqlxflow.review import trial_days
from sqlxflow.review.comparison import (
    Comparison,
    Leeway,
    Secrets,
    TableDiff,
    checked_condition,
    is_named,
    read_tolerance,
    stated_keys,
)
from sqlxflow.review.reach import not_rebuilt
from sqlxflow.review.sides import Sides
from sqlxflow.review.tagged_values import TaggedValues
from sqlxflow.script.columns import extended
from sqlxflow.script.partitions import demanded_column
from sqlxflow.sources.data_folder import DataFolder

LOCAL_MEBIBYTES = 200


class ProjectDiff(Struct):
    """As `--json` prints it."""

    tables: list[TableDiff]
    # The actions downstream that the differences reach, and that the review has not built.
    not_rebuilt: list[str]


def diff(backend: Backend, picks: Picks, compiling: Compiling, how: Matching) -> ProjectDiff:
    condition = "" if how.where is None else checked_condition(how.where)
    tolerance = None if how.tolerance is None else read_tolerance(how.tolerance)
    picks = with_fields(picks, defer=True)
    manifest = backend.manifest = from_folder(backend, picks, compiling)
    picked = selection_from(picks, manifest)
    chosen = Comparing(backend, manifest, picks, compiling, picked, "diff")
    sides, warehouse = chosen.sides, backend.warehouse
    assert sides
    built = _built(warehouse, manifest)
    named = _named_outright(manifest, picked)
    tables = {
        name: other.target if (other := sides.counterparts.get(name)) else None
        for name in selection.edges(manifest, chosen.reasons)
        if name in named or (built.get(name) and manifest.actions[name].kind != "assertion")
    }
    codes = chosen.production.codes([str(target) for target in tables.values() if target])
    chosen.production.make_readable([target for target in tables.values() if target])
    if backend.place.on == "local":
        backend.local_warehouse.limit_memory(LOCAL_MEBIBYTES)
    secrets = _secrets(backend, sides, tables, codes)
    diffs, conditions = [], _conditions(warehouse, manifest, tables, condition)
    for name, theirs in tables.items():
        action = manifest.actions[name]
        stated = stated_keys(manifest, action)
        keys = [how.key] * bool(how.key)
        keys += (key for key in stated if not any(is_named(part, how.ignore) for part in key))
        own, note = conditions[name]
        leeway = Leeway(how.ignore, _load_stamps(manifest, name, codes, theirs), tolerance)
        limits = limits_of(manifest.settings_for(action), sqlxflow_diff=action.target.name)
        comparison = Comparison(warehouse, limits, own, leeway, secrets.get(name))
        insist = bool(how.key) and len(tables) == 1
        diffs.append(comparison.compare(action.target, theirs, keys, insist))
        diffs[-1].notes += filter(None, [note])
        trial_days.tell(diffs[-1], action, warehouse, backend.state)
    ignored = [column for each in diffs for column in each.ignored]
    for word in how.ignore if diffs else ():
        if not any(is_named(column, [word]) for column in ignored):
            backend.listener.warn(f'--ignore "{word}" names no column that would be compared.')
    columns = _both_sides(warehouse, sides, diffs)
    schema_of = DataFolder(backend.place.data_dir).schema_of
    return ProjectDiff(diffs, not_rebuilt(manifest, diffs, built, columns, schema_of))


def without_values(found: ProjectDiff, listener: Listener) -> ProjectDiff:
    """Keep names and counts. The warehouse's error may quote a value too, so it is told aside."""
    tables = []
    for each in found.tables:
        if each.error:
            listener.warn(f"{each.name} could not be compared: {each.error}")
        columns = [replace(column, examples=[]) for column in each.changed_columns]
        error = each.error and "See the command's standard error."
        tables.append(
            replace(
                each, changed_columns=columns, added_examples=[], removed_examples=[], error=error
            )
        )
    return replace(found, tables=tables)


def _load_stamps(
    manifest: Manifest, name: str, codes: dict[str, Manifest], theirs: Target | None
) -> frozenset[str]:
    """A column that the change has only now made a stamp is a difference like any other."""
    ours, code = stamps(facts_of(manifest), name), codes.get(str(theirs))
    return ours & stamps(facts_of(code), str(theirs)) if ours and code else ours


def _secrets(
    backend: Backend, sides: Sides, tables: dict[str, Target | None], codes: dict[str, Manifest]
) -> dict[str, Secrets]:
    """A value is tagged if it comes from a tagged column by the new code, or by production's."""
    pairs = {name: old for name, old in tables.items() if old}
    ours = {name: sides.review.actions[name].target for name in pairs}
    is_local, files = backend.place.on == "local", DataFolder(backend.place.data_dir)
    describe = cache(files.schema_of if is_local else partial(described, backend.warehouse))
    with ThreadPoolExecutor(8) as pool:
        follow = partial(TaggedValues, describe=describe, each=map if is_local else pool.map)
        new, renamed = follow(sides.review, ours.values()), follow(sides.production, pairs.values())
        # Tables that were built by one run share its code.
        distinct = {id(code): code for code in codes.values()}
        old = {key: follow(code, pairs.values()) for key, code in distinct.items()}
        everything = (action.target for action in sides.production.actions.values())
        has_tags = len(codes) < len(pairs) and bool(follow(sides.production, everything))

    def is_tagged(name: str, path: tuple[str, ...]) -> bool:
        theirs, code = pairs[name], codes.get(str(pairs[name]))
        if new.holds(ours[name], path) or renamed.holds(theirs, path):
            return True
        return code is not None and old[id(code)].holds(theirs, path)

    return {
        name: Secrets(cache(partial(is_tagged, name)), has_tags and str(theirs) not in codes)
        for name, theirs in pairs.items()
    }


def _built(warehouse: Warehouse, manifest: Manifest) -> dict[str, bool]:
    """The actions that have left something under their names, and whether that has rows."""
    datasets = {a.target.dataset for a in manifest.actions.values() if a.leaves_table}
    found = {
        str(Target(dataset.database, dataset.schema, member.name)): member.has_rows
        for dataset in datasets
        for member in warehouse.members(dataset) or ()
    }
    return {n: found[n] for n, a in manifest.actions.items() if n in found and a.leaves_table}


def _named_outright(manifest: Manifest, picked: Selection) -> set[str]:
    """These are compared or fail, while a pattern or a tag takes only what was built."""
    words = tuple(word for word in picked.actions if "*" not in word)
    names = set(selection.select(manifest, Selection(actions=words))) if words else set()
    if idle := sorted(name for name in names if not manifest.actions[name].leaves_table):
        raise SqlxflowError(f"{selection.some_of(idle)} makes no table to compare.")
    return names


def _conditions(
    warehouse: Warehouse, manifest: Manifest, names: Iterable[str], where: str
) -> dict[str, tuple[str, str]]:
    """Each table's condition, with a note where that is not `--where`."""
    words = columns_in(where)
    tables = {name: warehouse.describe(manifest.actions[name].target) for name in names}
    fitting = {
        name
        for name, table in tables.items()
        if table
        and words & {demanded_column(table).lower(), *(c.name.lower() for c in table.columns)}
    }
    found = {}
    for name, table in tables.items():
        usual = manifest.settings_for(manifest.actions[name]).assertion_filter
        # One condition seldom suits every table. One that suits none is a mistake, and fails.
        if where and (name in fitting or not fitting):
            found[name] = where, ""
        elif usual and table and demanded_column(table):
            found[name] = checked_condition(usual), f"Only rows of its assertion_filter: {usual}"
        else:
            note = "It has no column that --where names, so all rows count."
            found[name] = "", note if where else ""
    return found


def _both_sides(warehouse: Warehouse, sides: Sides, diffs: list[TableDiff]) -> dict[str, Table]:
    found = {}
    for name in (each.name for each in diffs if each.status == "different"):
        new = warehouse.describe(sides.review.actions[name].target)
        old = warehouse.describe(sides.counterparts[name].target)
        if new and old:
            found[name] = replace(new, columns=extended(new.columns, old.columns))
    return found
