"""What the three adapters share: credentials, timeouts, and the meaning of Google's errors."""

import http.client
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import google.auth
import requests
import urllib3
from google.api_core import exceptions as api
from google.api_core.retry import Retry
from google.auth import exceptions as auth
from google.auth import impersonated_credentials
from google.auth.credentials import AnonymousCredentials, Credentials

from sqlxflow.ports import CredentialsError, PermanentError, TransientError

# The clients' own limits are minutes long, and would outlast a function.
REQUEST_SECONDS = 15.0
RETRY_SECONDS = 20.0

# A full job queue and too many concurrent calls come as quotaExceeded, like a daily quota.
BUSY = re.compile("that can be queued|(too many|concurrent) api requests", re.IGNORECASE)
TRANSIENT_REASONS = frozenset(
    {
        "backendError",
        "badGateway",
        "internalError",
        "jobBackendError",
        "jobInternalError",
        "jobRateLimitExceeded",
        "rateLimitExceeded",
        "tableUnavailable",
    }
)
_TRANSIENT_STATUSES = frozenset({408, 429, 499, 500, 502, 503, 504})
_BROKEN_CONNECTIONS = (
    ConnectionError,
    auth.TransportError,
    http.client.HTTPException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
)
_SCOPES = (
    "https://www.googleapis.com/auth/cloud-platform",
    # For external tables over Google Sheets.
    "https://www.googleapis.com/auth/drive.readonly",
)
_LOG_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


def credentials(emulator_variable: str) -> Credentials:
    if os.environ.get(emulator_variable):
        return AnonymousCredentials()
    try:
        return google.auth.default(scopes=_SCOPES)[0]
    except auth.DefaultCredentialsError as error:
        raise PermanentError(f"No usable Google Cloud credentials were found. {_LOG_IN}") from error


def credentials_from(key: dict[str, str]) -> Credentials:
    """Sign in with a service account's key, or a user's, as Dataform's credentials file has it."""
    if os.environ.get("BIGQUERY_EMULATOR_HOST"):
        return AnonymousCredentials()
    from google.oauth2 import credentials as user
    from google.oauth2 import service_account

    is_user = key.get("type") == "authorized_user"
    read: Callable[..., Credentials] = (
        user.Credentials.from_authorized_user_info
        if is_user
        else service_account.Credentials.from_service_account_info
    )
    try:
        return read(key, scopes=None if is_user else _SCOPES)
    except (ValueError, TypeError, AttributeError):
        # The library's own text may quote the key.
        raise PermanentError("The key in the credentials file is not a usable one.") from None


def impersonated(source: Credentials, account: str) -> Credentials:
    if isinstance(source, AnonymousCredentials):
        return source
    return impersonated_credentials.Credentials(source, account, list(_SCOPES))


def reason(error: api.GoogleAPICallError) -> str:
    """Return the service's own word for an error, such as `notFound`, or nothing."""
    return _detail(error).get("reason", "")


def wording(error: BaseException) -> str:
    """Return the service's sentence, without the URL and the query that the clients add."""
    if isinstance(error, api.GoogleAPICallError):
        return " ".join((_detail(error).get("message") or str(error.message)).split())
    return " ".join(str(error).split())


def _detail(error: api.GoogleAPICallError) -> dict[str, str]:
    if found := next((found for found in error.errors if isinstance(found, dict)), None):
        return found
    # The errors of uploads and downloads come with their body unread.
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        return dict(error.response.json()["error"]["errors"][0])
    return {}


def is_transient(error: BaseException) -> bool:
    """Tell whether the same call may well succeed in a moment."""
    if isinstance(error, api.GoogleAPICallError):
        # BigQuery reports a rate limit as 403, and Pub/Sub an aborted call as 409.
        return (
            reason(error) in TRANSIENT_REASONS
            or error.code in _TRANSIENT_STATUSES
            or (error.code == 403 and bool(BUSY.search(wording(error))))
            or isinstance(error, api.Aborted)
        )
    # An upload or a download is retried before its error is given a class.
    if (response := getattr(error, "response", None)) is not None:
        return response.status_code in _TRANSIENT_STATUSES
    if isinstance(error, auth.RefreshError):
        # A function's tokens come from the metadata server, whose errors arrive wrapped.
        wrapped = isinstance(error.__cause__, auth.TransportError)
        return error.retryable or wrapped or _minting_may_pass(error)
    return isinstance(error, _BROKEN_CONNECTIONS)


def _minting_may_pass(error: auth.RefreshError) -> bool:
    """google-auth marks no failure to take another account as retryable, but passes on its body."""
    if len(error.args) != 2 or not isinstance(body := error.args[1], str):
        return False
    try:
        return json.loads(body)["error"]["code"] in _TRANSIENT_STATUSES
    except ValueError:
        # IAM's own refusals are JSON. A page or an empty body comes from a proxy on the way.
        return True
    except (LookupError, TypeError):
        return False


def paged(get: Callable[[dict[str, str]], dict[str, Any]], key: str) -> Iterator[Any]:
    """Yield a listing's items. `get` makes one call, with these parameters added to its own."""
    page = get({})
    yield from page.get(key) or ()
    while token := page.get("nextPageToken") or page.get("pageToken"):
        page = get({"pageToken": token})
        yield from page.get(key) or ()


RETRY = Retry(is_transient, initial=0.1, maximum=5.0, timeout=RETRY_SECONDS)
# The arguments of a client's call.
LIMITS: dict[str, Any] = {"retry": RETRY, "timeout": REQUEST_SECONDS}


@contextmanager
def calling(service: str, *, denied: str, missing: str = "") -> Iterator[None]:
    """Turn a client's errors into the ports' two, with one line that says what to do."""
    try:
        yield
    except api.RetryError as error:
        raise TransientError(f"{service} is not answering: {wording(error.cause)}") from error
    except (api.GoogleAPICallError, auth.GoogleAuthError, *_BROKEN_CONNECTIONS) as error:
        if is_transient(error):
            raise TransientError(f"{service} is not answering: {wording(error)}") from error
        if isinstance(error, auth.GoogleAuthError | api.Unauthorized):
            text = f"{service} did not accept the credentials. {_LOG_IN}"
            raise CredentialsError(text) from error
        if isinstance(error, api.NotFound) and missing:
            raise PermanentError(missing) from error
        if isinstance(error, api.Forbidden) and reason(error) in ("", "accessDenied", "forbidden"):
            raise PermanentError(f"{wording(error).rstrip('.')}. {denied}") from error
        raise PermanentError(wording(error)) from error
