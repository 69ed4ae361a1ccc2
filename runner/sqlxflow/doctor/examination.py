"""The checks of a warehouse, in order, between making a scratch dataset and removing it."""

from collections.abc import Callable, Collection
from contextlib import closing

from sqlxflow.doctor import permissions
from sqlxflow.doctor.findings import Finding
from sqlxflow.doctor.forms import FORMS
from sqlxflow.doctor.scratch import Scratch
from sqlxflow.doctor.trials import try_forms
from sqlxflow.ports import PermanentError, TransientError

Tell = Callable[[Finding], None]

_IN_SCRATCH = ["duplicate-job", *(form.name for form in FORMS)]
CHECKS = ["run-jobs", "list-jobs", "read-sources", "create-dataset", *_IN_SCRATCH]
NEEDS_USER = "Log in, enable the BigQuery API and grant roles/bigquery.user on the project."
_NEEDS_DML = "Enable billing, without which BigQuery runs no DML."


def examine_warehouse(scratch: Scratch, wanted: Collection[str], jobs: int, tell: Tell) -> None:
    def check(name: str, look: Callable[[Scratch], Finding], fix: str = NEEDS_USER) -> bool:
        try:
            finding = look(scratch)
        except TransientError as error:
            finding = Finding(name, "failed", str(error), "Check the network, and try again.")
        except PermanentError as error:
            finding = Finding(name, "failed", str(error), fix)
        tell(finding)
        return finding.status != "failed"

    if not check("run-jobs", permissions.run_jobs):
        return
    if "list-jobs" in wanted:
        check("list-jobs", permissions.list_jobs)
    if "read-sources" in wanted:
        check("read-sources", permissions.read_sources)
    if not any(name in wanted for name in ("create-dataset", *_IN_SCRATCH)):
        return
    try:
        if check("create-dataset", _create):
            if "duplicate-job" in wanted:
                check("duplicate-job", permissions.duplicate_job, _NEEDS_DML)
            forms = [form for form in FORMS if form.name in wanted]
            with closing(try_forms(scratch, forms, jobs)) as findings:
                for finding in findings:
                    tell(finding)
    finally:
        # Also after a creation that seemed to fail, since only its reply may have been lost.
        check("remove-dataset", _remove, f"Run: {scratch.removal}")


def _create(scratch: Scratch) -> Finding:
    scratch.warehouse.ensure_dataset(scratch.dataset, scratch.project.location)
    return Finding("create-dataset", "passed", str(scratch.dataset))


def _remove(scratch: Scratch) -> Finding:
    try:
        scratch.warehouse.query(scratch.removal)
    except TransientError as error:
        raise PermanentError(str(error)) from error
    return Finding("remove-dataset", "passed")
