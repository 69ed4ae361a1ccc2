"""Evaluates a project's files into drafts: actions that are whole but not yet a graph."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sqlxflow.compiler.engine import MEMORY_BYTES, SECONDS, Engine, Thrown
from sqlxflow.compiler.errors import Diagnostic, ProjectError, near_miss
from sqlxflow.compiler.manifest import Action, Sql, UnitTest
from sqlxflow.compiler.packages import NotFound, find_module
from sqlxflow.compiler.problems import Problem
from sqlxflow.compiler.project_config import ProjectConfig
from sqlxflow.compiler.sources import Sources, Unreadable
from sqlxflow.compiler.yaml_file import YamlFile

# The limits grow with the project, so that they are soon reached in a small one.
SECONDS_PER_FILE = 0.002
MEMORY_BYTES_PER_FILE = 24 * 2**10
_OF_TARGET = ("unset name ", "unset schema ", "unset database ")


class Draft(Struct, frozen=True):
    """An action whose dependencies lack the assertions that gate it."""

    action: Action
    where: Sql | None = None
    # The dependencies that its config names and its SQL does not read.
    listed: tuple[str, ...] = ()
    # The dependencies whose assertions it waits for.
    gates: tuple[str, ...] = ()
    # It stands in for something that did not compile, and whose kind is not known.
    may_be_assertion: bool = False
    # It may read more than its dependencies say.
    has_lost_ref: bool = False
    problems: tuple[Problem, ...] = ()

    @property
    def name(self) -> str:
        return self.action.name


class TestDraft(Struct, frozen=True):
    test: UnitTest
    problems: tuple[Problem, ...]

    @property
    def name(self) -> str:
        return self.test.name


D = TypeVar("D", Draft, TestDraft)


class VarsSeen(Struct, frozen=True):
    # Each var that was read, with the files that found it unset.
    read: dict[str, list[str]]
    # The code went through them all, as `{ ...vars }` does.
    are_listed: bool


class Evaluation(Struct, frozen=True):
    drafts: list[Draft]
    tests: list[TestDraft]
    problems: list[Problem]
    vars: VarsSeen
    log: str
    reads_clock: bool


class _Question(Struct):
    """Which file does a request mean, from this folder? Or: is a word a slip for a known one?"""

    request: str = ""
    folder: str = ""
    word: str = ""
    known: tuple[str, ...] = ()


def with_errors(drafts: list[Draft], errors: Sequence[Problem]) -> list[Draft]:
    """Give each error to its file's actions. One in an include or a setting stops them all.

    If part of a table's name is lost, its readers fail too: run alone, they would read another.
    """
    misplaced = {d.name: p for d in drafts for p in d.problems if p.doubt.startswith(_OF_TARGET)}
    if not (errors or misplaced):
        return drafts
    files = {draft.action.file for draft in drafts}

    def failed(draft: Draft) -> Draft:
        own = [each for each in errors if each.file == draft.action.file or each.file not in files]
        own += (misplaced[name] for name in draft.action.dependencies if name in misplaced)
        return replace(draft, problems=(*own, *draft.problems))

    return [draft if draft.action.kind == "declaration" else failed(draft) for draft in drafts]


def evaluate(
    engine: Engine, sources: Sources, config: ProjectConfig, now: float, seconds: float | None
) -> Evaluation:
    scripts = sorted(path for path in sources.under("includes") if path.endswith(".js"))
    paths = sorted(sources.under("definitions"))
    listings = [path for path in paths if path.endswith("/actions.yaml")]
    definitions = listings + [path for path in paths if path.endswith((".sqlx", ".js"))]
    _refuse_odd_names(scripts + definitions)
    # Nested includes are read even if nothing requires them now: a run with other vars may.
    files = [_entry(sources, path) for path in scripts + definitions]
    request = {
        "config": config,
        "files": files,
        "includes": [path for path in scripts if path.count("/") == 1],
        "definitions": definitions,
        "now": math.floor(now * 1000),
        "memory_bytes": MEMORY_BYTES + MEMORY_BYTES_PER_FILE * len(files),
    }
    limit = seconds or SECONDS + SECONDS_PER_FILE * len(files)
    found = _run(engine, sources, request, limit)
    problems = [draft.problems for draft in found.drafts] + [test.problems for test in found.tests]
    doubts = {each.doubt for own in (found.problems, *problems) for each in own}
    for kind in sorted({doubt.split()[0] for doubt in doubts if doubt}):
        engine.forget()
        again = _run(engine, sources, request | {"doubt": kind}, limit)
        drafts, tests = (
            _settled(found.drafts, again.drafts, kind),
            _settled(found.tests, again.tests, kind),
        )
        of_files = list(_kept(found.problems, again.problems, kind))
        found = replace(found, drafts=drafts, tests=tests, problems=of_files)
    # A doubt from a config, or from a file's top level, came up before there was an action.
    early, rest = ([p for p in found.problems if bool(p.doubt) == each] for each in (True, False))
    return (
        replace(found, drafts=with_errors(found.drafts, early), problems=rest) if early else found
    )


def _settled(first: list[D], second: list[D], kind: str) -> list[D]:
    again = defaultdict[str, list[Problem]](list)
    for draft in second:
        again[draft.name] += draft.problems
    return [replace(d, problems=tuple(_kept(d.problems, again[d.name], kind))) for d in first]


def _kept(first: Iterable[Problem], second: Iterable[Problem], kind: str) -> Iterator[Problem]:
    """Keep each doubt of a kind only if it came up again, and in its later words."""
    again = {(each.doubt, each.file, each.line): each for each in second}
    for problem in first:
        if not problem.doubt.startswith(kind):
            yield problem
        elif found := again.get((problem.doubt, problem.file, problem.line)):
            yield found


def _run(engine: Engine, sources: Sources, request: dict[str, Any], seconds: float) -> Evaluation:
    try:
        result = engine.run(
            f'__load("./main").compile({_json(request)})',
            lambda question: _json(_answer(sources, question)),
            seconds,
            request["memory_bytes"],
        )
        return msgspec.json.decode(result, type=Evaluation)
    except (Thrown, msgspec.DecodeError) as error:
        cause = str(error).partition("\n")[0]
        message = f"The project's JavaScript has changed the compiler's own objects: {cause}"
        raise ProjectError(Diagnostic(message)) from None


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _refuse_odd_names(paths: list[str]) -> None:
    for path in filter(re.compile("[\ud800-\udfff]").search, paths):
        raise ProjectError(Diagnostic("This file's name is not UTF-8.", ascii(path)[1:-1]))


def _answer(sources: Sources, question: str) -> object:
    try:
        asked = msgspec.json.decode(question, type=_Question)
        if asked.word:
            return near_miss(asked.word, asked.known)
        return _entry(sources, find_module(sources, asked.request, asked.folder))
    except (NotFound, msgspec.DecodeError) as error:
        return {"problem": {"message": str(error)}}


def _entry(sources: Sources, path: str) -> dict[str, Any]:
    """A file as compiler/js/modules.js takes it."""
    try:
        entry = {"file": path, "text": sources.read(path)}
        return entry | _parsed_yaml(sources, path) if path.endswith((".yaml", ".yml")) else entry
    except Unreadable as error:
        return {"file": path, "problem": {"message": str(error)}}


def _parsed_yaml(sources: Sources, path: str) -> dict[str, Any]:
    """The data, and the line of each entry if it is an actions.yaml."""
    try:
        file = YamlFile(sources, path)
        data = file.data(file.root)
        file.finish()
    except ProjectError as error:
        return {"problem": error.diagnostics[0]}
    except RecursionError:
        return {"problem": {"message": "This file is nested too deeply."}}
    lists = [value for key, value in file.pairs(file.root) if key.value == "actions"]
    lines = [item.start_mark.line + 1 for node in lists for item in file.items(node)]
    return {"data": data, "lines": lines}
