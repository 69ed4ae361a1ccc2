"""Look at the warehouse, then have `sqlxflow.script` write the script that fits what is there."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from sqlxflow.causes import Cause
from sqlxflow.causes.loads import AssertionFailed, PartitionCut
from sqlxflow.causes.protection import AuthorizedView, HistoryAtStake, LeftAside, MetadataNotSet
from sqlxflow.compiler.manifest import Action, Check, Manifest, Sql
from sqlxflow.days import Days
from sqlxflow.facts.project import facts_of
from sqlxflow.facts.statements import Unrunnable
from sqlxflow.metadata import Table
from sqlxflow.ports import JobOutcome, PermanentError, Warehouse
from sqlxflow.script import (
    create,
    history,
    inputs,
    outcomes,
    outputs,
    partitions,
    rebuild,
    reports,
    staging,
    swap,
)
from sqlxflow.script.assertions import ask_gate, assertion, own_draft
from sqlxflow.script.clock import at_moment, moment_of
from sqlxflow.script.columns import type_of
from sqlxflow.script.draft import Draft, after_setup
from sqlxflow.script.empty_tables import from_the_start
from sqlxflow.script.query_columns import located
from sqlxflow.script.replacing import Recomputing
from sqlxflow.script.script import Script
from sqlxflow.script.updating import update_table

__all__ = ["Unrunnable", "before_job", "dry_run", "finalize", "located", "prepare"]

_NEEDS_FILTER = "without a filter"
_OF_AUTHORIZED = re.compile(r"bigquery\.datasets\.update|authorized view", re.IGNORECASE)


def prepare(
    action: Action,
    manifest: Manifest,
    warehouse: Warehouse,
    *,
    full_refresh: bool,
    label: str,
    named: bool = False,
    days: Days | None = None,
    gates: Mapping[str, Manifest] | None = None,
) -> Script:
    """Return the script for an attempt, whose `label` names any table that it stages.

    `named` says that a full refresh names the action outright. A backfill replaces `days`.
    The script asks the assertions `gates`, each in its own code, before it changes anything.
    """
    draft = _draft(action, manifest, warehouse, full_refresh, label, named, days)
    moment = moment_of(manifest)
    for number, (name, code) in enumerate((gates or {}).items(), 1):
        pinned = at_moment(code, name, moment.timestamp()) if moment else code
        column = _demanded_column(code.actions[name].check, code, warehouse)
        ask_gate(draft, own_draft(pinned.actions[name], pinned, column), number)
    return draft.script()


def dry_run(
    action: Action,
    manifest: Manifest,
    warehouse: Warehouse,
    *,
    full_refresh: bool,
    named: bool = False,
    days: Days | None = None,
) -> int | None:
    """Check an action and return the bytes that it would read, or None if they are withheld."""
    draft = _draft(action, manifest, warehouse, full_refresh, "dry run", named, days)
    if draft.action.kind == "operations":
        script = draft.script()
        sql = Sql(script.text, script.lines)
    else:
        # BigQuery checks a script only up to its first DDL, so it gets the part that matters.
        sql = after_setup(draft.setup, draft.trial or draft.query.sql)
    reads_nothing = draft.effect == "keep" or (action.kind == "view" and not action.materialized)
    with located(sql, action.file):
        try:
            size = warehouse.estimate(sql.text)
        except PermanentError as error:
            # Whoever reads the view may bring the filter.
            if reads_nothing and _NEEDS_FILTER in str(error):
                return 0
            raise
    return 0 if reads_nothing else size


def before_job(action: Action, script: Script, warehouse: Warehouse) -> None:
    """Do what no statement of the script can. Every delivery that submits the job repeats it."""
    if script.patch_before:
        warehouse.patch(action.target, script.patch_before)
    if script.swap:
        swap.begin(script.swap, warehouse)


def finalize(
    action: Action, script: Script, outcome: JobOutcome, warehouse: Warehouse
) -> JobOutcome:
    """Do what is left once a script's job has ended, and return the attempt's outcome."""
    outcome, patch = reports.taken(script, outcomes.with_cause(script, outcome))
    if script.warns and isinstance(outcome.cause, AssertionFailed):
        warning = (
            f"warning: {outcome.error} Its severity is warn, so it blocks nothing. "
            f"To see the rows: SELECT * FROM {action.target.sql}"
        )
        return replace(
            outcome, error="", cause=None, error_line=0, notices=(*outcome.notices, warning)
        )
    if outcome.error and script.swap:
        swap.settle(script.swap, action.target, warehouse)
    if action.kind == "view" and not outcome.cause and _OF_AUTHORIZED.search(outcome.error):
        outcome = _failed(outcome, AuthorizedView(outcome.error))
    # A script that failed late may still have replaced the table. These guards stop it before
    # that, and would pass a retry if its labels were set.
    is_stopped = isinstance(outcome.cause, PartitionCut | HistoryAtStake)
    may_have_loaded = outcome.committed_lines != () and not is_stopped
    if patch and (not outcome.error or may_have_loaded):
        try:
            warehouse.patch(action.target, patch)
        except PermanentError as rejection:
            if not outcome.error:
                outcome = _failed(outcome, MetadataNotSet(str(rejection)))
                return replace(outcome, committed_lines=None)
    return outcome


def _failed(outcome: JobOutcome, cause: Cause) -> JobOutcome:
    return replace(outcome, error=str(cause), cause=cause)


def _draft(
    action: Action,
    manifest: Manifest,
    warehouse: Warehouse,
    full_refresh: bool,
    label: str,
    named: bool,
    days: Days | None,
) -> Draft:
    kept = history.why_kept(action, manifest, named) if full_refresh else ""
    draft, later = Draft(action, manifest, action.statements), None
    if action.kind == "incremental" and (kept or not full_refresh):
        later = Draft(action, manifest, action.incremental or action.statements)
    if facts_of(manifest).changes(action.name) and not manifest.deferred:
        # Few actions change a table by a statement of their own, so few functions load this.
        from sqlxflow.script import plain_names

        plain_names.check(draft, warehouse)
    # The warehouse looks at the inputs while we look at the action's own table.
    check_inputs = inputs.start_checking(later or draft, warehouse)
    if action.kind == "assertion":
        column = _demanded_column(action.check, manifest, warehouse)
        check_inputs()
        return assertion(action, manifest, column)
    old = warehouse.describe(action.target) if action.leaves_table else None
    is_copy = kept and manifest.deferred and old and history.is_clone(action, old)
    if later and old and old.kind == "table" and not is_copy:
        check_inputs()
        if days and days.column:
            hides_values = later.hides_values
            later = Recomputing(action, manifest, old, days, warehouse)
            later.hides_values = hides_values
        elif not days:
            later = from_the_start(later, old, warehouse)
        if kept:
            history.spare(later, old, kept)
        history.mark(later, old)
        _record_reaches(later, old, warehouse, first_build=False)
        rebuild.check_load(later, old, warehouse)
        update_table(later, old, warehouse)
        return later
    if later:
        check_inputs = inputs.start_checking(draft, warehouse)
    is_lost = old is None and action.kind in ("table", "incremental")
    aside = warehouse.describe(swap.aside_of(action.target)) if is_lost else None
    if aside and later:
        raise draft.rejection(LeftAside(action.name, str(swap.aside_of(action.target))))
    check_inputs()
    if action.kind == "incremental" and old and old.kind == "table":
        # It brings in the reading of dates, which the functions load only when they need it.
        from sqlxflow.script.refreshing import from_no_rows

        draft = from_no_rows(draft)
    history.check_type(draft, old or aside, named, is_aside=bool(aside))
    history.mark(draft, old or aside)
    _record_reaches(draft, old, warehouse, first_build=True)
    staging.record(draft, old)
    if action.kind == "operations":
        return outputs.operate(draft, old, warehouse, label)
    refreshed = full_refresh and action.materialized
    if old and not refreshed and create.is_unchanged(draft, old) and _works(draft, old, warehouse):
        create.keep(draft, old)
        return draft
    rebuild.rebuild(
        draft,
        old or aside,
        warehouse,
        label,
        is_aside=bool(aside),
        full_refresh=full_refresh,
        next_try=later,
    )
    return draft


def _record_reaches(
    draft: Draft, old: Table | None, warehouse: Warehouse, first_build: bool
) -> None:
    is_staging = draft.action.kind == "table" and staging.is_feeder(draft)
    if draft.action.strategy == "overwrite" or is_staging:
        # It brings in the reading of dates, which the functions load only when they need it.
        from sqlxflow.script.reaches import Reaches

        Reaches(draft, old, warehouse).record(first_build)


def _works(draft: Draft, view: Table, warehouse: Warehouse) -> bool:
    """Tell whether a view that has not changed has outlived the changes of what it reads.

    BigQuery will not read a materialized view once its base table has been replaced, and a plain
    one shows the columns that it was made with.
    """
    try:
        if view.kind == "view":
            columns = warehouse.describe_query(draft.query.sql.text)
            return [(c.name, type_of(c)) for c in columns] == [
                (c.name, type_of(c)) for c in view.columns
            ]
        warehouse.estimate(f"SELECT * FROM {draft.action.target.sql}")
    except PermanentError as error:
        return _NEEDS_FILTER in str(error)
    return True


def _demanded_column(check: Check | None, manifest: Manifest, warehouse: Warehouse) -> str:
    if check is None:
        return ""
    if table := warehouse.describe(check.table):
        return partitions.demanded_column(table)
    # Only a plan gets here before the table is built.
    action = manifest.actions.get(str(check.table))
    stated = action and action.require_partition_filter and action.partition_by
    partitioning = partitions.read_partitioning(stated or "")
    return partitioning.column if partitioning else ""
