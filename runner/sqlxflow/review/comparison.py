"""How one table differs from production's. The warehouse compares; only totals come back."""

from collections.abc import Callable, Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from sqlxflow.compiler.checks import column_path, parenthesized
from sqlxflow.compiler.errors import SqlxflowError, suggestion
from sqlxflow.compiler.manifest import Action, Manifest, Target
from sqlxflow.facts.tokens import is_one_expression
from sqlxflow.metadata import Hidden, Reading, Table, lowered
from sqlxflow.ports import JobOptions, PermanentError, Warehouse
from sqlxflow.review import comparison_sql as sql
from sqlxflow.review.comparison_sql import Pair, Side, Tolerance
from sqlxflow.script.columns import Path
from sqlxflow.script.partitions import demanded_column

EXAMPLES = 3
HIDDEN = "(policy-tagged)"

Row = dict[str, str]


class ColumnChange(Struct):
    name: str
    # None where the table lacks it.
    old_type: str | None
    new_type: str | None


class Example(Struct):
    key: Row
    old: str
    new: str


class ChangedValues(Struct):
    name: str
    rows: int
    examples: list[Example]


class RowCounts(Struct):
    production: int
    review: int
    added: int = 0
    removed: int = 0
    changed: int = 0


class TableDiff(Struct):
    """As `--json` prints it. Examples are text: JSON where it can be, and NULL for SQL's."""

    name: str
    production: str | None
    status: Literal["same", "different", "new", "failed", "untried"] = "same"
    columns: list[ColumnChange] = []
    key: list[str] = []
    rows: RowCounts | None = None
    changed_columns: list[ChangedValues] = []
    # Their keys or, with no key, the whole rows.
    added_examples: list[Row] = []
    removed_examples: list[Row] = []
    # The columns that were not compared: those of --ignore, and load stamps.
    ignored: list[str] = []
    # The protected columns that the account may not read, or only masked.
    unreadable: list[str] = []
    # The days that the new code recomputed, in a table that started as a clone.
    tried: str | None = None
    notes: list[str] = []
    error: str | None = None


def checked_condition(where: str) -> str:
    """Refuse text that would reach out of its brackets, and so could be a statement."""
    if not is_one_expression(where):
        raise SqlxflowError(
            f"--where takes one condition, such as \"day >= '2026-01-01'\": {where}"
        )
    return parenthesized(where)


def stated_keys(manifest: Manifest, action: Action) -> list[tuple[str, ...]]:
    checks = (each.check for each in manifest.actions.values() if each.check)
    asserted = (check.unique_key for check in checks if check.table == action.target)
    return [key for key in (action.unique_key, *asserted) if key]


def read_tolerance(text: str) -> Tolerance:
    relative = text.strip().endswith("%")
    try:
        amount = float(text.strip().removesuffix("%"))
    except ValueError:
        amount = -1
    if not 0 <= amount < float("inf"):
        raise SqlxflowError(f'--tolerance takes an amount such as 0.01, or 0.1%, not "{text}".')
    return Tolerance(amount / 100 if relative else amount, relative)


def is_named(column: str, patterns: Collection[str]) -> bool:
    """A struct's name takes in its fields."""
    names = (name for pattern in patterns for name in (pattern, f"{pattern}.*"))
    return any(fnmatchcase(column.lower(), name.lower()) for name in names)


class Leeway(NamedTuple):
    """What does not count as a difference."""

    # Names of columns, in which `*` matches any text.
    ignored: Collection[str] = ()
    # The columns that hold the time of the load, which no two builds share.
    stamps: Collection[str] = ()
    tolerance: Tolerance | None = None


class Secrets(NamedTuple):
    """What no example may show, besides the tables' own protected columns."""

    # Tells whether a column's values come from a tagged one.
    is_tagged: Callable[[Path], bool] = lambda _: False
    # Production's table was built by code that is not known, and may hold tagged values anywhere.
    all_of_production: bool = False


