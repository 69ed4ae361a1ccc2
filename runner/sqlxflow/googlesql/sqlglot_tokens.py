"""Hands the lexer's tokens to sqlglot's parser, in the form that it expects."""

import re
from collections.abc import Iterator

from sqlglot import TokenType
from sqlglot.dialects.bigquery import BigQuery
from sqlglot.parsers.bigquery import BigQueryParser
from sqlglot.tokenizer_core import Token

from sqlxflow.googlesql import lexer
from sqlxflow.googlesql.errors import Invalid, Unsupported
from sqlxflow.googlesql.pipes import without_pipes

# Keywords elsewhere, and plain names in a BigQuery query.
_NAMES = {
    *("ALTER", "ASOF", "CURRENT_USER", "DESCRIBE", "DROP", "GLOB", "ILIKE", "LOCK", "NOTNULL"),
    *("CONSTRAINT", "LIST", "MAP", "NULLABLE", "OBJECT", "RECORD", "UNIQUE"),
    *("PARTITIONED_BY", "REGEXP", "RETURNING", "REVOKE", "RLIKE", "ROLLBACK", "UNCACHE", "XOR"),
}
_KNOWN = BigQuery.Tokenizer.SINGLE_TOKENS | BigQuery.Tokenizer.KEYWORDS
_TYPES = {key: kind for key, kind in _KNOWN.items() if key not in _NAMES}
_LITERALS = (TokenType.STRING, TokenType.BYTE_STRING)
_BEFORE_A_NAMED_OFFSET = (TokenType.COMMA, TokenType.L_PAREN, TokenType.GROUP_BY)
# What these mean depends on the token before them.
_DEPENDENT = {
    *(*_LITERALS, TokenType.COLLATE, TokenType.L_BRACKET, TokenType.R_PAREN),
    *(TokenType.OFFSET, TokenType.INSERT),
}
# sqlglot wants one token for each of these, where the lexer has several.
_OPERATORS = sorted((key for key in _TYPES if re.fullmatch(r"[^\w\s]{2,}", key)), key=len)
_OPERATOR = re.compile("|".join(map(re.escape, reversed(_OPERATORS))) + "|.")
_LONE_MARKS = {mark for mark in "(),[].*" if not any(key[0] == mark for key in _OPERATORS)}
_PHRASE_STARTS = {key.split()[0] for key in _TYPES if " " in key}
_NUMBER = re.compile(r"0[xX]([0-9a-fA-F]+)\b|\d+(?:\.\d*)?(?:[eE](?:[+-]?\d+)?)?")
_ESCAPE = re.compile(
    r"\\(?:([0-3][0-7]{2})|((?i:x[0-9a-f]{2})|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})"
    r"|(.))",
    re.DOTALL,
)
_CONTROLS = dict(zip("abfnrtv\\?'\"`", "\a\b\f\n\r\t\v\\?'\"`", strict=True))


def tokens_for_parser(text: str, words: list[lexer.Token]) -> list[Token]:
    tokens: list[Token] = []
    for token in _converted(text, lexer.check_closed(words)):
        if token.token_type in _DEPENDENT and tokens:
            _settle(token, tokens)
        tokens.append(token)
    return without_pipes(_without_samples(tokens))


def _settle(token: Token, before: list[Token]) -> None:
    """Change the token, or the one before it, where sqlglot would misread the pair."""
    kind, last = token.token_type, before[-1]
    if kind is TokenType.R_PAREN:
        # After a subquery's trailing comma, sqlglot would wrap it in a struct.
        if last.token_type is TokenType.COMMA:
            before.pop()
    elif kind in _LITERALS and last.token_type in _LITERALS:
        raise Unsupported("two string literals side by side", token.line)
    elif kind is TokenType.COLLATE and last.token_type is TokenType.TEXT:
        # sqlglot would drop it from the type.
        raise Unsupported("COLLATE", token.line)
    elif kind is TokenType.L_BRACKET and last.token_type is TokenType.ARRAY:
        # `ARRAY[1]` is `[1]`.
        before.pop()
    elif kind is TokenType.L_BRACKET and last.token_type in BigQueryParser.TYPE_TOKENS:
        # Any word that is not reserved, such as `date`, takes a subscript.
        if last.text.upper() not in lexer.RESERVED:
            last.token_type = TokenType.VAR
    elif (kind is TokenType.OFFSET and last.token_type in _BEFORE_A_NAMED_OFFSET) or (
        kind is TokenType.INSERT and last.token_type is not TokenType.THEN
    ):
        token.token_type = TokenType.VAR


