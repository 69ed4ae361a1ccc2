"""The lexer: GoogleSQL text to tokens that know their places."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sqlxflow.googlesql.errors import Invalid

RESERVED = frozenset(
    """
    ALL AND ANY ARRAY AS ASC ASSERT_ROWS_MODIFIED AT BETWEEN BY CASE CAST COLLATE CONTAINS CREATE
    CROSS CUBE CURRENT DEFAULT DEFINE DESC DISTINCT ELSE END ENUM ESCAPE EXCEPT EXCLUDE EXISTS
    EXTRACT FALSE FETCH FOLLOWING FOR FROM FULL GRAPH_TABLE GROUP GROUPING GROUPS HASH HAVING IF
    IGNORE IN INNER INTERSECT INTERVAL INTO IS JOIN LATERAL LEFT LIKE LIMIT LOOKUP MERGE NATURAL
    NEW NO NOT NULL NULLS OF ON OR ORDER OUTER OVER PARTITION PRECEDING PROTO QUALIFY RANGE
    RECURSIVE RESPECT RIGHT ROLLUP ROWS SELECT SET SOME STRUCT TABLESAMPLE THEN TO TREAT TRUE
    UNBOUNDED UNION UNNEST USING WHEN WHERE WINDOW WITH WITHIN
    """.split()  # noqa: SIM905
)
# What each token adds to the depth of nesting.
STEPS = {"(": 1, "[": 1, "CASE": 1, ")": -1, "]": -1, "END": -1}

# A number stops at a dot and `>>` is two marks, since only the grammar can tell `1.5` from
# `project-1.dataset`, or a shift from the end of `ARRAY<STRUCT<INT64>>`.
# The commonest kinds are tried first, and again in full after the strings.
_TOKEN = re.compile(
    r"""
    \s*+ (?: (?: --[^\r\n]* | \#[^\r\n]* | /\*.*?\*/ ) \s*+ )*+
    (?: ( [(),.] )
    | ( [^\W\d]\w*+ (?!['"]) )
    | ( (?i:rb|br|r|b)?
        (?: '''(?:\\.|[^\\])*?''' | \"\"\"(?:\\.|[^\\])*?\"\"\"
        | (?!''')'(?:[^\\'\n]++|\\.)*+' | (?!\"\"\")"(?:[^\\"\n]++|\\.)*+" ) )
    | ( [^\W\d]\w* )
    | ( `(?:[^\\`\n]++|\\.)*+` )
    | ( \d\w* )
    | ( @@?\w+ )
    | ( ['"`] | /\* )
    | ( => | . )
    | \Z )
    """,
    re.VERBOSE | re.DOTALL,
)
# By the number of the group.
_KINDS = ("", "mark", "word", "string", "word", "quoted", "number", "variable", "unclosed", "mark")


class Token(NamedTuple):
    # One of _KINDS, or `path` after `join_paths`.
    kind: str
    text: str
    # The text in upper case, for comparing with keywords. Empty for a word after a dot.
    key: str
    start: int
    end: int
    line: int

    @property
    def parts(self) -> list[str]:
        """A path's names in lower case. A table's backticks may hold several."""
        return [part.strip() for part in self.text.replace("`", "").lower().split(".")]


def tokenize(text: str) -> list[Token]:
    """Return all but white space and comments. Any text is accepted: see `check_closed`."""
    tokens: list[Token] = []
    line, previous, line_end = 1, "", text.find("\n") % (len(text) + 1)
    for match in _TOKEN.finditer(text):
        if (group := match.lastindex) is None:
            break
        start, end = match.span(group)
        if start > line_end:
            line += text.count("\n", line_end, start)
            line_end = text.find("\n", start) % (len(text) + 1)
        kind, found = _KINDS[group], text[start:end]
        key = "" if previous == "." and kind == "word" else found.upper()
        # This loop is the hottest of all, and a named tuple's own constructor is Python code.
        tokens.append(tuple.__new__(Token, (kind, found, key, start, end, line)))
        previous = found
    return tokens


def check_closed(tokens: list[Token]) -> list[Token]:
    """Return the tokens, or raise if a string, a quoted name or a comment never ends."""
    for token in tokens:
        if token.kind == "unclosed":
            what = {"/*": "comment", "`": "identifier literal"}.get(token.text, "string literal")
            raise Invalid(f"Syntax error: Unclosed {what}", token.line)
    return tokens


def join_paths(text: str, tokens: Sequence[Token]) -> list[Token]:
    """Make one `path` of each word or quoted name, or of several with only dots between them."""
    joined: list[Token] = []
    for token in tokens:
        if token.kind not in ("word", "quoted"):
            joined.append(token)
            continue
        first = token
        follows_path = len(joined) > 1 and joined[-1].key == "." and joined[-2].kind == "path"
        if follows_path and text[joined[-2].end : token.start].strip() == ".":
            first = joined[-2]
            del joined[-2:]
        path = text[first.start : token.end]
        joined.append(Token("path", path, path.upper(), first.start, token.end, first.line))
    return joined


def key_at(tokens: Sequence[Token], index: int) -> str:
    return tokens[index].key if 0 <= index < len(tokens) else ""


def find(tokens: Sequence[Token], start: int, *keys: str) -> int:
    """Return the index of the next such token outside brackets and CASE, or the length."""
    depth = 0
    for index in range(start, len(tokens)):
        key = tokens[index].key
        if not depth and key in keys:
            return index
        depth = max(0, depth + STEPS.get(key, 0))
    return len(tokens)
