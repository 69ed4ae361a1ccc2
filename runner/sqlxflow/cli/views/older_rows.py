"""The rows that older code left, with the commands that recompute and keep them."""

from collections.abc import Iterable, Iterator

from sqlxflow.control.older_code import OlderRows


def older_rows(found: Iterable[OlderRows]) -> Iterator[str]:
    for each in found:
        days = f" for {', '.join(each.days)}" * bool(each.days)
        yield f"{each.table} has rows of older code{days}."
        if each.recompute:
            yield f"  To recompute them:  {each.recompute}"
        else:
            yield "  No column dates them, and a full refresh may leave only one window's rows."
        yield f"  To keep them:  {each.accept}"
