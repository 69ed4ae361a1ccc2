"""The versions of all that an action reads, through anyone's views and functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.time.volatility import Volatility
from sqlxflow.messages import digest
from sqlxflow.ports import Lookup, PermanentError, TransientError, Version, Warehouse
from sqlxflow.scheduler.skipping.code import Code, reads_of_definition

# Each shard costs a call.
MOST_SHARDS = 4000
_SHARDS_AT_ONCE = 64
MISSING = "was not found"

Ask = Callable[[Sequence[Lookup]], list[Version | None]]


@dataclass
class Inputs:
    # None for a name that turned out to be no table's.
    versions: dict[Lookup, Version | None] = field(default_factory=dict)
    own: Version | None = None
    reads_itself: bool = False
    # The readings of the date in views and routines, which follow the warehouse's clock.
    dates: list[Volatility] = field(default_factory=list)
    # The first input that may read differently under the same version, and why.
    doubt: tuple[Target, str] | None = None


def inputs_of(code: Code, own: Target, ask: Ask, reads_rows: bool) -> Inputs:
    """Ask for one level of views at a time. A plain view needs only its inputs' columns."""
    found, itself, output = Inputs(), Lookup(own, "input"), Lookup(own, "output")
    checked = {lookup: sure for lookup, sure in code.checks.named.items() if lookup != itself}
    level = {output: False} | checked | code.reads.named
    seen = set(level)
    while level and not found.doubt:
        below: dict[Lookup, bool] = {}
        for (lookup, must_exist), version in zip(level.items(), ask(list(level)), strict=True):
            if lookup == output:
                found.own = version
                continue
            if lookup == itself:
                found.reads_itself, must_exist = True, False
            else:
                found.versions[lookup] = version
            doubt = version.doubt if version else MISSING * must_exist
            if version and version.definition:
                reads = reads_of_definition(version.definition, lookup.target.database)
                below |= {k: sure or below.get(k, False) for k, sure in reads.named.items()}
                found.dates += reads.dates
                doubt = doubt or reads.doubt
            if doubt and (reads_rows or not (version and version.token)):
                found.doubt = found.doubt or (lookup.target, doubt)
        level = {lookup: sure for lookup, sure in below.items() if lookup not in seen}
        seen.update(level)
    return found


def look_up(warehouse: Warehouse, lookups: Sequence[Lookup]) -> list[Version | None]:
    """Like `Warehouse.versions`, but it takes wildcards too, and an error is a doubt."""
    plain = [lookup for lookup in lookups if not lookup.target.name.endswith("*")]
    try:
        known = dict(zip(plain, warehouse.versions(plain) if plain else (), strict=True))
        return [known[each] if each in known else _of_shards(warehouse, each) for each in lookups]
    except (PermanentError, TransientError) as error:
        return [Version(doubt=f"could not be looked up: {str(error).rstrip('.')}")] * len(lookups)


def _of_shards(warehouse: Warehouse, pattern: Lookup) -> Version | None:
    # The shard that takes streamed rows is mostly the last, and it ends the search.
    shards = warehouse.shards(pattern.target)[::-1]
    if len(shards) > MOST_SHARDS:
        return Version(doubt=f"has more than {MOST_SHARDS:,} shards")
    tokens, changed_at = [], 0.0
    for start in range(0, len(shards), _SHARDS_AT_ONCE):
        batch = [Lookup(shard, "shard") for shard in shards[start : start + _SHARDS_AT_ONCE]]
        for (shard, _), version in zip(batch, warehouse.versions(batch), strict=True):
            if version is None or version.doubt:
                doubt = version.doubt if version else "has just been dropped"
                return Version(doubt=f"takes in {shard.name}, which {doubt}")
            tokens.append((shard.name, version.token))
            changed_at = max(changed_at, version.changed_at)
    return Version(token=digest(tokens), changed_at=changed_at) if shards else None
