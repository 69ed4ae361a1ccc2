"""What an action's code and settings say of skipping it, before the warehouse is asked."""

import math
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import NamedTuple

from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.compiler.settings import ActionSettings
from sqlxflow.facts.digests import code_of
from sqlxflow.facts.hidden_reads import hidden_read
from sqlxflow.facts.mentions import named_in
from sqlxflow.facts.project import Facts, target_of
from sqlxflow.facts.texts import texts_of
from sqlxflow.facts.time.volatility import Volatility, volatility, volatility_of
from sqlxflow.messages import digest
from sqlxflow.ports import Lookup

# A change of any other setting builds the table again.
_HOW_IT_RUNS = (
    *("retries", "timeout_seconds", "priority", "max_bytes_billed"),
    *("freshness", "skip_unchanged"),
)
_what_it_builds = attrgetter(
    *(n for n in ActionSettings.__struct_fields__ if n not in _HOW_IT_RUNS)
)


class Reads(NamedTuple):
    """What the answer of some SQL rests on."""

    # Each with whether it must exist: `FROM t, t.items` may name a table, or an array.
    named: dict[Lookup, bool]
    # Its readings of the date.
    dates: tuple[Volatility, ...]
    # Why the same inputs may give another answer, as in "reads the time".
    doubt: str


class Code(NamedTuple):
    # A digest of the action exactly as it is written, with its settings.
    text: str
    reads: Reads
    # The reads of the assertions that judge its rows before they are written.
    checks: Reads
    # Why it is never skipped, as in "appends rows".
    obstacle: str


def code(facts: Facts, name: str) -> Code:
    return facts.kept(_code, name)


@lru_cache(4096)
def reads_of_definition(sql: str, project: str) -> Reads:
    """Of a view or a routine that lies in `project`."""
    return _reads([sql], [volatility_of(sql)], project)


def loads_to_settle(manifest: Manifest, action: Action) -> float:
    """After how many loads of the same rows one more would neither change a row nor fail."""
    settings, limited = manifest.settings_for(action), action.update_partition_filter.upper()
    merges = action.strategy == "merge"
    if action.incremental_predicates or (merges and settings.null_keys == "distinct"):
        # What matches no stored row is added each time.
        return math.inf
    if not limited:
        return 1
    # The first load may move a row out of the filter, which the check of the second then finds.
    is_checked = merges and settings.check_merges and "_PARTITION" not in limited
    return 2 if is_checked else math.inf


def has_one_query(action: Action) -> bool:
    """Tell whether an incremental table's first build is of the same rows as a load."""
    first, *later = ([sql.text.strip() for sql in branch.in_order] for branch in action.branches)
    return later in ([], [first])


def meaning(manifest: Manifest, action: Action) -> str:
    """Like `Code.text`, but blind to white space and comments, and so much slower."""
    return _digest(manifest, action, partial(code_of, manifest))


def _digest(manifest: Manifest, action: Action, form: Callable[[Action], object]) -> str:
    actions = [action, *(manifest.actions[name] for name in action.asserted_first)]
    settings = [_what_it_builds(manifest.settings_for(each)) for each in actions]
    return digest(_release(), manifest.project, list(map(form, actions)), settings)


def _code(facts: Facts, name: str) -> Code:
    manifest = facts.manifest
    action = manifest.actions[name]
    first = [manifest.actions[each] for each in action.asserted_first]
    reads, checks = _reads_of(facts, [action]), _reads_of(facts, first)
    obstacle = _side_effect(facts, action)
    if not facts.reads_no_rows(name):
        obstacle = obstacle or reads.doubt or checks.doubt
    return Code(_digest(manifest, action, lambda each: each), reads, checks, obstacle)


def _side_effect(facts: Facts, action: Action) -> str:
    if action.kind == "operations":
        return "is an operation"
    if action.strategy == "append":
        return "appends rows"
    change = next(iter(facts.changes(action.name)), None)
    return f"has {change.verb} among its pre- or post-operations" if change else ""


def _reads_of(facts: Facts, actions: list[Action]) -> Reads:
    texts = [text for each in actions for first in (True, False) for text in texts_of(each, first)]
    options = [text for each in actions for text in each.additional_options.values()]
    volatile = [*(volatility(facts, each.name) for each in actions), *map(volatility_of, options)]
    return _reads(filter(None, dict.fromkeys(texts + options)), volatile, facts.manifest.project)


def _reads(texts: Iterable[str], volatile: list[Volatility], project: str) -> Reads:
    named: dict[Lookup, bool] = {}
    doubts = [_unsteady(each) for each in volatile]
    for text in texts:
        doubts.append(hidden_read(text))
        for path, use, _, sure in named_in(text, unsure=True):
            target = target_of(path, project)
            if sure or target.database == project:
                lookup = Lookup(target, "routine" if use == "call" else "input")
                named[lookup] = sure or named.get(lookup, False)
    dates = tuple(each for each in volatile if each.zones)
    return Reads(named, dates, next(filter(None, doubts), ""))


def _unsteady(found: Volatility) -> str:
    if found.time:
        return "reads the time"
    if found.chance:
        return "draws random values"
    return "reads its account or a variable of its job" if found.caller else ""


@cache
def _release() -> str:
    """Another release may write another script for the same action."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("sqlxflow")
    except PackageNotFoundError:
        return ""
