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
