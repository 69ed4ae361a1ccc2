"""How deeply SQL may be nested. The parser and the analyzer recurse once for each level."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlxflow.googlesql.errors import TooDeep
from sqlxflow.googlesql.lexer import STEPS, Token

DEEPEST = 500
# sqlglot takes about 30 frames for one level.
_FRAMES = 40 * DEEPEST
_lock = threading.Lock()
# For each caller that is inside `room_to_recurse`, the limit that it found.
_limits: list[int] = []


def check_depth(tokens: Sequence[Token]) -> None:
    depth = 0
    for token in tokens if len(tokens) > DEEPEST else ():
        depth += STEPS.get(token.key, 0)
        if depth > DEEPEST:
            raise TooDeep(f"SQL that is nested more than {DEEPEST} levels deep", token.line)


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Python's limit is the whole process's, so the last thread to leave puts it back."""
    with _lock:
        _limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_FRAMES, _limits[0]))
    try:
        yield
    except RecursionError:
        raise TooDeep("SQL with this long a chain of operators or queries") from None
    finally:
        with _lock:
            sys.setrecursionlimit(_limits.pop())
