"""A `uniqueKey`: how two rows' keys are compared, grouped and shown."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from sqlxflow.causes.loads import AboutKey, KeyReturnedTwice
from sqlxflow.compiler.checks import column_path
from sqlxflow.compiler.errors import suggestion
from sqlxflow.facts.tokens import quoted
from sqlxflow.metadata import Column
from sqlxflow.script.columns import Columns, Path, named
from sqlxflow.script.draft import Draft


class Part(NamedTuple):
    """A column or a field. A struct is compared field by field."""

    path: Path
    # Empty if it is not known.
    type: str
    nullable: bool
    protected: bool


class UniqueKey:
    """`source` is the alias of the query's rows, and `given` their columns if those are known.

    The table's `columns` may be unknown only before its first build.
    """

    def __init__(
        self, draft: Draft, columns: Columns | None, given: Columns | None, source: str
    ) -> None:
        self.text = ", ".join(draft.action.unique_key)
        self.parts = list(_parts(draft, columns))
        self.nullable = [part for part in self.parts if part.nullable]
        # The columns that are in it as a whole, in lower case.
        paths = map(column_path, draft.action.unique_key)
        self.columns = {path[0].lower() for path in paths if len(path) == 1}
        self._draft, self._given, self._source = draft, given, source

    def equal(self, target: str, nulls_match: bool) -> Iterator[str]:
        for part in self.parts:
            old, new = self._value(part, target), self._value(part, self._source)
            if part.type != "FLOAT64":
                new = quoted(self._source, *part.path)
            # IS NOT DISTINCT FROM would be shorter, but it hides partition filters.
            both_null = f"({old} = {new} OR ({old} IS NULL AND {new} IS NULL))"
            yield both_null if nulls_match and part.nullable else f"{old} = {new}"

    def has_null(self, row: str) -> str:
        tests = [f"{quoted(row, *part.path)} IS NULL" for part in self.nullable]
        return tests[0] if len(tests) == 1 else f"({' OR '.join(tests)})"

    def is_whole(self, row: str, grouped: bool = False) -> list[str]:
        """The condition that no part is NULL. `grouped` is for use after a GROUP BY `values`."""
        parts = [_of_group(part, row, grouped) for part in self.nullable]
        if len(parts) > 1:
            return [f"NOT ({' OR '.join(f'{part} IS NULL' for part in parts)})"]
        return [f"{part} IS NOT NULL" for part in parts]

    def values(self, row: str) -> str:
        """What tells rows apart, for a GROUP BY, a PARTITION BY or the SELECT of an INTERSECT."""
        return ", ".join(self._value(part, row) for part in self.parts)

    def as_text(self, row: str, grouped: bool = False) -> str:
        """One value that is equal for equal keys, NULLs included, and that IN can look for."""
        values = [self._value(part, row, grouped) for part in self.parts]
        if len(values) == 1:
            return f"TO_JSON_STRING({values[0]})"
        fields = (f"{value} AS k{n}" for n, value in enumerate(values, 1))
        return f"TO_JSON_STRING(STRUCT({', '.join(fields)}))"

    def shown(self, row: str = "", grouped: bool = False) -> str:
        """A row's key for an error, which ends up in logs. By default, the row is the query's."""
        tagged = {doc.path[0].lower() for doc in self._draft.action.columns if doc.policy_tags}
        hidden = (part.protected or part.path[0].lower() in tagged for part in self.parts)
        if self._draft.hides_values or any(hidden):
            return "'(protected)'"
        values = (_of_group(part, row or self._source, grouped) for part in self.parts)
        return " || ', ' || ".join(f"TO_JSON_STRING({value})" for value in values)

    def error(self, text: str, cause: AboutKey, row: str = "", grouped: bool = False) -> str:
        shown = self.shown(row, grouped)
        return f"ERROR({self._draft.guard(text, replace(cause, key=self.text), shown)})"

    def returned_once(self, counted: list[str]) -> list[str]:
        """A clause that fails if two rows of the query share a key and the conditions `counted`."""
        count = f"COUNTIF({' AND '.join(counted)})" if counted else "COUNT(*)"
        repeated = f"{count} OVER (PARTITION BY {self.values(self._source)}) > 1"
        return [
            "-- Stop if the query returns a key twice.",
            f"QUALIFY IF({repeated}, {self.error('key returned twice', KeyReturnedTwice())}, TRUE)",
        ]

    def _value(self, part: Part, row: str, grouped: bool = False) -> str:
        """The part, in the table's type."""
        value = _of_group(part, row, grouped)
        if not part.type:
            return f"TO_JSON_STRING({value})"
        if row == self._source and self._given_type(part.path) != part.type:
            value = f"CAST({value} AS {part.type})"
        # NaN equals nothing, and no window is partitioned by FLOAT64. Adding 0 turns -0.0 into 0.0.
        return f"CAST({value} + 0 AS STRING)" if part.type == "FLOAT64" else value

    def _given_type(self, path: Path) -> str:
        found: Column | None = Column("", "", fields=self._given or ())
        for name in path:
            found = found and named(found.fields, name)
        return found.type if found else ""


def _of_group(part: Part, row: str, grouped: bool) -> str:
    """A FLOAT64 is grouped by its text, so the number itself takes an aggregate."""
    value = quoted(row, *part.path)
    return f"ANY_VALUE({value})" if grouped and part.type == "FLOAT64" else value


def _parts(draft: Draft, columns: Columns | None) -> Iterator[Part]:
    line = draft.line_of("uniqueKey")
    if not draft.action.unique_key:
        raise draft.rejection("The MERGE strategy needs a uniqueKey.", line)
    for text in draft.action.unique_key:
        path = column_path(text) or (text,)
        if columns is None:
            yield Part(path, "", nullable=True, protected=False)
            continue
        column = Column("", "", fields=columns)
        for name in path:
            if (field := named(column.fields, name)) is None:
                hint = suggestion(name, (each.name for each in column.fields))
                message = f'uniqueKey names "{text}", which the table does not have.{hint}'
                raise draft.rejection(message, line)
            column = field
        yield from _leaves(path, column)


def _leaves(path: Path, column: Column) -> Iterator[Part]:
    if not column.fields or column.mode == "REPEATED":
        nullable = len(path) > 1 or column.mode != "REQUIRED"
        yield Part(path, column.type, nullable, bool(column.policy_tags or column.governed))
        return
    for field in column.fields:
        yield from _leaves((*path, field.name), field)
