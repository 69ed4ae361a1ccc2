"""Row access policies, while a table gets all its rows anew.

Writing rows under policies takes one with the filter TRUE. So where the action's own code creates
policies, the script holds such a policy for its account alone, from before the first row until
the post-operations have run. On a new table, that also shuts out everyone else.
"""

from collections.abc import Iterator

from sqlxflow.causes.protection import NeedsEveryRow, ProtectionAtStake
from sqlxflow.compiler.checks import literal
from sqlxflow.compiler.manifest import Target
from sqlxflow.facts.definitions import dynamic_policies, policy_change
from sqlxflow.facts.edits import Edit, edited_steps, omitted
from sqlxflow.facts.statements import steps_in
from sqlxflow.facts.tokens import quoted
from sqlxflow.googlesql.splitter import Segment
from sqlxflow.messages import digest
from sqlxflow.metadata import Access, RowPolicy, Table
from sqlxflow.script.draft import Draft
from sqlxflow.script.layout import listed

LOADING = "sqlxflow_loading"
# Labels remember which policies the code created. A value holds seven digests of their names.
_LABEL, _PER_LABEL, _DIGEST_LENGTH = "sqlxflow_policies_", 7, 8
_REPLACE = "CREATE OR REPLACE ROW ACCESS POLICY"
_KIND_OF_ACCOUNT = """CASE
    WHEN SESSION_USER() LIKE '%:%' THEN ''
    WHEN SESSION_USER() LIKE '%.gserviceaccount.com' THEN 'serviceAccount:'
    ELSE 'user:'
  END"""


