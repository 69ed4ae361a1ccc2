"""Whether an overwrite's query gives whole partitions.

conditions    one condition on the rows, and whether it moves
tracing       all of them, also in views and tables upstream
cuts          those that may let only part of a partition through
rules         which of the others are windows too
first_build   and which are, because only loads have them
lifetimes     those that pick what holds at one time
drifts        the bounds of a rule that move all the same
moving_rules  finds those
positions     where such a bound stands
grain         whether a condition takes whole partitions
arms          a UNION whose arms have different windows
stored_rows   what the query does with the rows that its table has
left_out      the source's rows that one of them does not let through
turned        the same from the whole query, with that condition turned round
doubts        what a script can look for in the rows, where the text does not tell
"""