class Comparison:
    def __init__(
        self,
        warehouse: Warehouse,
        options: JobOptions,
        where: str,
        leeway: Leeway | None = None,
        secrets: Secrets | None = None,
    ) -> None:
        """`where` comes from `checked_condition`, or is empty."""
        self._warehouse, self._options, self._where = warehouse, options, where
        self._leeway, self._secrets = leeway or Leeway(), secrets or Secrets()

    def compare(
        self, ours: Target, theirs: Target | None, keys: Sequence[tuple[str, ...]], insist: bool
    ) -> TableDiff:
        """Use the first of the keys that both tables have; with `insist`, the first or none."""
        diff = TableDiff(str(ours), str(theirs) if theirs else None)
        try:
            if (new := self._warehouse.describe(ours)) is None:
                raise PermanentError("It has not been built.")
            old = theirs and self._warehouse.describe(theirs)
            if theirs and old:
                changes = sql.column_changes(old.columns, new.columns)
                ignored = self._leeway.ignored
                diff.columns = [ColumnChange(*c) for c in changes if not is_named(c[0], ignored)]
                common = list(sql.pairs(old.columns, new.columns))
                sides = self._side(theirs, old, False), self._side(ours, new, True)
                shut = self._unreadable(dict(zip((theirs, ours), sides, strict=True)), common)
                key = _key(diff, common, keys, insist)
                if shut:
                    diff.unreadable = list(map(str, shut))
                    diff.notes.append(f"Not compared, as the account may not read: {_names(shut)}.")
                    key = [] if set(shut) & set(key) else key
                self._rows(diff, sides, [pair for pair in common if pair not in shut], key)
            else:
                diff.status, diff.production = "new", None
                [total] = self._query(sql.counts([self._side(ours, new, True)], ()))
                diff.rows = RowCounts(0, total["total"], added=total["total"])
        except PermanentError as error:
            diff.status, diff.error = "failed", str(error)
            if "without a filter" in diff.error:
                diff.error += " Give --where a condition on that column."
            elif "bytes billed" in diff.error:
                diff.error += " Narrow it with --where, or raise max_bytes_billed."
        return diff

    def _side(self, target: Target, table: Table, is_new: bool) -> Side:
        if (column := demanded_column(table)) and not self._where:
            raise PermanentError(
                f"{target} requires a partition filter, so its rows were not compared. "
                f"Give --where a condition on {column}, or the table an assertion_filter."
            )
        where = f" WHERE {self._where}" if self._where else ""
        return Side(f"{target.sql} AS {sql.ROW}{where}", is_new)

    def _is_secret(self, pair: Pair) -> bool:
        return pair.protected or (not pair.presence and self._secrets.is_tagged(pair.path))

    def _unreadable(self, sides: dict[Target, Side], common: list[Pair]) -> list[Pair]:
        """Raise if the account sees only some rows, since no count would be right."""

        def hidden(values: list[Pair]) -> list[Hidden]:
            readings = (
                Reading(query=sql.reading(side, values), tables=(target,))
                for target, side in sides.items()
            )
            answers = list(map(self._warehouse.hidden_input, readings))
            return [found for answer in answers for found in answer()]

        def is_readable(values: list[Pair]) -> bool:
            try:
                for side in sides.values():
                    self._warehouse.estimate(sql.reading(side, values))
            except PermanentError as error:
                return "Access Denied" not in str(error)
            return not hidden(values)

        if filtered := [found.table for found in hidden([]) if found.what == "rows"]:
            raise PermanentError(
                f"A row access policy hides rows of {filtered[0]} from the account, so its rows "
                "were not compared. That takes a policy with FILTER USING (TRUE)."
            )
        secret = list(filter(self._is_secret, common))
        if not secret or is_readable(secret):
            return []
        shut = [pair for pair in secret if not is_readable([pair])]
        # To ask whether a struct is NULL is to read all its fields.
        outer = (p for p in common if p.presence and p not in shut)
        return shut + [p for p in outer if any(s.path[: len(p.path)] == p.path for s in shut)]

    def _row(self, pairs: Sequence[Pair], parts: list[str], hide_all: bool = False) -> Row:
        """A log or a pull request's comment has more readers than a policy tag lets in."""
        shown = (each for each in zip(pairs, parts, strict=False) if not each[0].presence)
        return {str(p): HIDDEN if hide_all or self._is_secret(p) else part for p, part in shown}

    def _query(self, text: str) -> list[dict[str, Any]]:
        return self._warehouse.query(text, self._options)

    def _rows(
        self, diff: TableDiff, sides: tuple[Side, Side], common: list[Pair], key: list[Pair]
    ) -> None:
        ignored, stamps, tolerance = self._leeway
        left_out = [pair for pair in common if is_named(str(pair), [*ignored, *stamps])]
        common = [pair for pair in common if pair not in left_out]
        # Only rows that are matched can be near each other, so the exact columns stand for a key.
        improvised = bool(tolerance and not key and any(p.is_fractional for p in common))
        key = [pair for pair in common if not pair.is_fractional] if improvised else key
        totals = sorted(self._query(sql.counts(sides, key)), key=lambda row: row["side"])
        keyed = bool(key) or improvised
        for total, table in zip(totals, (diff.production, diff.name), strict=True):
            if keyed and total["total"] > max(1, total["distinct_keys"]):
                if not improvised:
                    text = f"{table} has duplicate keys ({_names(key)}), so no key is used."
                    diff.notes.append(text)
                key, keyed = [], False
        if tolerance and not keyed and any(pair.is_fractional for pair in common):
            diff.notes.append("With no key, numbers are compared exactly. Give --key.")
        diff.ignored = [str(pair) for pair in left_out if pair not in key and not pair.presence]
        values = [pair for pair in common if pair not in key]
        text = (
            sql.by_key(*sides, key, values, tolerance)
            if keyed
            else sql.as_multisets(*sides, values)
        )
        buckets = self._query(text)

        def total_of(name: str) -> int:
            return sum(int(bucket.get(name) or 0) for bucket in buckets)

        counts = map(total_of, ("added", "removed", "changed"))
        diff.key, diff.rows = list(map(str, key)), RowCounts(*(t["total"] for t in totals), *counts)
        hide_old = self._secrets.all_of_production
        diff.added_examples, diff.removed_examples = (
            [self._row(key if keyed else values, p, hide) for p in _examples(buckets, name)]
            for name, hide in (("added", False), ("removed", hide_old))
        )
        for number, pair in enumerate(values if keyed else ()):
            if rows := total_of(f"c{number}"):
                secret = self._is_secret(pair)
                examples = [
                    Example(
                        self._row(key, parts),
                        HIDDEN if secret or hide_old else parts[-2],
                        HIDDEN if secret else parts[-1],
                    )
                    for parts in _examples(buckets, f"c{number}")
                ]
                diff.changed_columns.append(ChangedValues(str(pair), rows, examples))
        if hide_old and (diff.removed_examples or diff.changed_columns):
            diff.notes.append(
                "Production's values are not shown: the project has policy tags, and nothing "
                "records the code that built this table."
            )
        if diff.columns or buckets:
            diff.status = "different"


