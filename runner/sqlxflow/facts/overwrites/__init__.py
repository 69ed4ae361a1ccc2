"""Whether an overwrite's query gives whole partitions.

conditions    each condition on the rows, also in views and tables upstream, and whether it moves
cuts          those that may let only part of a partition through, and how a script can tell
"""
