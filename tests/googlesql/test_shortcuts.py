"""The parser's shortcuts give the tree, or the error, that sqlglot alone gives."""

import random
from pathlib import Path

from sqlglot import exp

from sqlxflow.googlesql.lexer import tokenize
from sqlxflow.googlesql.shortcuts import Shortcuts
from sqlxflow.googlesql.syntax import parse
from sqlxflow.ports import PermanentError

HERE = Path(__file__).parent
JOINED = """SELECT a.x AS y, f(b.z, 1) FROM `p.d.t` AS a LEFT JOIN `p.d.u` b USING (id)
JOIN `p.d.v` ON a.x = v.x, `p.d.w` WHERE a.x >= DATE('2020-01-01') UNION ALL SELECT 1, 2"""


def shape(node):
    if isinstance(node, list):
        return [shape(item) for item in node]
    if not isinstance(node, exp.Expr):
        return node
    parts = {key: shape(value) for key, value in node.args.items() if value}
    return node.key, node.meta_get("line"), node.meta_get("quoted_table"), parts


def outcome(text):
    try:
        return shape(parse(text))
    except PermanentError as error:
        return str(error), error.line


def statements(count):
    """Known queries, a token a line. Most have one token dropped, added or replaced."""
    files = [*sorted((HERE / "cases").glob("*.txt")), HERE.parent / "check" / "valid.sql"]
    lines = [line for path in files for line in path.read_text(encoding="utf-8").splitlines()]
    known = [line.split(" => ")[0] for line in lines if line and line[0] not in "#-"] + [
        JOINED
    ] * 200
    dice = random.Random(0)
    for text in dice.choices(known, k=count):
        words, others = (
            [token.text + "\n" * (token.kind == "word") for token in tokenize(each)]
            for each in (text, dice.choice(known))
        )
        place = dice.randrange(len(words))
        words[place : place + dice.randrange(2)] = dice.choices(others, k=dice.randrange(2))
        yield "".join(words)


def test_shortcuts_change_no_tree(monkeypatch):
    count = 1500
    texts = list(statements(count))
    short = list(map(outcome, texts))
    for name in [name for name in vars(Shortcuts) if name.startswith(("_parse", "TABLE"))]:
        monkeypatch.delattr(Shortcuts, name)
    assert sum(len(found) > 2 for found in short) > count / 4
    for text, found in zip(texts, short, strict=True):
        assert found == outcome(text), text
