"""`doctor`: checking the project, the warehouse and the deployment."""

from contextlib import ExitStack, closing
from fnmatch import fnmatchcase

from sqlxflow.compiler.errors import ProjectError, SqlxflowError, suggestion
from sqlxflow.compiler.manifest import Manifest
from sqlxflow.compiler.settings import Cloud
from sqlxflow.control.backends import open_bigquery
from sqlxflow.control.building import build
from sqlxflow.control.options import Compiling, Workplace
from sqlxflow.control.places import cloud_of, settle
from sqlxflow.control.wording import counted
from sqlxflow.doctor import deployment, examination
from sqlxflow.doctor.examination import Tell
from sqlxflow.doctor.findings import Finding, names_in, record
from sqlxflow.doctor.scratch import Scratch
from sqlxflow.gcp.deployment import connect
from sqlxflow.gcp.version import code_version
from sqlxflow.ports import PermanentError, Warehouse
from sqlxflow.state.repository import State


def examine(
    place: Workplace, compiling: Compiling, only: list[str], wait: int, tell: Tell
) -> tuple[Manifest | None, Cloud | None]:
    """Tell each finding as it is made, and return what was examined."""
    settle(place)
    cloud = cloud_of(place) if place.on == "cloud" else None
    wanted = _wanted(only, examination.CHECKS + (deployment.CHECKS if cloud else []))
    if place.on == "local":
        # Its sources are files, which `sqlxflow sources` accounts for.
        wanted.discard("read-sources")

    project = _compiled(place, compiling, tell)
    if project and wanted.intersection(examination.CHECKS):
        _examine_warehouse(place, project, wanted, tell)
    if project and cloud and wanted.intersection(deployment.CHECKS):
        _examine_deployment(cloud, project, wanted, wait, tell)
    return project, cloud


def as_record(
    place: Workplace, findings: list[Finding], project: Manifest | None, cloud: Cloud | None
) -> object:
    """What `--json` prints, which names nothing of the project's."""
    facts = {"on": str(place.on), "location": project.location if project else ""}
    return record(findings, facts | {"code": code_version()}, names_in(project, cloud))


def _wanted(only: list[str], known: list[str]) -> set[str]:
    wanted: set[str] = set()
    for word in [word.strip() for flag in only for word in flag.split(",")] or ["*"]:
        if not (matches := [name for name in known if fnmatchcase(name, word)]):
            hint = " It needs --on cloud." if word in deployment.CHECKS else suggestion(word, known)
            raise SqlxflowError(f'No check here is named "{word}".{hint}')
        wanted.update(matches)
    return wanted


def _compiled(place: Workplace, compiling: Compiling, tell: Tell) -> Manifest | None:
    fix = f"`{place.command('compile')}` shows each error."
    try:
        project = build(place, compiling)
    except ProjectError as error:
        tell(Finding("project", "failed", "It does not compile.", fix, (str(error),)))
        return None
    if not project.project and place.on != "local":
        fix = "Set defaultProject in workflow_settings.yaml, or `project` in the environment."
        tell(Finding("project", "failed", "It names no Google Cloud project.", fix))
        return None
    if project.errors:
        tell(Finding("project", "warning", f"It has {counted(len(project.errors), 'error')}.", fix))
    else:
        tell(Finding("project", "passed"))
    return project


def _examine_warehouse(place: Workplace, project: Manifest, wanted: set[str], tell: Tell) -> None:
    with ExitStack() as stack:
        warehouse: Warehouse
        if place.on == "local":
            from sqlxflow.local.warehouse import DuckWarehouse

            warehouse = stack.enter_context(closing(DuckWarehouse(None, None, project.project)))
        else:
            try:
                warehouse = open_bigquery(place, project.project, project.location)
            except PermanentError as error:
                tell(Finding("run-jobs", "failed", str(error), examination.NEEDS_USER))
                return
        examination.examine_warehouse(Scratch(warehouse, project), wanted, place.jobs, tell)


def _examine_deployment(
    cloud: Cloud, project: Manifest, wanted: set[str], wait: int, tell: Tell
) -> None:
    try:
        store, bus = connect(cloud)
    except PermanentError as error:
        tell(Finding("bucket", "failed", str(error), "Log in as one of the `operators`."))
        return
    for finding in deployment.Probe(State(store), bus, cloud, project, wait).findings(wanted):
        tell(finding)