class RowPolicies:
    def __init__(self, draft: Draft, old: Table | None) -> None:
        self._draft, self._labels = draft, old.labels if old else {}
        steps = steps_in((*draft.before, *draft.after))
        changes = [change for step in steps if (change := policy_change(step, draft.table))]
        self._created = {change.name for change in changes if change.verb == "CREATE"}
        self._dynamic = any(dynamic_policies(step, draft.action.target.name) for step in steps)
        self.in_code = bool(self._created) or self._dynamic
        # What the code does whichever way its branches go.
        certain = {change.verb for change in changes if not change.step.in_block}
        self._certain, self._clears = "CREATE" in certain, self.in_code and "DROP ALL" in certain
        self._asked_to_open = not self.in_code and any(each.verb == "DROP ALL" for each in changes)
        self._holds = False
        self._kept: list[RowPolicy] = []

    @property
    def _access(self) -> Access:
        return self._draft.access

    def remembered(self) -> dict[str, str]:
        """Return the labels to change, so that a later run knows the code's policies."""
        ours = {policy.name for policy in self._access.row_policies if self._is_ours(policy)}
        digests = {_digest(name) for name in (self._created | ours) - {LOADING}}
        if self._access.has_row_policies and not self._access.row_policies:
            digests |= self._known()
        ordered = sorted(digests)
        return {key: "" for key in self._labels if key.startswith(_LABEL)} | {
            f"{_LABEL}{start // _PER_LABEL}": "-".join(ordered[start : start + _PER_LABEL])
            for start in range(0, len(ordered), _PER_LABEL)
        }

    def edit_operations(self) -> None:
        """Replace a policy in one step, where the code drops it or takes it to be missing."""
        draft = self._draft
        draft.before = edited_steps(draft.before, draft.action.file, self._edits)
        draft.after = edited_steps(draft.after, draft.action.file, self._edits)

    def before_refill(self) -> None:
        draft, access = self._draft, self._access
        is_ours = self.in_code or any(map(self._is_ours, access.row_policies))
        if not access.sees_all_rows and not is_ours:
            raise draft.rejection(NeedsEveryRow(draft.action.name))
        first = self.in_code and not access.has_row_policies
        stale, self._kept = self._sorted_out()
        if first or stale or not access.sees_all_rows:
            self._hold(draft.action.target)
        for policy in stale:
            drop = f"DROP ROW ACCESS POLICY IF EXISTS {quoted(policy.name)}"
            why = "The code no longer creates this policy."
            draft.write(f"{drop} ON {draft.action.target.sql}", why=why)

    @property
    def shuts_new_table(self) -> bool:
        return self.in_code or (self._access.has_row_policies and not self._asked_to_open)

    def on_new_table(self, new: Target) -> None:
        """Shut a table that has no rows yet, and copy to it the policies that the code lacks."""
        draft, access = self._draft, self._access
        if not self.shuts_new_table:
            return
        _, self._kept = self._sorted_out()
        unlisted = access.has_row_policies and not access.row_policies
        if unlisted or any(policy.grantees is None for policy in self._kept):
            lost = ProtectionAtStake(draft.action.name, "its row access policies", "new table")
            raise draft.rejection(lost)
        self._hold(new)
        for policy in self._kept:
            draft.write(
                f"{_REPLACE} {quoted(policy.name)} ON {new.sql}",
                listed("GRANT TO (", map(literal, policy.grantees), ")") if policy.grantees else "",
                f"FILTER USING (\n{policy.filter}\n)",
                why="Give the new table a policy of the old one.",
            )

    def release(self) -> None:
        """Call it after the post-operations."""
        draft, target = self._draft, self._draft.action.target
        left_over = any(policy.name == LOADING for policy in self._access.row_policies)
        if not self._holds and not left_over:
            return
        drop = f"DROP ROW ACCESS POLICY IF EXISTS {LOADING} ON {target.sql}"
        why = "Give up the policy that let this script write."
        if self._certain or self._kept:
            draft.write(drop, why=why)
            return
        # The code may have created none, and BigQuery drops the last only by DROP ALL.
        with draft.block("BEGIN", "END", why):
            draft.write(drop)
            draft.branch("EXCEPTION WHEN ERROR THEN")
            with draft.block(
                "IF @@error.message NOT LIKE '%last row access policy%' THEN", "END IF"
            ):
                draft.write("RAISE")
            if not self._access.has_row_policies:
                draft.write(f"DROP ALL ROW ACCESS POLICIES ON {target.sql}")

    def _hold(self, table: Target) -> None:
        self._holds = True
        self._draft.write(
            "EXECUTE IMMEDIATE CONCAT(",
            f"  {literal(f'{_REPLACE} {LOADING} ON {table.sql}')},",
            "  ' GRANT TO (\"',",
            f"  {_KIND_OF_ACCOUNT},",
            "  SESSION_USER(), '\") FILTER USING (TRUE)'",
            ")",
            why="Let this account write every row. Nobody without a policy can read any.",
            line=self._draft.after[0].line if self._draft.after else 0,
        )

    def _sorted_out(self) -> tuple[list[RowPolicy], list[RowPolicy]]:
        """Of the policies that the code does not create now: those to drop, and those to keep."""
        others = [
            policy
            for policy in self._access.row_policies
            if policy.name.lower() not in self._created and policy.name != LOADING
        ]
        # Dynamic SQL may create any of them.
        if self._dynamic or self._asked_to_open:
            return [], [] if self._asked_to_open else others
        stale = [policy for policy in others if self._clears or self._is_ours(policy)]
        if stale and len(stale) == len(others) and not self.in_code:
            # The runner's own is the one to keep, if it has one.
            last = max(stale, key=lambda policy: policy.filter.strip("() ").upper() == "TRUE")
            stale.remove(last)
            self._draft.notices.append(
                f"The code no longer creates the row access policy {last.name}. It stays, since "
                "without it every reader would see every row. To open the table: "
                f"DROP ALL ROW ACCESS POLICIES ON {self._draft.action.target.sql}"
            )
        return stale, [policy for policy in others if policy not in stale]

    def _known(self) -> set[str]:
        values = (value for key, value in self._labels.items() if key.startswith(_LABEL))
        return {each for value in values for each in value.split("-") if each}

    def _is_ours(self, policy: RowPolicy) -> bool:
        return policy.name == LOADING or _digest(policy.name) in self._known()

    def _edits(self, step: Segment) -> Iterator[Edit]:
        for start, end in dynamic_policies(step, self._draft.action.target.name):
            yield Edit(start, end, _REPLACE)
        if (change := policy_change(step, self._draft.table)) is None:
            return
        if change.verb == "CREATE":
            yield Edit(step.tokens[0].start, change.head_end, _REPLACE)
        elif self.in_code if change.verb == "DROP ALL" else change.name in self._created:
            yield omitted(step)


def _digest(name: str) -> str:
    return digest(name.lower(), length=_DIGEST_LENGTH)
