"""The head of every CREATE statement, and the definitions of users' SQL functions."""

from functools import lru_cache

from msgspec import Struct

from sqlxflow.googlesql.analyzer.catalog import Function
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.scripts.columns import read_options, read_type
from sqlxflow.googlesql.scripts.javascript import read_javascript
from sqlxflow.googlesql.scripts.reader import NamePath, Reader
from sqlxflow.googlesql.types import Type

FUNCTIONS = ("TABLE FUNCTION", "AGGREGATE FUNCTION", "FUNCTION")
OBJECTS = (
    *FUNCTIONS,
    "TABLE",
    "VIEW",
    "MATERIALIZED VIEW",
    "SNAPSHOT TABLE",
    "EXTERNAL TABLE",
    "SCHEMA",
    "PROCEDURE",
)


class Head(Struct):
    kind: str
    path: NamePath
    replace: bool
    temporary: bool
    if_absent: bool

    def goes_ahead(self, existing: object, label: str) -> bool:
        if existing and not (self.replace or self.if_absent):
            raise Invalid(f"Already Exists: {label}")
        return not (existing and self.if_absent)


def read_head(reader: Reader) -> Head:
    line = reader.next.line
    reader.expect("CREATE")
    replace, temporary = bool(reader.take("OR REPLACE")), bool(reader.take("TEMP", "TEMPORARY"))
    kind = read_object(reader, "CREATE")
    if_absent = bool(reader.take("IF NOT EXISTS"))
    if replace and if_absent:
        raise Invalid("CREATE cannot have both OR REPLACE and IF NOT EXISTS", line)
    return Head(kind, reader.path(), replace, temporary, if_absent)


def read_object(reader: Reader, verb: str) -> str:
    if kind := reader.take(*OBJECTS):
        return kind
    others = ("EXTERNAL SCHEMA", "ROW ACCESS POLICY", "ALL ROW ACCESS POLICIES")
    services = ("MODEL", "CAPACITY", "RESERVATION", "ASSIGNMENT", "PROJECT", "ORGANIZATION")
    if kind := reader.at(
        *others, *services, "CONNECTION", "DATA_POLICY", "PROPERTY GRAPH", "BI_CAPACITY"
    ):
        raise Unsupported(f"{verb} {kind}", reader.next.line)
    raise reader.expected("TABLE, VIEW, SCHEMA, FUNCTION or PROCEDURE")


def read_function(reader: Reader, head: Head) -> Function | Unsupported:
    """A function that cannot run here may still be defined. Calling it is rejected."""
    try:
        return _read_function(reader, head)
    except Unsupported as error:
        reader.skip_statement()
        return Unsupported(f"{error.construct}, which {'.'.join(head.path)} needs")


def _read_function(reader: Reader, head: Head) -> Function:
    def read_parameter() -> tuple[str, Type | None]:
        name = reader.name()
        if reader.at("TABLE", "ANY TABLE"):
            raise Unsupported("tables as parameters")
        return name, None if reader.take("ANY TYPE") else read_type(reader).type

    if head.kind == "AGGREGATE FUNCTION":
        raise Unsupported("user-defined aggregate functions")
    parameters = tuple(reader.bracketed(read_parameter))
    if reader.at("RETURNS TABLE"):
        raise Unsupported("RETURNS TABLE")
    returns = read_type(reader).type if reader.take("RETURNS") else None
    reader.take("DETERMINISTIC", "NOT DETERMINISTIC")
    if reader.take("LANGUAGE JS"):
        return read_javascript(reader, ".".join(head.path), parameters, returns)
    if language := reader.at("LANGUAGE PYTHON", "REMOTE"):
        raise Unsupported(f"{language} functions")
    reader.take("LANGUAGE SQL")
    read_options(reader)
    reader.expect("AS")
    if head.kind == "TABLE FUNCTION":
        return Function(parameters, reader.query().tree)
    # The brackets stay, since they may be those of a subquery.
    if not reader.at("("):
        raise reader.expected('"("')
    body = reader.expression("OPTIONS").tree
    read_options(reader)
    return Function(parameters, body, returns)


@lru_cache(maxsize=1024)
def stored_function(text: str) -> Function | Unsupported | None:
    reader = Reader(text)
    head = read_head(reader)
    return read_function(reader, head) if head.kind in FUNCTIONS else None
