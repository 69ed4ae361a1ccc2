"""What all causes share."""

import re
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import asdict

REBUILD = "rebuild the table with --full-refresh"
FORCE = '--force (in a message, "force": true)'
OFF = "check_merges: false in sqlxflow.yaml turns this check off."


def _kind(class_name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", class_name).lower()


class BaseCause(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag=_kind):
    """`str` gives the sentence. The class's name and its fields are stored, so they never change.

    In JSON, `TimedOut(60, "Cancelled")` is `{"kind": "timed_out", "seconds": 60, ...}`.
    """

    # The sentence, with each field or shared phrase in braces.
    says: ClassVar[str]

    def __str__(self) -> str:
        return self.says.format(**asdict(self), REBUILD=REBUILD, FORCE=FORCE, OFF=OFF)


class Told(BaseCause, frozen=True):
    """A cause that comes with words from the compiler or the warehouse."""

    message: str
    says = "{message}"
