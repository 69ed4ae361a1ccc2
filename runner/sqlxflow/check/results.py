"""What checking finds, for one action and for a project."""

from typing import NamedTuple

from msgspec import Struct

from sqlxflow.compiler.errors import Diagnostic
from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.googlesql.analyzer.catalog import Function
from sqlxflow.googlesql.analyzer.inspection import Use, Write
from sqlxflow.googlesql.types import REST, Field

Fields = tuple[Field, ...]
# The columns of a table of which nothing is known.
OPEN: Fields = (REST,)


class Routine(NamedTuple):
    # Two definitions are the same if their text is.
    text: str
    # None for one that the analyzer cannot follow.
    function: Function | None


class Outcome(Struct):
    """One action's, or one unit test's. Tables and functions go by their full names."""

    diagnostics: list[Diagnostic] = []
    # What the analyzer does not know, and so left unchecked.
    gaps: list[Diagnostic] = []
    # What it leaves behind for the actions after it.
    tables: dict[str, Fields] = {}
    routines: dict[str, Routine] = {}
    # All that it asked about, with the answers. While they hold, so does the outcome.
    tables_seen: dict[Target, Fields | None] = {}
    routines_seen: dict[str, str | None] = {}
    # Where it first reads each table.
    reads: dict[str, int] = {}
    writes: dict[str, list[Write]] = {}
    uses: list[Use] = []
    # It reads an open table, or has a statement that does not parse.
    is_partial: bool = False

    @property
    def errors(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity == "error"]

    @property
    def is_complete(self) -> bool:
        return not (self.gaps or self.is_partial)


class CheckedProject(Struct):
    manifest: Manifest
    # Of the selected actions, upstream first.
    actions: dict[str, Outcome]
    tests: dict[str, Outcome]
    # The columns of each table that is built or has a schema. See `types.REST` for open ones.
    tables: dict[str, Fields]
    # The compiler's too, by file and line.
    diagnostics: list[Diagnostic]
    sources_without_schema: list[str]
    # How many outcomes were worked out anew, and not kept from the check before.
    analyzed: int

    @property
    def errors(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity == "error"]
