"""A warehouse that describes tables which are not there yet, for `prepare` to write scripts by."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from sqlxflow.compiler.manifest import Target
from sqlxflow.metadata import Access, Column, Hidden, Reading, Table
from sqlxflow.ports import JobOptions, Lookup, Version, Warehouse


class StandIns:
    """Has only the calls that change nothing. `rewrite` makes SQL read something that exists."""

    def __init__(
        self,
        warehouse: Warehouse,
        tables: Mapping[Target, Table | None],
        rewrite: Callable[[str], str],
    ) -> None:
        self._warehouse, self._tables, self._rewrite = warehouse, tables, rewrite

    def describe(self, target: Target) -> Table | None:
        return self._tables[target] if target in self._tables else self._warehouse.describe(target)

    def shards(self, pattern: Target) -> list[Target]:
        return self._warehouse.shards(pattern)

    def access(self, target: Target, *, with_grants: bool) -> Access:
        if target in self._tables:
            return Access()
        return self._warehouse.access(target, with_grants=with_grants)

    def versions(self, lookups: Sequence[Lookup]) -> list[Version | None]:
        stored = (each for each in lookups if each.target not in self._tables)
        found = iter(self._warehouse.versions(list(stored)))
        return [None if each.target in self._tables else next(found) for each in lookups]

    def hidden_input(self, reading: Reading) -> Callable[[], list[Hidden]]:
        return self._warehouse.hidden_input(replace(reading, query=self._rewrite(reading.query)))

    def describe_query(self, sql: str, options: JobOptions | None = None) -> tuple[Column, ...]:
        return self._warehouse.describe_query(self._rewrite(sql), options)

    def estimate(self, sql: str) -> int | None:
        return self._warehouse.estimate(self._rewrite(sql))
