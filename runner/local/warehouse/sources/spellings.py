"""How values are spelled in text files. DuckDB's own casts would round "1.5" to an integer."""

from typing import NamedTuple

from runner.local.warehouse.database import Transaction
from runner.local.warehouse.dialect import Invalid, Type, text
from runner.local.warehouse.dialect.types import (
    BOOL,
    BYTES,
    DATE,
    DATETIME,
    FLOAT64,
    INT64,
    JSON,
    NUMERIC,
    STRING,
    TIME,
    TIMESTAMP,
)


class Spelling(NamedTuple):
    type: Type
    pattern: str
    # Rewrites the text `{}` so that a cast reads it.
    rewrite: str = "{}"
    # Set where the same text may mean something else elsewhere.
    custom: str = ""

    def value(self, sql: str, type_: Type) -> str:
        """Return SQL for the value, which is NULL where the text is not spelled this way."""
        cast = f"TRY_CAST({self.rewrite.replace('{}', sql)} AS {type_.duckdb})"
        return f"CASE WHEN regexp_full_match({sql}, {text(self.pattern)}) THEN {cast} END"


_WHOLE, _GROUPS = r"[-+]?(0|[1-9]\d*)", r"[-+]?[1-9]\d{0,2}"
_DAY, _CLOCK = r"\d{4}[-/]\d\d?[-/]\d\d?", r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_LOCAL_DAY = r"\d\d?[-/.]\d\d?[-/.]\d{4}"
_WITH_SECONDS = r"regexp_replace({}, '([T ]\d\d?:\d\d)($|[^:])', '\1:00\2')"


def _year_last(custom: str, order: str) -> list[Spelling]:
    rewrite = rf"regexp_replace({{}}, '^(\d+)\D(\d+)\D(\d+)', '{order}')"
    return [
        Spelling(DATE, _LOCAL_DAY, rewrite, custom),
        Spelling(TIMESTAMP, f"{_LOCAL_DAY}( {_CLOCK})?", rewrite, custom),
    ]


# A column takes the first that fits all its values. Digits with a leading zero are a code.
_DETECTED = [
    Spelling(BOOL, "(?i)true|false"),
    Spelling(INT64, _WHOLE),
    Spelling(NUMERIC, _WHOLE),
    Spelling(FLOAT64, r"[-+]?((0|[1-9]\d{0,28})(\.\d*)?|\.\d+)([eE][-+]?\d+)?"),
    Spelling(DATE, _DAY),
    Spelling(TIME, _CLOCK),
    Spelling(TIMESTAMP, rf"{_DAY}([T ]{_CLOCK} ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?", _WITH_SECONDS),
    *_year_last("day first", r"\3-\2-\1"),
    *_year_last("month first", r"\3-\1-\2"),
    Spelling(
        INT64, rf"{_WHOLE}|{_GROUPS}(,\d{{3}})+", "replace({}, ',', '')", "comma for thousands"
    ),
    Spelling(
        FLOAT64,
        rf"({_WHOLE}|{_GROUPS}(,\d{{3}})+)(\.\d+)?",
        "replace({}, ',', '')",
        "comma for thousands",
    ),
    Spelling(
        FLOAT64,
        rf"({_WHOLE}|{_GROUPS}(\.\d{{3}})+)(,\d+)?",
        "replace(replace({}, '.', ''), ',', '.')",
        "decimal comma",
    ),
]
# What a schema file lets a column hold.
_DECLARED = {
    INT64: Spelling(INT64, r"[-+]?\d+(\.0*)?"),
    DATE: Spelling(DATE, _DAY),
    DATETIME: Spelling(DATETIME, rf"{_DAY}([T ]{_CLOCK})?"),
    TIMESTAMP: Spelling(TIMESTAMP, f"{_DAY}.*", _WITH_SECONDS),
    BYTES: Spelling(BYTES, "[A-Za-z0-9+/]*=*", "TRY(from_base64({}))"),
}
_KINDRED = {NUMERIC: (INT64, FLOAT64), FLOAT64: (INT64,), DATETIME: (DATE, TIMESTAMP)}


def _bare(sql: str) -> str:
    return f"nullif(trim({sql}), '')"


def declared(sql: str, type_: Type, column: str) -> str:
    """Return SQL that reads text as the type, or fails with the value."""
    if type_ == STRING:
        return sql
    spelling = _DECLARED.get(type_, Spelling(type_, "(?s).*"))
    value = spelling.value(sql if type_ == JSON else _bare(sql), type_)
    before, after = text(f'column {column} holds "'), text(f'", which is not a valid {type_}')
    fault = f"{before} || {sql} || {after}"
    return f"CASE WHEN {_bare(sql)} IS NOT NULL THEN coalesce({value}, error({fault})) END"


def detect(
    transaction: Transaction, table: str, column: str, name: str, wanted: Type | None
) -> tuple[str, Type]:
    """Return SQL that reads a column of text in the one spelling that fits it, and its type."""
    if wanted == STRING:
        return column, STRING
    spellings = [
        spelling
        for spelling in _DETECTED
        if wanted is None
        or (spelling.custom and spelling.type in (wanted, *_KINDRED.get(wanted, ())))
    ]
    values = f"(SELECT DISTINCT {_bare(column)} AS v FROM {table}) WHERE v IS NOT NULL"
    # A few values rule out most spellings, so that only the rest meet the whole column.
    sample = f"(SELECT {_bare(column)} AS v FROM {table} WHERE v IS NOT NULL LIMIT 100)"
    fitting = _fitting(transaction, values, _fitting(transaction, sample, spellings))
    plain = declared(column, wanted, name) if wanted else column
    if not fitting or (wanted and _plain_fits(transaction, values, wanted)):
        return plain, wanted or STRING
    best, type_ = fitting[0], wanted or fitting[0].type
    for rival in fitting if best.custom else ():
        differs = f"{best.value('v', best.type)} <> {rival.value('v', rival.type)}"
        if rival.custom != best.custom and (
            found := transaction.fetch(f"SELECT v FROM {values} AND {differs} ORDER BY v LIMIT 1")
        ):
            raise Invalid(
                f'column {name} holds "{found[0][0]}", which can be read in two ways'
                f" ({best.custom}, {rival.custom}). Write dates as 2026-03-01 and numbers as"
                " 1234.5, or make the column a STRING in a schema file"
            )
    return best.value(_bare(column), type_), type_


def looks_typed(transaction: Transaction, word: str, type_: Type) -> bool:
    spellings = [spelling for spelling in _DETECTED if spelling.type == type_]
    return bool(_fitting(transaction, f"(SELECT {text(word)} AS v)", spellings))


def _plain_fits(transaction: Transaction, values: str, type_: Type) -> bool:
    return bool(_fitting(transaction, values, [_DECLARED.get(type_, Spelling(type_, ".*"))]))


def _fitting(transaction: Transaction, values: str, spellings: list[Spelling]) -> list[Spelling]:
    if not spellings:
        return []
    tests = ", ".join(f"bool_and({s.value('v', s.type)} IS NOT NULL)" for s in spellings)
    [verdicts] = transaction.fetch(f"SELECT {tests} FROM {values}")
    return [spelling for spelling, fits in zip(spellings, verdicts, strict=True) if fits]
