"""A config's condition on the target's rows, such as `updatePartitionFilter`, fit for a MERGE.

It stays the user's text, with an alias put before each bare column.
"""

from collections.abc import Iterable
from functools import cached_property

from sqlxflow.compiler.checks import parenthesized
from sqlxflow.facts.conditions import Operand, joined_by_and, operands, speaks_of_versions
from sqlxflow.facts.edits import Edit, edited_text
from sqlxflow.script.partitions import INGESTION_COLUMNS

FILTER, PREDICATES = "updatePartitionFilter", "incrementalPredicates"


class Variables:
    """What conditions evaluate once, before the statements that use them.

    BigQuery neither takes a subquery on a table in a MERGE's conditions nor prunes by one. And
    each statement reads the clock anew, so several that must agree keep the `clock` here.
    """

    def __init__(self, clock: bool = False) -> None:
        self.clock = clock
        # The name and the origin of each, by its value.
        self.found: dict[str, tuple[str, str]] = {}

    def holding(self, value: str, origin: str) -> str:
        return self.found.setdefault(value, (f"sqlxflow_value{len(self.found) + 1}", origin))[0]


class Condition:
    """`origin` is the key of the config that gives it."""

    def __init__(
        self, sql: str, columns: Iterable[str], variables: Variables, origin: str = FILTER
    ) -> None:
        self._sql, self._variables, self.origin = sql, variables, origin
        self._known = {*(name.lower() for name in columns), *INGESTION_COLUMNS}
        found = operands(sql, self._known)
        self._sides = [each for each in found if each.column]
        self._values = [
            self._held(each)
            for each in found
            if not each.column and (variables.clock or each.kind != "clock")
        ]
        # The target's columns that it reads, and whether it is about the target's row alone.
        self.columns = {each.column for each in found if each.kind == "target"}
        self.is_plain = all(each.kind != "source" for each in found)

    @cached_property
    def terms(self) -> list["Condition"]:
        texts = joined_by_and(self._sql)
        return [Condition(text, self._known, self._variables, self.origin) for text in texts]

    @property
    def picks_current_rows(self) -> bool:
        """Tell whether it is how a history table tells its current rows from older versions."""
        one_column = self.is_plain and len(self.columns - set(INGESTION_COLUMNS)) == 1
        return one_column and speaks_of_versions(self._sql)

    def on(self, target: str, source: str) -> str:
        """Write the condition, in parentheses, with these aliases for the two sides."""
        aliases = {"target": f"{target}.", "source": f"{source}."}
        sides = (Edit(each.start, each.end, aliases[each.kind]) for each in self._sides)
        return parenthesized(edited_text(self._sql, [*self._values, *sides]))

    def _held(self, operand: Operand) -> Edit:
        kind, start, end, _ = operand
        name = self._variables.holding(
            "ARRAY" * (kind == "list") + self._sql[start:end], self.origin
        )
        use = f"UNNEST({name})" if kind == "list" else name
        # The text may have no space around the brackets that the name replaces.
        left, right = (" " * self._sql[at : at + 1].isalnum() for at in (start - 1, end))
        return Edit(start, end, f"{left}{use}{right}")
