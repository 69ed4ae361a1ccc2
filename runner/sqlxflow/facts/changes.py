"""What an action's own statements change that outlasts its script."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sqlxflow.compiler.manifest import Action, Statements
from sqlxflow.facts.computed import UNKNOWN, Texts, cut
from sqlxflow.facts.repeats import TRANSACTIONS, WRITING, History
from sqlxflow.facts.statements import Statement, Unrunnable, split, variables_set
from sqlxflow.facts.tokens import path_of, tokenize
from sqlxflow.googlesql.lexer import Token, find, key_at
from sqlxflow.googlesql.splitter import Segment, split_script

# Such a line ends no statement, even if it lies in a string or in another comment.
_PLAIN_COMMENT = re.compile(r"""^ *--[^\r\n'"`*]*$""", re.MULTILINE)
_STATEMENT = re.compile(
    r"(?:[\s(]|(?:--|#).*\n|/\*(?s:.*?)\*/)*+(?:ALTER|ASSERT|BEGIN|CALL|CREATE|DECLARE|DELETE|DROP"
    r"|EXPORT|FROM|GRANT|IF|INSERT|LOAD|MERGE|REVOKE|SELECT|SET|TRUNCATE|UPDATE|WITH)\b",
    re.IGNORECASE,
)
_GRANTING = ("GRANT", "REVOKE")
# These name an index or a policy first, and their table after ON.
_ON_A_TABLE = ("SEARCH", "VECTOR", "ROW", "ALL")
# How far procedures and dynamic SQL are followed into each other.
_DEEPEST, _MOST_FOLLOWED = 8, 10_000


class Change(NamedTuple):
    """`DELETE FROM d.t WHERE TRUE` gives the verb DELETE and the path `("d", "t")`.

    A statement that does not say what it changes, such as CALL, has no path. Nor has a SET of the
    default dataset, after which no short name can be trusted. EXECUTE IMMEDIATE gives one
    change with no path, and one more for each table that the text it is given plainly changes.
    """

    verb: str
    path: tuple[str, ...]
    line: int
    is_dataset: bool = False
    # The words before the name: CREATE, TABLE, IF, NOT, EXISTS.
    head: tuple[str, ...] = ()
    in_procedure: bool = False

    @property
    def touches_rows(self) -> bool:
        return self.verb not in (*_GRANTING, "EXPORT", "SET")

    def is_untold(self, project: str) -> bool:
        """Tell whether only the running script knows in which dataset it changes something."""
        *before, name = self.path or ("",)
        if not before:
            return name.startswith("*")
        return "*" in name and ("*" in before[-1] or before == [project])


class Procedure(NamedTuple):
    path: tuple[str, ...]
    parameters: list[str]
    body: list[Segment]


def changes_of(action: Action) -> tuple[Change, ...]:
    found = (change for branch in action.branches for change in _in_branch(branch, action.file))
    return tuple(dict.fromkeys(found))


def changes_on_running(
    action: Action, procedures: Callable[[tuple[str, ...]], list[Procedure]]
) -> Iterator[Change]:
    """Also follow its dynamic SQL, and its calls into the `procedures` of that name.

    The body of a procedure that it only defines is left out. A name has `*` for a part that is not
    known until then, and the script's default dataset. SQL that comes whole from data gives an
    EXECUTE of the path `*`.
    """
    for branch in action.branches:
        run = Run(procedures)
        for statement in _statements(branch, action.file):
            only_defines = key_at(statement.steps[0].control, 0) == "CREATE"
            for step in _procedures(statement.steps[0]) if only_defines else statement.steps:
                yield from run.changes(step, run.texts, _line(statement, step))


def procedures_of(action: Action) -> Iterator[Procedure]:
    for statement in (s for each in action.branches for s in _statements(each, action.file)):
        yield from procedures_in(statement.steps)


def procedures_in(steps: list[Segment]) -> Iterator[Procedure]:
    for at, step in enumerate(steps):
        for head in _procedures(step):
            rest = head.tokens[head.after_target + 1 :]
            yield Procedure(_target(head), _parameters(rest[: find(rest, 0, ")")]), steps[at:])


def _statements(branch: Statements, file: str) -> list[Statement]:
    script = branch.in_order
    # Most actions are one query, and splitting it would cost more than all else here.
    if script == (branch.query,) and ";" not in _PLAIN_COMMENT.sub("", script[0].text):
        return []
    try:
        return split(script, file)
    except Unrunnable:
        # The action fails in the same way before anything is sent.
        return []


def _line(statement: Statement, step: Segment) -> int:
    return statement.sql.lines[statement.row_at((step.tokens or step.control)[0].start)]


def _in_branch(branch: Statements, file: str) -> Iterator[Change]:
    statements, run = _statements(branch, file), Run(lambda _: [])
    is_dynamic = any(step.verb == "EXECUTE" for each in statements for step in each.steps)
    for statement in statements:
        for step in (each for whole in statement.steps for each in (*_procedures(whole), whole)):
            if is_dynamic:
                run.texts.take_in(step)
            if _outlasts(step, run.history):
                line = _line(statement, step)
                yield from _of_step(step, line)
                for change in run.executed(step, run.texts, line) if step.verb == "EXECUTE" else ():
                    if _is_plain_write(change):
                        yield Change(step.verb, change.path, line)


def _is_plain_write(change: Change) -> bool:
    is_named = len(change.path) > 1 and not change.is_dataset and "*" not in "".join(change.path)
    return (
        is_named and change.touches_rows and (change.verb != "CREATE" or "REPLACE" in change.head)
    )


class Run:
    """One pass over a script, in the order in which it runs."""

    def __init__(self, procedures: Callable[[tuple[str, ...]], list[Procedure]]) -> None:
        self.texts, self.history, self._procedures = Texts(), History(), procedures
        self._followed: set[object] = set()

    def changes(self, step: Segment, texts: Texts, line: int, depth: int = 0) -> Iterator[Change]:
        texts.take_in(step)
        if depth > _DEEPEST or not _outlasts(step, self.history):
            return
        if step.verb == "EXECUTE":
            yield from self.executed(step, texts, line, depth)
        elif step.verb == "CALL":
            called = self._called(step, texts, line, depth)
            yield from (change._replace(in_procedure=True) for change in called)
        for change in _of_step(step, line):
            is_bare = len(change.path) == 1 and not change.is_dataset
            datasets = self.texts.held.get("@@dataset_id", []) if is_bare else []
            for path in [(dataset, *change.path) for dataset in datasets] or [change.path]:
                yield change._replace(path=tuple(part.replace(UNKNOWN, "*") for part in path))

    def executed(self, step: Segment, texts: Texts, line: int, depth: int = 0) -> Iterator[Change]:
        given = [text.removeprefix(UNKNOWN) for text in texts.of(executed_sql(step))]
        # INTO takes the rows of a query.
        if not any(map(_STATEMENT.match, given)) and not variables_set(step)[0]:
            yield Change(step.verb, ("*",), line)
        for text in given:
            tokens = tokenize(text) if self._is_new(text, line) else []
            for inner in (each for span in split_script(tokens) for each in span.steps):
                if inner.verb.lower().startswith(UNKNOWN):
                    yield Change(step.verb, ("*",), line)
                yield from self.changes(inner, texts, line, depth + 1)

    def _called(self, step: Segment, texts: Texts, line: int, depth: int) -> Iterator[Change]:
        given = [texts.of(each) for each in cut(step.tokens[step.after_target + 1 : -1], ",")]
        if not self._is_new(_target(step), str(given), line):
            return
        for procedure in self._procedures(_target(step)):
            own = Texts(dict(zip(procedure.parameters, given, strict=False)))
            for inner in procedure.body:
                yield from self.changes(inner, own, line, depth + 1)

    def _is_new(self, *way: object) -> bool:
        """A procedure or a text may run itself, and several times over."""
        is_new = way not in self._followed and len(self._followed) < _MOST_FOLLOWED
        self._followed.add(way)
        return is_new


def executed_sql(step: Segment) -> list[Token]:
    """The expression that gives an EXECUTE IMMEDIATE its text."""
    return step.tokens[2 : find(step.tokens, 2, "INTO", "USING")]


def _outlasts(step: Segment, history: History) -> bool:
    if step.verb == "SET" and _sets_default_dataset(step.tokens):
        return True
    return not (step.verb in TRANSACTIONS or history.changes_nothing(step))


def _of_step(step: Segment, line: int) -> Iterator[Change]:
    if step.verb not in (*WRITING, *_GRANTING):
        yield Change(step.verb, (), line)
        return
    about = step
    on_a_table = key_at(step.tokens, len(step.head)) in _ON_A_TABLE
    if step.verb in _GRANTING or (on_a_table and step.verb in ("CREATE", "DROP", "ALTER")):
        about = Segment([], step.tokens[find(step.tokens, 0, "ON") :], step.in_block)
    path = _target(about)
    # An index or a policy alters its table, and does not create or drop it.
    verb = "ALTER" if about is not step and step.verb not in _GRANTING else step.verb
    yield Change(verb, path, line, "SCHEMA" in about.head, tuple(about.head))
    rest = about.tokens[about.after_target :]
    if step.verb == "ALTER" and (key_at(rest, 0), key_at(rest, 1)) == ("RENAME", "TO"):
        yield Change("CREATE", (*path[:-1], path_of(rest[2:])[-1]), line)


def _procedures(step: Segment) -> list[Segment]:
    """The splitter takes the head of CREATE PROCEDURE for the opening of a block."""
    starts = (index for index, token in enumerate(step.control) if token.key == "CREATE")
    return [Segment([], step.control[start:], step.in_block) for start in starts]


def _sets_default_dataset(tokens: list[Token]) -> bool:
    names = "".join(token.text for token in tokens[: find(tokens, 0, "=")]).lower()
    return "@" in names and "dataset_" in names


def _parameters(tokens: list[Token]) -> list[str]:
    """The names in `a STRING, INOUT b STRUCT<x INT64, y INT64>`."""
    names, depth, is_next = [], 0, True
    for token in tokens:
        depth += (token.key in ("<", "(")) - (token.key in (">", ")"))
        if is_next and token.key not in ("IN", "OUT", "INOUT"):
            names.append(token.parts[0])
            is_next = False
        is_next |= token.key == "," and not depth
    return names


def _target(step: Segment) -> tuple[str, ...]:
    return path_of(step.tokens[len(step.head) : step.after_target])
