"""Moved to facts/digests.py and facts/time/dates.py."""

from sqlxflow.facts.digests import rows_digest
from sqlxflow.facts.time.dates import WEEKDAYS

__all__ = ["WEEKDAYS", "rows_digest"]
