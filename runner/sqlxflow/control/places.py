"""Where a command acts: on which backend, and on BigQuery as whom."""

from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec

from sqlxflow.compiler.errors import SqlxflowError, suggestion
from sqlxflow.compiler.settings import Cloud, Environment
from sqlxflow.control.options import On, Place, Project

CREDENTIALS_FILE = ".df-credentials.json"


class Login(NamedTuple):
    """What Dataform's credentials file says."""

    file: Path
    # Where jobs run and are billed.
    project: str
    # None stands for the machine's own login.
    key: dict[str, Any] | None


class _CredentialsFile(msgspec.Struct, rename="camel"):
    project_id: str
    credentials: str = ""


def settle(place: Place) -> None:
    """Give a request that names no backend its usual one. In doubt, that is the harmless one."""
    if place.on is None:
        usual = usual_backend(place)
        place.on, place.is_in_doubt = usual or "local", usual is None
    if place.credentials and place.on == "cloud":
        raise SqlxflowError("--credentials is for --on bigquery. A runner has its own account.")


def usual_backend(place: Place) -> On | None:
    """The backend of a command with no --on. None where a credentials file leaves it in doubt."""
    if place.credentials:
        return "bigquery"
    file = place.project_dir / "sqlxflow.yaml"
    # Most projects name none, and their runs can be looked at and retried while the file is broken.
    if file.is_file() and b"backend" in file.read_bytes():
        from sqlxflow.compiler.settings_file import read_settings

        if named := environment_of(place).backend or read_settings(place.project_dir).backend:
            return cast(On, named)
    return None if (place.project_dir / CREDENTIALS_FILE).exists() else "local"


def require_backend(place: Place) -> None:
    if place.is_in_doubt:
        raise SqlxflowError(
            f"This project has a {CREDENTIALS_FILE}, so it may be meant for BigQuery. Add "
            "--on bigquery to build there, or --on local to build on this machine. "
            "`backend: bigquery` or `backend: local` in sqlxflow.yaml says so once for all."
        )


def login_of(place: Project) -> Login | None:
    """As in Dataform, the file lies in the project's folder, and is used without being named."""
    if not isinstance(place, Place) or place.on != "bigquery":
        return None
    file = place.project_dir / (place.credentials or CREDENTIALS_FILE)
    # A developer's own file must not move the jobs of an environment that names its project.
    if not place.credentials and (not file.exists() or environment_of(place).project):
        return None
    try:
        found = msgspec.json.decode(file.read_text("utf-8-sig"), type=_CredentialsFile)
        key = msgspec.json.decode(found.credentials or "null", type=dict[str, Any] | None)
    except OSError as error:
        raise SqlxflowError(f"{file} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError):
        # The parser's own text may quote the key.
        raise SqlxflowError(
            f'{file} is not a Dataform credentials file, which is JSON with a "projectId". '
            "For a service account's own key file, set GOOGLE_APPLICATION_CREDENTIALS."
        ) from None
    return Login(file, found.project_id, key)


def environment_of(place: Project) -> Environment:
    if not place.env:
        return Environment()
    from sqlxflow.compiler.settings_file import read_settings

    known = read_settings(place.project_dir).environments
    if place.env not in known:
        hint = suggestion(place.env, known)
        raise SqlxflowError(f'sqlxflow.yaml has no environment "{place.env}".{hint}')
    return known[place.env]


def cloud_of(project: Project, asker: str = "--on cloud") -> Cloud:
    if cloud := environment_of(project).cloud:
        return cloud
    raise SqlxflowError(
        f"{asker} needs --env, naming an environment that has `cloud:` in sqlxflow.yaml:\n"
        f"  environments:\n    {project.env or 'prod'}:\n"
        "      cloud: { project: my-project, region: europe-west1, name: warehouse }"
    )
