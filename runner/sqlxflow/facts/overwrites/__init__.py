"""Whether an overwrite's query gives whole partitions.

conditions    each condition on the rows, also in views and tables upstream, and whether it moves
cuts          those that may let only part of a partition through
doubts        what a script can look for in the rows, where the text does not tell
"""
