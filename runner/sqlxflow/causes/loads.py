"""What the guards of a script find in the rows."""

from sqlxflow.causes.base import OFF, REBUILD, BaseCause


class Found(BaseCause, frozen=True):
    # What the guard raised after its text. It is empty until the job has failed.
    value: str = ""


class AssertionFailed(Found, frozen=True):
    """The value is the number of rows."""

    meaning: str = ""
    says = "Assertion failed: {value} row(s) {meaning}"


class GateFails(Found, frozen=True):
    """The value is the number of rows."""

    assertion: str = ""
    says = (
        "This waits for the assertion {assertion}, which passed earlier and now finds {value} "
        "row(s). What it reads has changed since, so no row was written."
    )


class RejectedBeforeWrite(Found, frozen=True):
    """The value has each broken condition, with its count."""

    # The table that holds a sample of the rows.
    kept_in: str = ""
    protected: bool = False

    def __str__(self) -> str:
        text = f"An assertion failed before the write, so no row was changed: {self.value}."
        if self.protected:
            return (
                f"{text} Policies protect the table or its input, so no copy of the rows is kept."
            )
        return f"{text} To see the rows: SELECT * FROM {self.kept_in}" if self.kept_in else text


class AboutKey(Found, frozen=True):
    """The value is a key, and `key` its columns."""

    key: str = ""


class KeyReturnedTwice(AboutKey, frozen=True):
    says = (
        "The query returns two rows for uniqueKey ({key}) = ({value}). No row was loaded. Keep one "
        "row for each key in the query, or add a column to the key. {OFF}"
    )


class KeyStoredTwice(AboutKey, frozen=True):
    says = (
        "The table has several rows for uniqueKey ({key}) = ({value}), so no row was loaded. If "
        "the key is new or has been shortened, add the columns that tell them apart. Otherwise "
        "delete the extra rows, or {REBUILD}. {OFF}"
    )


class KeyOutOfReach(AboutKey, frozen=True):
    """The stored row of a key lies where the load does not look."""

    # The keys of the config that hide it. Empty for an overwrite's other partitions.
    condition: str = ""

    def __str__(self) -> str:
        where, cure = f"outside {self.condition}", "Widen that condition"
        if not self.condition:
            where = "that the overwrite would keep"
            cure = "Use a merge, which can move a row, or add the partition column to the key"
        elif self.condition == "updatePartitionFilter":
            cure = "To update such a row, set late_rows: merge for this action in sqlxflow.yaml"
        return (
            f"The table has a row for uniqueKey ({self.key}) = ({self.value}) {where}, so the "
            f"query's would double it. No row was loaded. {cure}. {OFF}"
        )


class KeyAmbiguous(AboutKey, frozen=True):
    """A key with a NULL, or a late row, matches several stored rows."""

    late: bool = False

    def __str__(self) -> str:
        late = " A late row may match only one." if self.late else ""
        return (
            f"The key ({self.key}) = ({self.value}) would overwrite several stored rows, so no row "
            f"was loaded.{late} With null_keys: distinct in sqlxflow.yaml, a NULL key matches "
            "nothing."
        )


class LateRow(AboutKey, frozen=True):
    says = (
        "The query returns a row outside updatePartitionFilter, with ({key}) = ({value}), which "
        "could duplicate a row that the table has. No row was loaded. Filter the query in "
        "the same way, or set late_rows: merge for this action in sqlxflow.yaml. There, "
        "check_merges: false turns this check off."
    )


class RowOutsideOverwrite(Found, frozen=True):
    """The value is its partition."""

    condition: str = "updatePartitionFilter"
    says = (
        "The query returns a row outside {condition}, in the partition {value}, "
        "which could duplicate a row that the table has. No row was loaded. Filter the query "
        "in the same way. {OFF}"
    )


class PartitionCut(Found, frozen=True):
    """The value is a stored partition, and `window` the query's condition that cuts through it."""

    window: str = ""
    # Only the stored rows could be asked, so it may be their source that has changed.
    is_unproven: bool = False
    # The condition is a rule of the table's, whose bound stood elsewhere in an earlier load.
    has_moved: bool = False
    # No label says where its bound stood.
    may_have_moved: bool = False
    # The condition is that of this table upstream, which was last built for other days.
    staged: str = ""

    def __str__(self) -> str:
        if self.staged:
            return (
                f"The query may return only part of the partition {self.value}: stored rows do not "
                f"come back, and {self.staged} was last built for other days than this run's, or "
                "by another program. No row was loaded. Select that table too, or give the vars "
                "that it was built with."
            )
        found = (
            f"The query returns only part of the partition {self.value}, because of its condition "
            f"{self.window}. Overwriting the partition would lose the rest"
        )
        if self.is_unproven:
            found = (
                f"The query may return only part of the partition {self.value}: stored rows do not "
                f"come back, and what picks them ({self.window}) cannot be checked. Overwriting "
                "the partition could lose them"
            )
        if self.may_have_moved:
            return (
                f"The query may return only part of the partition {self.value}: stored rows do not "
                f"come back, and nothing records where earlier loads had the bound in "
                f"{self.window}. No row was loaded. If it has not moved, load the table once with "
                f"check_merges: false in sqlxflow.yaml, which records it. Otherwise put it back "
                f"first, or {REBUILD}."
            )
        way_on = "Make the query select whole partitions, or use a merge."
        if self.has_moved:
            way_on = (
                "Its bound has moved since an earlier load. Put it back, measure it from the row's "
                f"own day, or use a merge. If those rows are meant to go, {REBUILD}."
            )
        return f"{found}, so no row was loaded. {way_on} {OFF}"


class WouldRound(Found, frozen=True):
    """The value is the column."""

    says = (
        "{value} is FLOAT64 in the table, and the query returns a whole number that is "
        "too large for that to hold exactly. No row was loaded. To round it, cast it in the "
        "query. To change the column's type, {REBUILD}."
    )


class ColumnsChanged(Found, frozen=True):
    """The value is what the pre-operations have redefined."""

    says = (
        "pre_operations gave {value} new columns after the query's were read, so no row "
        "was loaded. The next run will see them. To avoid this, make it TEMP or an action of "
        "its own."
    )


class ColumnUnseen(Found, frozen=True):
    """The value is the table."""

    says = (
        "The query has a column that {value} lacks, and its type cannot be known before "
        "pre_operations have run, so no row was loaded. Add it with ALTER TABLE, {REBUILD}, or "
        'leave it out with onSchemaChange: "IGNORE".'
    )


class DaysWouldEmpty(Found, frozen=True):
    """A backfill's. The value has the first of the days."""

    protected: bool = False

    def __str__(self) -> str:
        way_on = (
            "The table is protected, so they are never emptied: leave them out of the range."
            if self.protected
            else "Leave them out of the range, or empty them with --force."
        )
        return (
            f"The table has rows for {self.value}, and the query now returns none. The source may "
            f"have expired, so no row was changed. {way_on}"
        )


class KeyRecomputedTwice(AboutKey, frozen=True):
    """A backfill's. The value is the day."""

    says = (
        "The query returns two rows with one uniqueKey ({key}) on {value}, so no "
        "row was changed. Keep one row for each key, as with QUALIFY."
    )
