"""Why an attempt failed, or a retry is refused.

A cause is stored with the failure. The sentence for people, the remedy and the JSON are all made
from it, so no code has to read a sentence.
"""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from sqlxflow.causes import loads, protection, runs  # noqa: F401
from sqlxflow.causes.base import BaseCause


def _kinds(base: type[BaseCause]) -> list[type[BaseCause]]:
    return [kind for each in base.__subclasses__() for kind in _kinds(each) or [each]]


if TYPE_CHECKING:
    Cause = BaseCause
else:
    # A stored cause is decoded by its `kind`, which takes a union of every class.
    Cause = reduce(or_, _kinds(BaseCause))
