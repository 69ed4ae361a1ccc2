"""The one outline of an action's SQL. It reads tokens, and needs no table's schema.

nesting        tokens, nested by their brackets
terms          what the others build: a `Term` for an expression, a `Relation` for a query
expressions    an expression -> a term, whose names are resolved
queries        a query -> a relation: its columns, and the filters that its rows have passed
flow           a script -> what each statement writes, and from what
filters        a relation's filters one by one, and the columns that its joins make equal
opened             a flow that also reads the bodies of functions and procedures
"""
