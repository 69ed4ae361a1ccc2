"""What an action's SQL has to do with time. All of it is read from the outline.

readings, stamps              which readings of the clock give the run's moment
volatility, origins           what can differ when the same SQL runs again
dates                         the arithmetic of dates
dating, periods               what an expression makes of a column: its day, its month
values, variation             what the other side of a comparison follows, and its value
bounds, columns, loads, windows    which days one run loads
deletions, indirect           rows that operations remove, and that dynamic SQL or procedures add
snapshots, floors             tables of today's state; how far back a watermark can go
outputs                       how a query dates its rows, and whether it keeps days apart
rendering                     a bound as SQL again
"""

from sqlxflow.facts.time.bounds import Bound
from sqlxflow.facts.time.floors import floored_span, floors
from sqlxflow.facts.time.indirect import adds_indirectly, hands_rows_on
from sqlxflow.facts.time.origins import origins
from sqlxflow.facts.time.readings import readings
from sqlxflow.facts.time.snapshots import keeps_history, run_dated, snapshot
from sqlxflow.facts.time.stamps import stamps
from sqlxflow.facts.time.values import Watermark, is_refilled
from sqlxflow.facts.time.volatility import Volatility, volatility, volatility_of
from sqlxflow.facts.time.windows import Span, Window, deletes, lag, span, window

__all__ = [
    "Bound",
    "Span",
    "Volatility",
    "Watermark",
    "Window",
    "adds_indirectly",
    "deletes",
    "floored_span",
    "floors",
    "hands_rows_on",
    "is_refilled",
    "keeps_history",
    "lag",
    "origins",
    "readings",
    "run_dated",
    "snapshot",
    "span",
    "stamps",
    "volatility",
    "volatility_of",
    "window",
]
