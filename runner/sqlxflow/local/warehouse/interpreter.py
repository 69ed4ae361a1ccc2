"""Runs the statements of a script, with BigQuery's procedural language."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from sqlglot import exp

from sqlxflow.googlesql.analyzer.literals import constant
from sqlxflow.googlesql.analyzer.values import Value
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.lexer import check_closed, tokenize
from sqlxflow.googlesql.scripts import statements as s
from sqlxflow.googlesql.scripts.parser import parse_script, stored_procedure
from sqlxflow.googlesql.scripts.reader import Code
from sqlxflow.googlesql.syntax import parse_expression
from sqlxflow.googlesql.types import BOOL, STRING, Field, Type, struct_of
from sqlxflow.local.warehouse.commands import run_command
from sqlxflow.local.warehouse.entries import EntryKey, RoutineEntry
from sqlxflow.local.warehouse.session import Session, check_storable
from sqlxflow.ports import PermanentError

T = TypeVar("T")
# BigQuery's own limit.
MAX_CALL_DEPTH = 50


class _Jumped(Exception):
    def __init__(self, jump: s.Jump) -> None:
        self.jump = jump


class Interpreter:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._depth = 0
        # The error that an exception handler is dealing with.
        self._handling: PermanentError | None = None
        self._current: s.Statement | None = None

    def run(self, body: s.Body) -> None:
        try:
            self._body(body)
        except _Jumped:
            return

    def step(self, work: Callable[[], T]) -> T:
        self._session.start_statement()
        return self._session.steps.take(work)

    def _body(self, body: s.Body) -> None:
        for statement in body:
            self._current = statement
            if not self._depth:
                self._session.line = statement.line
            try:
                self._perform(statement.action)
            except PermanentError as error:
                last = statement.line + statement.text.count("\n")
                if not statement.line <= error.line <= last:
                    error.line = statement.line
                raise

    def _perform(self, action: s.Action) -> None:
        session = self._session
        if session.dry and isinstance(action, s.Branch | s.Loop | s.ForEach | s.Execute | s.Call):
            # What follows depends on values, which a dry run does not have.
            action = s.Jump("RETURN", "")
        session.rows = []
        match action:
            case s.Declare():
                self._declare(action)
            case s.Assign():
                self._assign(action)
            case s.Block():
                self._block(action)
            case s.Branch(cases, otherwise):
                self._body(next((body for test, body in cases if self._holds(test)), otherwise))
            case s.Loop():
                self._loop(action)
            case s.ForEach():
                self._for_each(action)
            case s.Jump():
                raise _Jumped(action)
            case s.Raise(message):
                self._raise(message)
            case s.Assert(condition, message):
                if not self._holds(condition) and not session.dry:
                    text = message and self._evaluate(message, STRING)
                    raise Invalid(text or f"Assertion failed: {condition.text}")
            case s.Execute():
                self._execute(action)
            case s.Call():
                self._call(action)
            case s.Transact() if session.dry:
                pass
            case s.Transact("BEGIN"):
                session.steps.begin()
            case s.Transact(verb):
                session.steps.end(commit=verb == "COMMIT")
            case _:
                self.step(lambda: run_command(action, session))

    def _evaluate(self, code: Code, to: Type | None) -> Any:
        return self.step(lambda: self._session.evaluate(code, to))[0]

    def _value(self, code: Code, to: Type | None) -> Value:
        return constant(*self.step(lambda: self._session.evaluate(code, to)))

    def _holds(self, condition: Code) -> bool:
        return bool(self._evaluate(condition, BOOL))

    def _rows(self, query: Code) -> tuple[list[tuple[Any, ...]], tuple[Field, ...]]:
        def fetch() -> tuple[list[tuple[Any, ...]], tuple[Field, ...]]:
            sql, fields = self._session.translate(query)
            check_storable(struct_of(fields))
            return self._session.transaction.fetch(sql), fields

        return self.step(fetch)

    def _declare(self, declare: s.Declare) -> None:
        type_ = declare.type.type if declare.type else None
        if declare.type and declare.type.limits:
            raise Unsupported("a length or precision in the type of a variable")
        if declare.default:
            value = self._value(declare.default, type_)
        else:
            assert type_
            value = constant(None, type_)
        for name in declare.names:
            if name in self._session.variables:
                raise Invalid(f"Variable '{name}' redeclaration")
            self._session.variables[name] = value

    def _type_of(self, name: str) -> Type:
        if name not in self._session.variables:
            raise Invalid(f"Undeclared variable: {name}")
        return self._session.variables[name].type

    def _assign(self, assign: s.Assign) -> None:
        name = assign.names[0]
        if assign.unpacks:
            row = struct_of(Field(name, self._type_of(name)) for name in assign.names)
            self._unpack(assign.names, self._evaluate(assign.value, row))
        elif name.startswith("@@"):
            self._session.set_system(name, self._evaluate(assign.value, STRING))
        else:
            self._session.variables[name] = self._value(assign.value, self._type_of(name))

    def _unpack(self, names: list[str], struct: dict[str, Any] | None) -> None:
        values = struct.values() if struct else [None] * len(names)
        for name, value in zip(names, values, strict=True):
            self._session.variables[name] = constant(value, self._type_of(name))

    @contextmanager
    def _variable_scope(self) -> Iterator[None]:
        variables = self._session.variables
        outer = set(variables)
        try:
            yield
        finally:
            for name in variables.keys() - outer:
                del variables[name]

    def _block(self, block: s.Block) -> None:
        try:
            try:
                with self._variable_scope():
                    self._body(block.body)
            except PermanentError as error:
                # BigQuery may well not fail here, so the handler's result would not be its result.
                if block.handler is None or isinstance(error, Unsupported) or self._session.dry:
                    raise
                self._handle(error, block.handler)
        except _Jumped as jumped:
            if not block.label or jumped.jump.label != block.label:
                raise

    def _handle(self, error: PermanentError, handler: s.Body) -> None:
        assert self._current
        system, outer = self._session.system, self._handling
        fields = {
            "message": str(error),
            "statement_text": self._current.text,
            "formatted_stack_trace": f"At [{error.line}:1]\n",
        }
        told: dict[str, tuple[Any, Type]] = {
            f"@@error.{name}": (text, STRING) for name, text in fields.items()
        }
        told["@@error"] = fields, struct_of(Field(name, STRING) for name in fields)
        before = {name: system.get(name, (None, type_)) for name, (_, type_) in told.items()}
        system |= told
        self._handling = error
        try:
            self._body(handler)
        finally:
            system |= before
            self._handling = outer

    def _raise(self, message: Code | None) -> None:
        if self._session.dry:
            return
        if message:
            raise Invalid(self._evaluate(message, STRING) or "RAISE with an empty message")
        raise self._handling or Invalid("RAISE without a message must be in an exception handler")

    def _iterate(self, loop: s.Loop | s.ForEach) -> bool:
        """Run the body once, and tell whether the loop goes on."""
        self._session.steps.check_stop()
        try:
            self._body(loop.body)
        except _Jumped as jumped:
            if jumped.jump.verb == "RETURN" or jumped.jump.label not in ("", loop.label):
                raise
            return jumped.jump.verb == "CONTINUE"
        return True

    def _loop(self, loop: s.Loop) -> None:
        while (not loop.while_ or self._holds(loop.while_)) and self._iterate(loop):
            if loop.until and self._holds(loop.until):
                break

    def _for_each(self, loop: s.ForEach) -> None:
        if loop.name in self._session.variables:
            raise Invalid(f"Variable '{loop.name}' redeclaration")
        rows, fields = self._rows(loop.query)
        type_ = struct_of(fields)
        with self._variable_scope():
            for row in rows:
                value = dict(zip(type_.keys, row, strict=True))
                self._session.variables[loop.name] = constant(value, type_)
                if not self._iterate(loop):
                    break

    @contextmanager
    def _frame(self, variables: dict[str, Value]) -> Iterator[None]:
        """Run text that is not the script's own: it has other variables and other lines."""
        if self._depth >= MAX_CALL_DEPTH:
            raise Invalid(f"Calls are nested more than {MAX_CALL_DEPTH} deep")
        outer, self._session.variables = self._session.variables, variables
        self._depth += 1
        try:
            yield
        except PermanentError as error:
            error.line = 0
            raise
        finally:
            self._depth -= 1
            self._session.variables = outer

    def _execute(self, execute: s.Execute) -> None:
        sql = self._evaluate(execute.sql, STRING)
        if sql is None:
            raise Invalid("EXECUTE IMMEDIATE sql string cannot be NULL")
        parameters = {
            f"@{name or f'_{number}'}": self._value(code, None)
            for number, (code, name) in enumerate(execute.using)
        }
        with self._frame(parameters):
            body = parse_script(_with_named_parameters(sql))
            if not execute.into:
                self.run(body)
                return
            if len(body) != 1 or not isinstance(query := body[0].action, s.Query):
                raise Invalid("EXECUTE IMMEDIATE with INTO takes one query")
            rows, fields = self._rows(query.code)
        if len(rows) > 1 or len(fields) != len(execute.into):
            raise Invalid(f"INTO takes at most one row, of {len(execute.into)} columns")
        row = rows[0] if rows else [None] * len(fields)
        for name, value, field in zip(execute.into, row, fields, strict=True):
            self._store(name, constant(value, field.type))

    def _store(self, name: str, value: Value) -> None:
        wanted = self._type_of(name)
        if value.type != wanted:
            with self._frame({"result": value}):
                value = self._value(Code("result", 0, parse_expression), wanted)
        self._session.variables[name] = value

    def _call(self, call: s.Call) -> None:
        session, name = self._session, ".".join(call.path)
        if call.path[0].upper() == "BQ":
            raise Unsupported(f"CALL {name}")
        routine = session.transaction.get(
            EntryKey("routine", session.qualify(call.path, "Procedure"))
        )
        procedure = stored_procedure(routine.text) if isinstance(routine, RoutineEntry) else None
        if procedure is None:
            raise Invalid(f"Not found: Procedure {name}")
        if len(call.arguments) != len(procedure.parameters):
            raise Invalid(f"Procedure {name} expects {len(procedure.parameters)} argument(s)")
        variables, results = {}, {}
        for (mode, parameter, declared), code in zip(
            procedure.parameters, call.arguments, strict=True
        ):
            if mode != "IN":
                if not isinstance(code.tree, exp.Column) or code.tree.table:
                    raise Invalid(f"The {mode} argument {parameter} must be a variable", code.line)
                results[code.tree.name.lower()] = parameter
            unset = constant(None, declared.type)
            variables[parameter] = unset if mode == "OUT" else self._value(code, declared.type)
        with self._frame(variables):
            self.run(procedure.body)
        for variable, parameter in results.items():
            self._store(variable, variables[parameter])


def _with_named_parameters(sql: str) -> str:
    marks = [token for token in check_closed(tokenize(sql)) if token.key == "?"]
    for number, mark in reversed(list(enumerate(marks))):
        sql = f"{sql[: mark.start]}@_{number} {sql[mark.end :]}"
    return sql
