"""Rows for a person: of some SQL, or of a model that is not built for it."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sqlxflow import selection
from sqlxflow.compiler.errors import Diagnostic, ProjectError, SqlxflowError
from sqlxflow.compiler.manifest import Action, Manifest, Sql
from sqlxflow.compiler.names import Names, as_written
from sqlxflow.control.backends import Backend
from sqlxflow.control.building import build, flags_of
from sqlxflow.control.options import Compiling
from sqlxflow.facts.previews import limit_clause, variables_needed
from sqlxflow.facts.repeats import temporary
from sqlxflow.facts.statements import Statement, Unrunnable, only_fills_variables, split
from sqlxflow.googlesql.lexer import tokenize
from sqlxflow.ports import JobOptions, PermanentError, limits_of
from sqlxflow.script.draft import after_setup
from sqlxflow.script.query_columns import located

_UNSAVED = "definitions/sqlxflow_query.sqlx"
# On the text's own first line, so that an error's line is the text's.
_AS_OPERATION = 'config { type: "operations", schema: "sqlxflow" } '
_BLOCK = re.compile(r"(?<!\S)(?:config|pre_operations|post_operations) \{")
_NAME = re.compile(r"""\bname["']?\s*:\s*["'`]([^"'`]+)""")


class Rows(NamedTuple):
    rows: list[dict[str, Any]]
    # Whether there are more than the limit let through.
    has_more: bool
    # Where there is no row, they are known only of a single query.
    columns: list[str]


def query(backend: Backend, compiling: Compiling, text: str, limit: int | None = None) -> Rows:
    """Run a script. A whole SQLX file is shown as a model is, so it changes nothing."""
    if _BLOCK.search(_code(text)):
        return show_text(backend, compiling, text, limit)
    if "${" in _code(text) or re.search(r"\$\{\s*dataform\.", text):
        _, action = _compiled(backend, compiling, _AS_OPERATION + text)
        text = "\n;\n".join(sql.text for sql in action.statements.operations)
    try:
        statements = split([Sql(text, tuple(range(1, text.count("\n") + 2)))], "query")
    except Unrunnable:
        # The warehouse says it in its own words.
        statements = []
    is_query = bool(statements) and statements[-1].is_query
    is_single = is_query and len(statements) == 1
    if is_query:
        end = statements[-1].tokens[-1].end
        # One row more tells whether there are others.
        clause = "" if limit is None else limit_clause(statements[-1], limit + 1)
        # With a final semicolon, BigQuery's columns would be found by running it again.
        text = text[:end] + clause + ("" if is_single else text[end:])
    return _rows(backend, text, None, limit, is_single)


def show(backend: Backend, compiling: Compiling, word: str, limit: int | None) -> Rows:
    """`word` is an action's name or file."""
    manifest = backend.manifest = build(backend.place, compiling)
    root = backend.place.project_dir
    paths = (path for path in (Path(word), root / word) if path.is_file())
    if (path := next(paths, None)) is None:
        if word.endswith((".sqlx", ".js")) or os.sep in word:
            raise SqlxflowError(f"There is no file {word}.")
        names = selection.matching(manifest, Names(manifest), word)
        return _preview(backend, manifest, _only(manifest, names, word), limit)
    files = {
        file
        for file in manifest.sources
        if Path(file).name == path.name and (root / file).samefile(path)
    }
    if not files:
        return show_text(backend, compiling, path.read_text("utf-8-sig"), limit)
    return _preview(backend, manifest, _of_file(manifest, min(files)), limit)


def show_text(backend: Backend, compiling: Compiling, text: str, limit: int | None) -> Rows:
    return _preview(backend, *_compiled(backend, compiling, text), limit)


def _code(text: str) -> str:
    """The text without its strings and comments, in which `${` and `config {` are only text."""
    return " ".join(t.text for t in tokenize(text) if t.kind != "string").replace("$ {", "${")


def _compiled(backend: Backend, compiling: Compiling, text: str) -> tuple[Manifest, Action]:
    """Compile text as one more file or, where it is an edit of one, in that file's place."""
    file = _UNSAVED
    if named := _NAME.findall(text):
        saved = build(backend.place, compiling)
        twins = (a for a in saved.actions.values() if as_written(saved, a).name in named)
        files = (a.file for a in twins if a.file.endswith(".sqlx") and a.kind != "declaration")
        file = next(files, file)
    manifest = backend.manifest = build(backend.place, compiling, unsaved={file: text})
    if errors := [error for error in manifest.errors if error.file == file]:
        raise ProjectError(*(Diagnostic(error.message, "query", error.line) for error in errors))
    return manifest, _of_file(manifest, file)


def _of_file(manifest: Manifest, file: str) -> Action:
    if errors := [error for error in manifest.errors if error.file == file]:
        raise ProjectError(*errors)
    names = [name for name, a in manifest.actions.items() if a.file == file and not a.check]
    return _only(manifest, names, "The text" if file == _UNSAVED else file)


def _only(manifest: Manifest, names: list[str], source: str) -> Action:
    if len(names) != 1:
        found = f"several actions: {selection.some_of(names)}. Name one" if names else "no action"
        raise SqlxflowError(f"{source} gives {found}.")
    return manifest.actions[names[0]]


def _preview(backend: Backend, manifest: Manifest, action: Action, limit: int | None) -> Rows:
    """Run the query of a first build, after only its variables and temporary things."""
    if action.errors:
        raise ProjectError(*action.errors)
    file, own = "query" if action.file == _UNSAVED else action.file, action.statements
    body = (own.query,) if own.query else own.operations
    if action.kind == "declaration":
        body = (Sql(f"SELECT * FROM {action.target.sql}", (action.line,)),)
    statements = split((*own.pre_operations, *body), file)
    if not (statements and statements[-1].is_query):
        raise SqlxflowError(
            f"{file} does not end in a query, so it has no rows to show. "
            "`sqlxflow plan` prints its script, and `sqlxflow run` runs it."
        )
    *before, last = statements
    kept = temporary(before)
    setup = [each for each in before if each in kept or only_fills_variables(each)]
    _refuse_unset([each for each in before if each not in setup], [*setup, last], file)
    if len(setup) < len(before):
        lines = selection.some_of([str(each.line) for each in before if each not in setup])
        backend.listener.note(f"The statements at these lines of {file} were not run: {lines}.")
    clause = "" if limit is None else limit_clause(last, limit + 1)
    sql = after_setup(setup, Sql(last.sql.text + clause, last.sql.lines))
    options = limits_of(manifest.settings_for(action), sqlxflow_show=action.target.name)
    try:
        with located(sql, file):
            return _rows(backend, sql.text, options, limit, is_single=not setup)
    except Unrunnable as error:
        raise SqlxflowError(f"{error}{_unbuilt(backend, manifest, action)}") from error


def _refuse_unset(skipped: list[Statement], run: list[Statement], file: str) -> None:
    """Without the statement that sets a variable, the rows would not be the model's."""
    for statement, name in variables_needed(skipped, run):
        raise SqlxflowError(
            f"{file}:{statement.line}: The query needs {name}, which this statement "
            "sets. It may also change tables, so it is not run. Set the variable in a "
            "statement of its own, or build the table with `sqlxflow run`."
        )


def _unbuilt(backend: Backend, manifest: Manifest, action: Action) -> str:
    parents = (manifest.actions[name] for name in action.dependencies)
    tables = (each for each in parents if each.leaves_table and each.kind != "assertion")
    if not (missing := [a.name for a in tables if not backend.warehouse.describe(a.target)]):
        return ""
    words = ["--actions", *missing, "--include-deps", *flags_of(manifest.overrides)]
    return f"\nIt reads tables that are not built yet:  {backend.command('run', *words)}"


def _rows(
    backend: Backend, sql: str, options: JobOptions | None, limit: int | None, is_single: bool
) -> Rows:
    if backend.place.on != "local":
        rows = backend.warehouse.query(sql, options)
    else:
        rows, notices = backend.local_warehouse.query_with_notices(sql)
        for text in notices:
            backend.listener.note(text)
    columns = list(rows[0]) if rows else []
    # Describing a script would run it again, and bill for it.
    if is_single and not rows:
        with suppress(PermanentError):
            columns = [column.name for column in backend.warehouse.describe_query(sql, options)]
    return Rows(rows[:limit], limit is not None and len(rows) > limit, columns)