def _key(
    diff: TableDiff, common: list[Pair], keys: Sequence[tuple[str, ...]], insist: bool
) -> list[Pair]:
    for key in keys:
        paths = [lowered(column_path(part) or (part,)) for part in key]
        # A struct in a key brings its fields.
        found = {
            part: [p for p in common if lowered(p.path[: len(path)]) == path]
            for part, path in zip(key, paths, strict=True)
        }
        if (lacking := next((part for part in key if not found[part]), None)) is None:
            return list(dict.fromkeys(pair for each in found.values() for pair in each))
        text = f'"{lacking}" is not a column of both tables, so it cannot be part of the key.'
        if insist:
            raise PermanentError(text + suggestion(lacking, map(str, common)))
        diff.notes.append(text)
    return []


def _names(pairs: Sequence[Pair]) -> str:
    return ", ".join(str(pair) for pair in pairs if not pair.presence)


def _examples(buckets: list[dict[str, Any]], name: str) -> Iterator[list[str]]:
    found = {bucket[f"{name}_{end}"] for bucket in buckets for end in ("min", "max")} - {None}
    split = (text.split(sql.BETWEEN) for text in found)
    # Shorter first puts numbers in their order.
    yield from sorted(split, key=lambda parts: [(len(part), part) for part in parts])[:EXAMPLES]