def _without_samples(tokens: list[Token]) -> list[Token]:
    """TABLESAMPLE picks blocks of about 1 GB, and at least one: so all of a local table."""
    sample = TokenType.TABLE_SAMPLE
    places = [n for n, token in enumerate(tokens) if token.token_type is sample]
    for place in reversed(places):
        clause = " ".join(token.text for token in tokens[place + 1 : place + 6]).upper()
        found = re.fullmatch(r"SYSTEM \( ([\d.]+) PERCENT \)", clause)
        if not (found and 0 < float(found[1]) <= 100):
            what = "a TABLESAMPLE other than SYSTEM (n PERCENT) with a number above 0, up to 100"
            raise Unsupported(what, tokens[place].line)
        del tokens[place - (tokens[place - 1].token_type == TokenType.PIPE_GT) : place + 6]
    return tokens


def _converted(text: str, tokens: list[lexer.Token]) -> Iterator[Token]:
    done, name = 0, TokenType.VAR
    for index, token in enumerate(tokens, 1):
        group, written, key, start, end, line = token
        # Most words and marks are sure to be one token for sqlglot too.
        if done <= start and (key not in _PHRASE_STARTS if group == "word" else key in _LONE_MARKS):
            # A word after a dot has no key: it is a name, even if it is spelt like a keyword.
            yield Token(_TYPES.get(key, name), written, line, 1, start, end - 1)
            continue
        done, following = max(done, start), tokens[index] if index < len(tokens) else None
        while done < token.end:
            kind, value, end = _read(text, done, token, following)
            # sqlglot places a token by its last character.
            line = token.line + text.count("\n", done, end)
            yield Token(kind, value, line, start=done, end=end - 1)
            done = end


def _read(
    text: str, start: int, token: lexer.Token, following: lexer.Token | None
) -> tuple[TokenType, str, int]:
    """Return the type, text and end of sqlglot's token at `start`, which lies inside `token`."""
    rest = text[start : token.end]
    if token.kind == "string":
        return *_string(token), token.end
    if token.kind == "quoted":
        return TokenType.IDENTIFIER, _unescaped(rest[1:-1], token.line), token.end
    if token.kind == "variable":
        if rest[0] == "@":
            return TokenType.PARAMETER, "@", start + 1
        return TokenType.VAR, rest, token.end
    if token.kind == "mark" and (mark := _OPERATOR.match(text, start)):
        return _TYPES.get(mark[0], TokenType.UNKNOWN), mark[0], mark.end()
    if number := _NUMBER.match(text, start):
        kind = TokenType.HEX_STRING if number[1] else TokenType.NUMBER
        return kind, number[1] or number[0], number.end()
    if following and (phrase := f"{rest.upper()} {following.key}") in _TYPES:
        return _TYPES[phrase], phrase, following.end
    return _TYPES.get(rest.upper(), TokenType.VAR), rest, token.end


def _string(token: lexer.Token) -> tuple[TokenType, str]:
    written = token.text.lstrip("rRbB")
    prefix = token.text[: -len(written)].upper()
    quotes = 3 if written[:3] in ("'''", '"""') else 1
    inside = written[quotes:-quotes]
    if "B" in prefix:
        # One character for each byte, so that b'é' has two and b'\xe9' one.
        inside = inside.encode().decode("latin-1")
    if "R" not in prefix:
        inside = _unescaped(inside, token.line, is_bytes=bool(prefix))
    return TokenType.BYTE_STRING if "B" in prefix else TokenType.STRING, inside


def _unescaped(written: str, line: int, is_bytes: bool = False) -> str:
    def character(escape: re.Match[str]) -> str:
        octal, hexadecimal, other = escape.groups()
        if other in _CONTROLS:
            return _CONTROLS[other]
        if other or (is_bytes and escape[0][1] in "uU"):
            raise Invalid(f"Syntax error: Illegal escape sequence: {escape[0][:2]}", line)
        return chr(int(octal, 8) if octal else int(hexadecimal[1:], 16))

    if "\\" not in written:
        return written
    # Two escapes may be the UTF-16 halves of one character.
    halves = _ESCAPE.sub(character, written).encode("utf-16", "surrogatepass")
    try:
        return halves.decode("utf-16")
    except UnicodeDecodeError:
        message = "Syntax error: Illegal escape sequence: Unicode value is invalid"
        raise Invalid(message, line) from None
