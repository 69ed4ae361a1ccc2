"""A table's row access policies and grants, and how much of it the account sees.

Every call here is free. `tabledata.list` is the test of full access: where a query is filtered or
masked without a word, that method is refused.
"""

import re
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from google.api_core.exceptions import Forbidden

from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.tokens import quoted
from sqlxflow.gcp import jobs, tables
from sqlxflow.gcp.access import paged, wording
from sqlxflow.metadata import Access, RowPolicy, Table
from sqlxflow.ports import PermanentError
from sqlxflow.script.partitions import unfiltered

if TYPE_CHECKING:
    from sqlxflow.gcp.warehouse import BigQueryWarehouse

# `open` has no row access policy, and `all` has one that gives the account the filter TRUE.
Sight = Literal["open", "all", "filtered", "unknown"]
Listing = Literal["allowed", "refused", "refused for its rows", "impossible"]

_OF_ROWS = re.compile(r"\brow.(access|level)", re.IGNORECASE)
_TRUE = re.compile(r"[\s(]*true[\s)]*", re.IGNORECASE)


class DryRun(NamedTuple):
    """What a dry run says of the policies that a query meets."""

    error: str = ""
    filtered: bool = False
    masked: bool = False
    tables: tuple[Target, ...] = ()


class Policies:
    def __init__(self, warehouse: "BigQueryWarehouse") -> None:
        self._warehouse = warehouse

    def access(self, target: Target, with_grants: bool) -> Access:
        iam = self._iam_policy(self._warehouse.path(target)) if with_grants else {}
        grants = tables.read_grants(iam)
        if with_grants and (found := self._warehouse.describe(target)) and found.kind != "table":
            return Access(grants=grants)
        listed = self._listed(target, with_grants)
        if not (self.applies(target) if listed is None else listed):
            return Access(grants=grants)
        table = self._warehouse.describe(target)
        sees_all = table is not None and self.sight(target, table) == "all"
        return Access(True, grants, listed or (), sees_all)

    def has_row_policies(self, target: Target) -> bool:
        listed = self._listed(target, False)
        return self.applies(target) if listed is None else bool(listed)

    def applies(self, target: Target) -> bool:
        """roles/bigquery.dataEditor cannot list the policies, but a dry run tells of them."""
        if (table := self._warehouse.describe(target)) is None:
            return False
        if (trial := self.read(target, table)).error:
            raise PermanentError(
                f"{target} may have row access policies, and the account can neither list them "
                f"(bigquery.rowAccessPolicies.list) nor read the table: {trial.error}"
            )
        return trial.filtered

    def sight(self, target: Target, table: Table) -> Sight:
        """Tell which of a table's rows the account sees."""
        plain = [column.name for column in table.columns if not column.is_protected]
        listing = self.listing(target, *plain[:1])
        listed, trial = self._listed(target, listing != "allowed"), self.read(target, table)
        if not (listed or trial.filtered or listing == "refused for its rows"):
            return "unknown" if listed is None and trial.error else "open"
        whole = [policy for policy in listed or () if _TRUE.fullmatch(policy.filter)]
        if listed and not whole:
            return "filtered"
        if listing == "allowed":
            return "all"
        if listing == "refused for its rows" or (
            listing == "refused" and plain and not trial.error
        ):
            return "filtered"
        # An external table, or one behind an authorized view, cannot be listed by anyone's rights.
        return "all" if any(map(self._names_me, whole)) else "unknown"

    def listing(self, target: Target, column: str = "") -> Listing:
        """Ask for no rows of one column, or of all."""
        parameters = {"maxResults": 0} | ({"selectedFields": column} if column else {})
        try:
            self._warehouse.call(
                "GET", f"{self._warehouse.path(target)}/data", query_params=parameters
            )
        except PermanentError as error:
            if not isinstance(refusal := error.__cause__, Forbidden):
                return "impossible"
            return "refused for its rows" if _OF_ROWS.search(wording(refusal)) else "refused"
        return "allowed"

    def read(self, target: Target, table: Table, column: str = "") -> DryRun:
        """Dry-run a query of one column, or of none."""
        where = unfiltered(table)
        return self.trial(f"SELECT {quoted(column) if column else 1} FROM {target.sql}{where}")

    def trial(self, sql: str) -> DryRun:
        try:
            job = self._warehouse.dry_run(sql)
        except PermanentError as error:
            return DryRun(error=str(error))
        return DryRun(
            filtered=jobs.under_row_policies(job),
            masked=bool(jobs.field(job, "statistics.dataMaskingStatistics.dataMaskingApplied")),
            tables=jobs.tables_read(job),
        )

    def _listed(self, target: Target, with_grantees: bool) -> tuple[RowPolicy, ...] | None:
        """Return None if the account may not list them."""
        path, found = f"{self._warehouse.path(target)}/rowAccessPolicies", []
        with suppress(PermanentError):
            get = partial(self._warehouse.call, "GET", path)
            for each in paged(lambda page: get(query_params=page), "rowAccessPolicies"):
                name = each.get("rowAccessPolicyReference", {}).get("policyId", "")
                grantees = self._grantees(f"{path}/{name}") if with_grantees else None
                found.append(RowPolicy(name, each.get("filterPredicate", ""), grantees))
            return tuple(found)
        return None

    def _grantees(self, path: str) -> tuple[str, ...] | None:
        with suppress(PermanentError):
            grants = tables.read_grants(self._iam_policy(path))
            return tuple(member for grant in grants for member in grant.members)
        return None

    def _iam_policy(self, path: str) -> tables.Resource:
        return self._warehouse.call("POST", f"{path}:getIamPolicy", data={})

    def _names_me(self, policy: RowPolicy) -> bool:
        return any(
            each in ("allUsers", "allAuthenticatedUsers")
            or self._me in (each, each.partition(":")[2])
            or each == f"domain:{self._me.rpartition('@')[2]}"
            for each in policy.grantees or ()
        )

    @cached_property
    def _me(self) -> str:
        return str(self._warehouse.query("SELECT SESSION_USER() AS me")[0]["me"])
