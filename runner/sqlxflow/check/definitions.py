"""What DDL tells later statements and actions about tables and functions.

An action is trusted to remove columns only from tables that it has made itself. Whether its other
changes have run before a given reader is not known, so they can only add.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from sqlglot import exp

from sqlxflow.check import stored
from sqlxflow.check.names import Names, Temporary
from sqlxflow.check.results import OPEN, Fields, Routine
from sqlxflow.googlesql import lexer
from sqlxflow.googlesql.analyzer.catalog import Function
from sqlxflow.googlesql.analyzer.inspection import Write, unknown
from sqlxflow.googlesql.analyzer.scope import Named, fields_of
from sqlxflow.googlesql.analyzer.traces import Derivation, Trace, either, field_trace, struct_trace
from sqlxflow.googlesql.analyzer.translate import inspect_expression, inspect_statement
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.scripts import alter, ddl
from sqlxflow.googlesql.scripts import statements as s
from sqlxflow.googlesql.scripts.columns import ColumnDefinition
from sqlxflow.googlesql.scripts.parser import stored_procedure
from sqlxflow.googlesql.types import (
    REST,
    UNKNOWN,
    Field,
    Type,
    array_of,
    is_open,
    struct_of,
)

if TYPE_CHECKING:
    from sqlxflow.check.scripts import Script


def define(statement: s.Statement, script: "Script") -> None:
    match action := statement.action:
        case ddl.CreateTable():
            _create(action, script, statement.line)
        case ddl.Load(table):
            # Files may bring more columns than the statement lists.
            _store(script, table.head.path, OPEN)
        case ddl.CreateRoutine(function=None):
            _procedure(action, statement, script)
        case ddl.CreateRoutine():
            _function(action, statement, script)
        case alter.Alter(kind=kind) if "TABLE" in kind:
            _alter(action, script)
        case ddl.Drop(kind="TABLE", path=path) if not script.conditions:
            script.names.temporary_tables.pop(script.names.temporary_name(path) or "", None)


def type_of(column: ColumnDefinition) -> Type:
    if column.type_name == "ARRAY":
        return array_of(type_of(column.fields[0]))
    if column.type_name == "STRUCT":
        return struct_of(Field(inner.name, type_of(inner)) for inner in column.fields)
    try:
        return column.type
    except Unsupported:
        return Type(column.type_name) if Type(column.type_name).is_unknown else UNKNOWN


def opened(fields: Fields) -> Fields:
    return fields if is_open(fields) else (*fields, REST)


def usable(columns: Iterable[Named]) -> Fields:
    """Return the fields that readers see, with each name once."""
    fields: dict[str, Field] = {}
    for field in fields_of(columns):
        again = field.name.lower() in fields
        fields[field.name.lower()] = field._replace(type=UNKNOWN) if again else field
    return (
        opened(tuple(filter(lambda f: f.name, fields.values())))
        if "" in fields
        else tuple(fields.values())
    )


def write(names: Names, path: Sequence[str], writes: Iterable[Write]) -> None:
    name = names.temporary_name(path)
    if name is None:
        names.outcome.writes.setdefault(str(names.target(path)), []).extend(writes)
    elif old := names.temporary_tables.get(name):
        names.temporary_tables[name] = old._replace(trace=either([old.trace, struct_trace(writes)]))


def writes_of(columns: Iterable[Named]) -> list[Write]:
    return [Write(name, value.trace) for name, value in columns if value.trace]


def _create(create: ddl.CreateTable, script: "Script", line: int) -> None:
    names, path = script.names, create.head.path
    columns: Sequence[Named] = [Named(REST.name, unknown())]
    if create.query:
        columns = script.columns(create.query)
    elif create.model:
        model = create.model[1]
        row = (
            None
            if names.temporary_name(model)
            else Trace(Derivation.TABLE, str(names.target(model)))
        )
        fields = names.fields(model) or OPEN
        columns = [Named(name, unknown(field_trace(row, name), type_)) for name, type_ in fields]
    if create.columns:
        columns = _as_listed(create, columns, script, line)
    else:
        for text in stored.column_errors(columns):
            script.report(Invalid(text), line)
    fields, old = usable(columns), names.fields(path)
    for text in _layout_errors(create, fields, script):
        script.report(Invalid(text), line)
    # A table that is there already keeps the columns that it has.
    foreign = create.head.if_absent and not names.temporary_name(path) and not script.owns(path)
    if foreign or (create.kind == "external" and create.more_columns):
        fields = opened(fields)
    if old and create.head.if_absent and not is_open(old):
        fields = old
    elif old and script.conditions and old != fields:
        fields = OPEN
    _store(script, path, fields)
    write(names, path, writes_of(columns))


def _layout_errors(create: ddl.CreateTable, fields: Fields, script: "Script") -> Iterator[str]:
    if create.partition_by and (tree := script.tree(create.partition_by)):
        yield from stored.partition_errors(tree, fields, from_query=bool(create.query))
    yield from stored.cluster_errors(create.cluster_by, fields)
    has_layout = create.partition_by or create.cluster_by
    if has_layout and create.query and (query := script.tree(create.query)):
        yield from [stored.SORTED] * bool(stored.final_order(query))


def _as_listed(
    create: ddl.CreateTable, columns: Sequence[Named], script: "Script", line: int
) -> list[Named]:
    listed = [*create.columns, *(create.hive_columns or ())]
    values = [value for _, value in columns]
    if not is_open(columns) and len(columns) != len(listed):
        text = f"The statement lists {len(listed)} columns, but its query has {len(columns)}"
        script.report(Invalid(text), line)
    if is_open(columns) or len(columns) != len(listed):
        values = [unknown()] * len(listed)
    found = []
    for column, value in zip(listed, values, strict=True):
        type_ = type_of(column) if column.type_name else value.type
        found.append(Named(column.name, unknown(value.trace, type_)))
    return found


def _store(script: "Script", path: Sequence[str], fields: Fields) -> None:
    names = script.names
    if name := names.temporary_name(path):
        old = names.temporary_tables.get(name)
        names.temporary_tables[name] = Temporary(fields, old.trace if old else None)
    else:
        names.tables[str(names.target(path))] = fields
        names.made.add(str(names.target(path)))


def _alter(statement: alter.Alter, script: "Script") -> None:
    names, path = script.names, statement.path
    if (old := names.fields(path)) is None:
        return
    removes = not script.conditions and bool(names.temporary_name(path) or script.owns(path))
    fields = {field.name.lower(): field for field in old}
    for change in statement.changes:
        match change:
            case alter.AddColumn(column):
                fields.setdefault(column.name.lower(), Field(column.name, type_of(column)))
            case alter.Rename(name):
                _store(script, (*path[:-1], name), tuple(fields.values()))
            case alter.OnColumn(name, _, alter.SetType(column)) if name.lower() in fields:
                fields[name.lower()] = Field(name, type_of(column) if removes else UNKNOWN)
            case alter.OnColumn(name, _, alter.Rename(new)):
                type_ = fields.get(name.lower(), REST).type
                if removes and name.lower() in fields:
                    fields = {
                        k: Field(new, type_) if k == name.lower() else f for k, f in fields.items()
                    }
                    fields = {field.name.lower(): field for field in fields.values()}
                fields.setdefault(new.lower(), Field(new, type_))
            case alter.OnColumn(name, _, alter.DropColumn()) if removes:
                fields.pop(name.lower(), None)
    if (new_fields := tuple(fields.values())) != old:
        _store(script, path, new_fields if removes else opened(new_fields))


def _function(create: ddl.CreateRoutine, statement: s.Statement, script: "Script") -> None:
    names, path = script.names, create.head.path
    function = create.function if isinstance(create.function, Function) else None
    if isinstance(create.function, Unsupported):
        script.report(Unsupported(create.function.construct), statement.line)
    elif function and not _check_body(function, create.head.kind, statement, script):
        # Its callers are not to blame.
        function = function._replace(body=exp.Anonymous(this="_unknown"))
        function = function if create.head.kind == "FUNCTION" else None
    if len(path) == 1:
        names.temporary_functions[path[0].lower()] = function
    else:
        names.outcome.routines[str(names.target(path))] = Routine(create.text, function)


def _check_body(function: Function, kind: str, statement: s.Statement, script: "Script") -> bool:
    tokens = lexer.tokenize(statement.text)
    first = tokens[min(lexer.find(tokens, 0, "AS") + 1, len(tokens) - 1)]
    if first.kind == "string":
        return True
    line, errors = statement.line + first.line - 1, len(script.outcome.diagnostics)
    arguments = [
        Named(name, unknown(type_=type_ or UNKNOWN)) for name, type_ in function.parameters
    ]
    with script.inspecting(line) as inspection:
        if kind == "TABLE FUNCTION":
            inspect_statement(function.body, script.names, inspection, arguments)
        else:
            value = inspect_expression(function.body, script.names, inspection, arguments)
            script.expect(value, function.returns or UNKNOWN, "The function's body", line)
    return len(script.outcome.diagnostics) == errors


def _procedure(create: ddl.CreateRoutine, statement: s.Statement, script: "Script") -> None:
    if len(path := create.head.path) > 1:
        script.outcome.routines[str(script.names.target(path))] = Routine(statement.text, None)
    if procedure := stored_procedure(statement.text):
        inside = type(script)(script.names.apart(), script.file)
        inside.lines = script.lines[statement.line - 1 :]
        for parameter in procedure.parameters:
            inside.names.variables[parameter.name] = unknown(type_=type_of(parameter.type))
        inside.body(procedure.body)
