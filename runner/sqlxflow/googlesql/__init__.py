"""GoogleSQL, the language of BigQuery. Nothing here reads a file or opens a connection.

In the order in which a script meets them:

    lexer.py           text -> tokens
    splitter.py        tokens -> top-level statements
    scripts/           a statement -> a node such as Declare, Branch or CreateTable
    syntax.py          a query or an expression -> sqlglot's tree, through sqlglot_tokens.py
                       (punctuation.py and unreadable.py say what sqlglot misses or cannot read)
    shortcuts.py       faster ways to the same trees
    analyzer/          a tree -> resolved names, types (types.py) and DuckDB SQL

The deployed functions use the lexer and the splitter, which must not load sqlglot. That is why
this file imports nothing: import from the modules.
"""
