"""Finding the input that an account would read filtered or masked, before a script reads it.

The first round of calls is made side by side, while the caller looks at the action's own table.
A second follows only if the first met a policy.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.project import read_by
from sqlxflow.gcp.policies import DryRun, Listing
from sqlxflow.metadata import Hidden, Reading, Table
from sqlxflow.ports import PermanentError, described

if TYPE_CHECKING:
    from sqlxflow.gcp.warehouse import BigQueryWarehouse

PARALLEL_CALLS = 32
# Actions share most of what lies upstream, and BigQuery allows 100 look-ups a second.
TAGS_KEPT_SECONDS = 60


class HiddenInputs:
    def __init__(self, warehouse: "BigQueryWarehouse") -> None:
        self._warehouse, self._policies = warehouse, warehouse.policies
        self._pool = ThreadPoolExecutor(PARALLEL_CALLS)
        self._tags: dict[Target, tuple[float, Future[bool]]] = {}

    def start(self, reading: Reading) -> Callable[[], list[Hidden]]:
        submit, policies = self._pool.submit, self._policies
        # A wildcard is refused outright over a table with row access policies or masked columns.
        named = [t for t in dict.fromkeys((*reading.tables, *reading.others)) if "*" not in t.name]
        trials: dict[Target | None, Future[DryRun]] = {
            target: submit(policies.trial, f"SELECT * FROM {target.sql}")
            for target in reading.others
            if target in named and target not in reading.stored
        }
        if reading.query and not reading.stored.issuperset(reading.tables):
            trials[None] = submit(policies.trial, reading.query)
        listings = {target: submit(policies.listing, target) for target in named}
        tags = {target: self._is_tagged(target) for target in reading.upstream}

        def wait() -> list[Hidden]:
            tagged = [Hidden(str(target), "tagged") for target, has in tags.items() if has.result()]
            if reading.needs_tag and not tagged:
                return [Hidden("", "untagged")]
            tried = {key: future.result() for key, future in trials.items()}
            listed = {key: future.result() for key, future in listings.items()}
            return [*self._hidden(reading, tried, listed), *tagged]

        return wait

    def _hidden(
        self, reading: Reading, trials: dict[Target | None, DryRun], listings: dict[Target, Listing]
    ) -> Iterator[Hidden]:
        whole = trials.get(None)
        flagged = [trial for trial in trials.values() if trial.filtered or trial.masked]
        suspects = [target for trial in flagged for target in trial.tables]
        for target, listing in listings.items():
            own = trials.get(target) or whole
            # Where no dry run could look behind a view, its text must do.
            unseen = listing == "impossible" and (own is None or own.error)
            if listing.startswith("refused") or unseen or (own in flagged):
                suspects.append(target)
        if not suspects and not flagged:
            return
        if reading.query and whole is None:
            whole = self._policies.trial(reading.query)
        found = self._behind(suspects)
        filtered = any(trial.filtered for trial in (*flagged, whole) if trial)
        yield from self._rows(found, filtered, listings)
        yield from self._values(found, reading, whole, listings)

    def _rows(
        self, found: dict[Target, Table | None], filtered: bool, named: Iterable[Target]
    ) -> Iterator[Hidden]:
        sights = {
            target: self._pool.submit(self._policies.sight, target, table) if table else None
            for target, table in found.items()
        }
        seen = {target: sight.result() if sight else "unknown" for target, sight in sights.items()}
        if short := [target for target, sight in seen.items() if sight == "filtered"]:
            yield from (Hidden(str(target), "rows") for target in short)
        elif filtered:
            doubted = [target for target, sight in seen.items() if sight == "unknown"]
            if doubted or "all" not in seen.values():
                yield Hidden(", ".join(map(str, doubted or named)), "rows", sure=False)

    def _values(
        self,
        found: dict[Target, Table | None],
        reading: Reading,
        whole: DryRun | None,
        named: Iterable[Target],
    ) -> Iterator[Hidden]:
        # The query's own dry run knows best which columns it reads.
        settled = whole is not None and not whole.error and not whole.masked
        elsewhere = self._behind(reading.others) if settled and found else {}
        hidden = []
        for target, table in found.items():
            columns = [
                column.name
                for column in (table.columns if table else ())
                if column.is_protected
                # A view may pass a column on under another name.
                and (
                    reading.names is None
                    or target not in named
                    or column.name.lower() in reading.names
                )
            ]
            if table and columns:
                trust = settled and target not in elsewhere
                masks = self._pool.map(partial(self._is_masked, target, table, trust), columns)
                if masked := tuple(c for c, mask in zip(columns, masks, strict=True) if mask):
                    hidden.append(Hidden(str(target), "values", masked))
        yield from hidden
        doubted = [str(target) for target, table in found.items() if table is None]
        if whole and whole.masked and doubted and not hidden:
            yield Hidden(", ".join(doubted), "values", sure=False)

    def _is_masked(self, target: Target, table: Table, trust_flag: bool, column: str) -> bool:
        """A column that a query may read and a listing may not is masked.

        With `trust_flag`, the script's query has shown no mask. That counts if this one shows it.
        """
        listing = self._policies.listing(target, column)
        if listing == "allowed" or (trial := self._policies.read(target, table, column)).error:
            return False
        return (
            not trust_flag if trial.masked else listing == "refused" and self._lists(target, table)
        )

    def _lists(self, target: Target, table: Table) -> bool:
        plain = (column.name for column in table.columns if not column.is_protected)
        return self._policies.listing(target, next(plain, "")) == "allowed"

    def _behind(self, start: Iterable[Target]) -> dict[Target, Table | None]:
        """Return the tables that these are or, as views, read. None is one that we may not see."""
        describe = self._warehouse.describe
        found = _through_views(start, lambda each: None if "*" in each.name else describe(each))
        return {target: table for target, table in found if not (table and table.query)}

    def _is_tagged(self, target: Target) -> Future[bool]:
        now = time.monotonic()
        asked, answer = self._tags.get(target, (0, None))
        broke = answer is not None and answer.done() and answer.exception() is not None
        if answer is None or broke or now - asked > TAGS_KEPT_SECONDS:
            answer = self._pool.submit(self._has_tags, target)
            self._tags[target] = now, answer
        return answer

    def _has_tags(self, start: Target) -> bool:
        """Tell whether a table, or one behind a view, has a protected column. In doubt, it has."""
        found = _through_views([start], partial(described, self._warehouse))
        return any(not table or any(c.is_protected for c in table.columns) for _, table in found)


def _through_views(
    start: Iterable[Target], describe: Callable[[Target], Table | None]
) -> Iterator[tuple[Target, Table | None]]:
    """Yield those that exist, and all that the views among them read. None may not be seen."""
    for target in (queue := list(dict.fromkeys(start))):
        try:
            if table := describe(target):
                yield target, table
                queue += [each for each in read_by(target, table.query) if each not in queue]
        except PermanentError:
            yield target, None
