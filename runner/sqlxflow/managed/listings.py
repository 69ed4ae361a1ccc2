"""Reads what Dataform's API returns: a page of a listing, a list of resources, or one resource."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.sources import MAX_FILE_BYTES

_NAME = re.compile(
    r"projects/[^/]+/locations/([^/]+/repositories/[^/]+)(?:/(release|workflow)Configs/[^/]+)?"
)
_LISTS = ("releaseConfigs", "workflowConfigs", "repositories")
# These tell what has happened, and configure nothing.
_HISTORY = re.compile(
    r"recent\w+Records|(create|update|triggerUpdate|lastSuccessfulEvaluation)Time"
    "|internalMetadata|releaseCompilationResult"
)


class _Part(Struct, frozen=True, rename="camel"):
    pass


class TargetName(_Part, frozen=True):
    name: str
    schema: str = ""
    database: str = ""


class Compilation(_Part, frozen=True):
    default_database: str = ""
    default_location: str = ""
    default_schema: str = ""
    assertion_schema: str = ""
    database_suffix: str = ""
    schema_suffix: str = ""
    table_prefix: str = ""
    builtin_assertion_name_prefix: str = ""
    vars: dict[str, str] = {}


class ReleaseConfig(_Part, frozen=True):
    name: str
    git_commitish: str = ""
    code_compilation_config: Compilation = Compilation()
    cron_schedule: str = ""
    time_zone: str = ""
    disabled: bool = False


class Invocation(_Part, frozen=True):
    included_targets: tuple[TargetName, ...] = ()
    included_tags: tuple[str, ...] = ()
    transitive_dependencies_included: bool = False
    transitive_dependents_included: bool = False
    fully_refresh_incremental_tables_enabled: bool = False
    service_account: str = ""
    query_priority: str = ""


class TableUpdate(_Part, frozen=True):
    table: TargetName


class Trigger(_Part, frozen=True):
    table_update_trigger: TableUpdate


class Triggers(_Part, frozen=True):
    condition: str = ""
    workflow_triggers: tuple[Trigger, ...] = ()


class WorkflowConfig(_Part, frozen=True):
    name: str
    release_config: str
    invocation_config: Invocation = Invocation()
    cron_schedule: str = ""
    time_zone: str = ""
    disabled: bool = False
    workflow_trigger_config: Triggers = Triggers()


class Repository(_Part, frozen=True):
    name: str
    service_account: str = ""


@dataclass
class Listings:
    """One repository's configurations, each under the last part of its name."""

    releases: dict[str, ReleaseConfig] = field(default_factory=dict)
    workflows: dict[str, WorkflowConfig] = field(default_factory=dict)
    # The account of a workflow that names none.
    default_account: str = ""
    notes: list[str] = field(default_factory=list)


def short_name(name: str) -> str:
    return name.rpartition("/")[2]


def read_listings(paths: list[Path]) -> Listings:
    listings = Listings()
    documents = [(path, _document(path)) for path in paths]
    accounts, repositories = {}, set()
    for path, document in documents:
        for given in _resources(path, document):
            repository, resource = _resource(path, given)
            if isinstance(resource, Repository):
                accounts[repository] = resource.service_account
            else:
                repositories.add(repository)
                _add(listings, resource, given, len(repositories) == 1)
    if len(repositories) > 1:
        names = ", ".join(sorted(repositories))
        raise SqlxflowError(f"The files are of several repositories: {names}. Import each alone.")
    if not repositories:
        raise SqlxflowError(
            "The files hold no release configuration and no workflow configuration."
        )
    listings.default_account = accounts.get(repositories.pop(), "")
    listings.notes[:0] = _gaps([page for _, page in documents if isinstance(page, dict)])
    return listings


def _document(path: Path) -> Any:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise SqlxflowError(f"{path} is past the limit of {MAX_FILE_BYTES >> 20} MiB.")
    try:
        return _in_camel_case(json.loads(data))
    except (ValueError, RecursionError) as error:
        raise SqlxflowError(
            f"{path} is not JSON: {error}. Save each answer of Dataform's API in a file of its own."
        ) from None


def _in_camel_case(value: Any) -> Any:
    """The API's JSON may spell a field either way, and null stands for its default."""
    if isinstance(value, list):
        return [_in_camel_case(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        re.sub(r"_([a-z])", lambda found: found[1].upper(), key): (
            item if key == "vars" else _in_camel_case(item)
        )
        for key, item in value.items()
        if item is not None
    }


def _resources(path: Path, document: Any) -> list[Any]:
    if isinstance(document, list):
        return [found for item in document for found in _resources(path, item)]
    if isinstance(document, dict):
        if isinstance(error := document.get("error"), dict):
            raise SqlxflowError(f"{path} holds an error of the API: {error.get('message')}")
        if "name" in document:
            return [document]
        if document.keys() <= {*_LISTS, "nextPageToken", "unreachable"}:
            return _resources(path, [document.get(key, []) for key in _LISTS])
    raise SqlxflowError(f"{path} is not a listing of releaseConfigs or workflowConfigs.")


def _resource(
    path: Path, given: dict[str, Any]
) -> tuple[str, ReleaseConfig | WorkflowConfig | Repository]:
    """Return it with its repository, less the project, which may be an id or a number."""
    name = given["name"]
    if not (found := _NAME.fullmatch(str(name))):
        raise SqlxflowError(
            f'{path}: "{name}" is not the full name of a release or workflow configuration.'
        )
    kind: Any = {"release": ReleaseConfig, "workflow": WorkflowConfig}.get(found[2], Repository)
    try:
        return found[1], msgspec.convert(given, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise SqlxflowError(f'{path}: "{short_name(name)}" is malformed: {error}.') from None


def _add(
    listings: Listings, resource: ReleaseConfig | WorkflowConfig, given: Any, alone: bool
) -> None:
    name, kind = short_name(resource.name), type(resource).__name__.removesuffix("Config")
    known: dict[str, Any] = listings.releases if kind == "Release" else listings.workflows
    if name not in known:
        known[name] = resource
        listings.notes += (
            f'{kind} "{name}": {key} has no counterpart, and is left out: {json.dumps(value)}'
            for key, value in _unread(given, msgspec.to_builtins(resource))
        )
    elif alone and known[name] != resource:
        raise SqlxflowError(f'The files give two different versions of "{resource.name}".')


def _unread(given: Any, read: Any) -> Iterator[tuple[str, Any]]:
    """Yield each field that is set and that the structs above lack, as a newer API's would be."""
    if isinstance(given, list):
        for pair in zip(given, read, strict=True):
            yield from _unread(*pair)
    elif isinstance(given, dict):
        for key, value in given.items():
            if key in read:
                yield from _unread(value, read[key])
            elif value and not _HISTORY.fullmatch(key):
                yield key, value


def _gaps(pages: list[dict[str, Any]]) -> Iterator[str]:
    for key in _LISTS[:2]:
        tokens = [page.get("nextPageToken") for page in pages if key in page]
        if tokens and all(tokens):
            yield f"The listing of {key} has a further page. Fetch it with pageToken={tokens[-1]}."
    if any(page.get("unreachable") for page in pages):
        yield "A listing says that a location was unreachable, so it may be incomplete."
