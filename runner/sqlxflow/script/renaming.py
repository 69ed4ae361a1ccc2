"""`renamed` in sqlxflow.yaml: a stored column gets its new name, and keeps its values."""

from msgspec.structs import replace

from sqlxflow.compiler.checks import column_path
from sqlxflow.facts.tokens import quoted
from sqlxflow.metadata import Table
from sqlxflow.script.columns import Columns, named
from sqlxflow.script.draft import Draft


class Renaming:
    """An entry is due while the table has its old name and lacks its new one, so it may stay."""

    def __init__(self, draft: Draft, table: Table) -> None:
        self._draft, self._stored = draft, table
        stated = {_name(old).lower(): _name(new) for old, new in draft.settings.renamed.items()}
        if fields := [old for old in stated if "." in old]:
            raise draft.rejection(
                f"renamed in sqlxflow.yaml names {fields[0]}, and BigQuery renames no field of a "
                "struct. Keep the old name in the table, and rename it in a view."
            )
        # The final name of each column that is due.
        self.names: dict[str, str] = {}
        chains = {column.name: self._chain(column.name, stated) for column in table.columns}
        # In `{ a: b, b: c }`, b makes room for a.
        for old in sorted(chains, key=lambda old: len(chains[old])):
            taken = {self.names.get(name, name).lower() for name in chains}
            freed = {name.lower() for name in self.names}
            if chains[old] and chains[old][0].lower() in freed - taken:
                self.names[old] = chains[old][0]
            elif chains[old] and taken.isdisjoint(map(str.lower, chains[old])):
                self.names[old] = chains[old][-1]
        columns = (replace(c, name=self.names.get(c.name, c.name)) for c in table.columns)
        self.table = replace(table, columns=tuple(columns))

    def _chain(self, column: str, stated: dict[str, str]) -> list[str]:
        """The names that a column has been given, in their order."""
        names = [column]
        while (new := stated.get(names[-1].lower())) and new.lower() != names[-1].lower():
            if new.lower() in map(str.lower, names):
                raise self._draft.rejection(
                    f"renamed in sqlxflow.yaml leads from {new} back to {new}, so no run could "
                    "tell whether it has been done. Rename one column at a time."
                )
            names.append(new)
        return names[1:]

    def __bool__(self) -> bool:
        return bool(self.names)

    def fits(self, query: Columns) -> bool:
        return all(named(query, new) for new in self.names.values())

    def write(self, query: Columns) -> None:
        """Come first, since the pre-operations and the query may read the table by the new name."""
        draft = self._draft
        for old, new in self.names.items():
            if why := self._obstacle(old, new, query):
                raise draft.rejection(f"{old} cannot be renamed to {new}: {why}")
        changes = (f"RENAME COLUMN {quoted(a)} TO {quoted(b)}" for a, b in self.names.items())
        draft.alter(changes, "renamed: keep the stored values under the new name.")
        draft.notices += (f"{old} is renamed to {new}." for old, new in self.names.items())

    def _obstacle(self, old: str, new: str, query: Columns) -> str:
        table, way_on = self._stored, "Keep the old name in the table, and rename it in a view."
        if not named(query, new):
            return f"the query has no {new}. Select it, or correct renamed in sqlxflow.yaml."
        if table.partitioning and table.partitioning.column.lower() == old.lower():
            return f"BigQuery does not rename a partition column. {way_on}"
        if old.lower() in map(str.lower, table.clustering):
            return f"BigQuery does not rename a clustering column. {way_on}"
        if self._draft.access.has_row_policies:
            return f"BigQuery renames no column under row access policies. {way_on}"
        return ""


def _name(text: str) -> str:
    return ".".join(column_path(text)) or text
