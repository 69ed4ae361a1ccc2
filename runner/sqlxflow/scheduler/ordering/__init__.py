"""Runs that overlap leave the tables as if they had run one after another.

`admission` puts the open runs in one order. `blockers` finds what an attempt must wait for in the
runs before its own, and `waits` wakes it. `inputs` guards a retry, which is admitted anew, against
what other runs wrote in between. `gates` finds the verdict of an assertion that a run leaves out,
and `rechecks` tells whether its tables have been written from outside since.
"""
