"""What keeps a protected table, or a protected source, from being used."""

from typing import Literal

from sqlxflow.causes.base import BaseCause, Told


def _true_filter(table: str) -> str:
    return (
        f"CREATE ROW ACCESS POLICY sqlxflow_runner ON `{table}` "
        'GRANT TO ("serviceAccount:ACCOUNT") FILTER USING (TRUE)'
    )


class MetadataNotSet(Told, frozen=True):
    says = "The script ran, but the table's metadata was not set: {message}"


class InputHidden(BaseCause, frozen=True):
    """The account would read a source filtered or masked, and BigQuery would not say so."""

    table: str
    what: Literal["rows", "values"]
    columns: tuple[str, ...] = ()
    # False where the account may not find out what the policy lets through.
    sure: bool = True

    def __str__(self) -> str:
        if self.what == "values":
            columns = ", ".join(self.columns) or "some columns"
            found = f"The account would read {columns} of {self.table} masked"
            grant = "Grant it roles/datacatalog.categoryFineGrainedReader on their policy tags."
        elif self.sure:
            found = f"A row access policy hides rows of {self.table} from the account"
            grant = f"Grant it every row, with: {_true_filter(self.table)}."
        else:
            found = (
                f"A row access policy applies to what is read from {self.table}, and the account "
                "may not check that it sees every row"
            )
            grant = (
                "Grant it a policy with FILTER USING (TRUE) and roles/bigquery.dataViewer on the "
                "table that has the policies."
            )
        return (
            f"{found}, so nothing was run. {grant} If such input is meant, give this action "
            "restricted_input: true in sqlxflow.yaml."
        )


class NeedsEveryRow(BaseCause, frozen=True):
    table: str

    def __str__(self) -> str:
        return (
            f"{self.table} has row access policies, so it is refilled in place, and that takes an "
            f"account that sees every row. Grant it with: {_true_filter(self.table)}."
        )


class ProtectionAtStake(BaseCause, frozen=True):
    """A change would leave columns or rows open, for a moment or for good."""

    table: str
    # Such as "the policy tags of email".
    protection: str
    change: Literal["view", "new table", "rewrite", "operation"]

    def __str__(self) -> str:
        change, way_on = {
            "view": ("A view in its place", "If that is meant, drop the table yourself first."),
            "new table": (
                "The new table that this change needs",
                "Set them in post_operations, or keep the table's layout and column types. To "
                "copy row access policies, the account needs roles/bigquery.dataOwner.",
            ),
            "rewrite": ("Rewriting it", "Select the field again, or run with --full-refresh."),
            "operation": (
                "The table that this statement creates",
                'Make the action a "table" or an "incremental", or create the table once, with '
                "CREATE TABLE IF NOT EXISTS and its columns, and change its rows by DML.",
            ),
        }[self.change]
        return f"{self.table} was left as it is. {change} would lack {self.protection}. {way_on}"


class TagWithoutColumn(BaseCause, frozen=True):
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return (
            f"The config gives a policy tag to {', '.join(self.columns)}, which the query does "
            "not return, so the values may be open under another name. Correct its columns."
        )


class TaggedColumnReplaced(BaseCause, frozen=True):
    old: str
    new: str
    says = (
        "The protected column {old} goes, and {new} comes with its type and no "
        "policy tag. If it is the same column, give {new} its bigqueryPolicyTags in the "
        "config. If not, give this action dropped: [{old}] in sqlxflow.yaml."
    )


class ProtectedRows(BaseCause, frozen=True):
    """`protected: true` stayed in the config while the type changed."""

    table: str
    says = (
        "{table} is protected, and is no longer incremental, so this run would replace "
        'its rows. Give it type: "incremental" again. To erase them, remove protected: true '
        "and name it: --full-refresh --actions {table}"
    )


class LeftAside(BaseCause, frozen=True):
    """A job died between the two renames of a swap, and nothing saw it end."""

    table: str
    aside: str

    def __str__(self) -> str:
        return (
            f"An interrupted rebuild left the rows of {self.table} in {self.aside}. Run with "
            f"--full-refresh, or bring them back with: ALTER TABLE `{self.aside}` RENAME TO "
            f"`{self.table.rpartition('.')[2]}`."
        )


class AuthorizedView(Told, frozen=True):
    says = (
        "Changing an authorized view takes bigquery.datasets.update on the view's dataset, "
        "which roles/bigquery.dataOwner has and roles/bigquery.dataEditor lacks. "
        "BigQuery said: {message}"
    )


class ReachesProduction(BaseCause, frozen=True):
    """The value is a table or a dataset, or else the verb of a statement that names none."""

    value: str = ""
    is_verb: bool = False

    def __str__(self) -> str:
        what, more = f"would change {self.value}, which is not this run's own", ""
        if self.is_verb:
            what = f"has {self.value}, which might change production's tables"
            more = " An environment that is production says so with production: true."
        return (
            f"SQL that comes from data {what}, so it was not run. Have it name this run's tables, "
            f"or leave the action out with --exclude.{more}"
        )


class HistoryAtStake(BaseCause, frozen=True):
    """The value is the number of dates."""

    table: str
    column: str
    value: str = ""
    says = (
        "{table} has rows for {value} values of {column}, and this build would leave only today's. "
        'To keep them, give it type: "incremental". To erase them, name it: '
        "--full-refresh --actions {table}"
    )
