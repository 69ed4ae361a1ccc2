"""A `diff` in words: for a terminal, or as Markdown for a pull request's comment."""

import re
from collections.abc import Callable, Iterator, Sequence

from sqlxflow.cli.views.terminal import Screen, print_json
from sqlxflow.control.diffing import ProjectDiff
from sqlxflow.control.wording import counted
from sqlxflow.review.comparison import ColumnChange, Row, TableDiff
from sqlxflow.selection import some_of

# GitHub takes a comment of 65,536 characters.
MOST_MARKDOWN = 60_000
_WIDEST_VALUE, _MOST_COLUMNS, _MOST_REACHED = 80, 20, 50

# Sets users' text apart from ours.
Quote = Callable[[str], str]


def show_diff(found: ProjectDiff, form: str) -> None:
    if form == "json":
        print_json(found)
    else:
        write = _as_markdown if form == "markdown" else _as_text
        Screen().say(write(found.tables, found.not_rebuilt))


def _as_text(diffs: Sequence[TableDiff], reached: Sequence[str]) -> str:
    lines = []
    for diff in diffs:
        lines.append(f"{diff.name}: {_verdict(diff)}")
        lines += ("  " * depth + text for depth, text in _details(diff, str))
        lines.append("")
    return "\n".join([*lines, *_reach(reached, str), _total(diffs)])


def _as_markdown(diffs: Sequence[TableDiff], reached: Sequence[str]) -> str:
    parts = ["### Difference from production", _total(diffs), *_reach(reached, _code)]
    size = sum(map(len, parts))
    ordered = sorted(diffs, key=lambda diff: diff.status == "same")
    for number, diff in enumerate(ordered):
        items = (f"\n{'  ' * (depth - 1)}- {text}" for depth, text in _details(diff, _code))
        part = f"#### {_code(diff.name)}: {_verdict(diff)}\n{''.join(items)}".rstrip()
        if (size := size + len(part) + 2) > MOST_MARKDOWN:
            parts.append(f"{counted(len(diffs) - number, 'more table')} did not fit.")
            break
        parts.append(part)
    return "\n\n".join(parts)


def _code(text: str) -> str:
    """Inside a code span nothing is a link, a mention or HTML."""
    text = re.sub(r"\s", " ", text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _verdict(diff: TableDiff) -> str:
    rows = diff.rows
    if rows is None:
        return "could not be compared"
    if diff.status == "new":
        return f"new, with {counted(rows.review, 'row')}"
    if diff.status == "untried":
        return "not tried, since no row was computed"
    if diff.status == "same" and diff.tried:
        return f"no difference for {diff.tried}"
    if diff.status == "same":
        return f"no difference in {counted(rows.review, 'row')}"
    return f"{rows.added:,} added, {rows.removed:,} removed, {rows.changed:,} changed"


def _details(diff: TableDiff, quote: Quote) -> Iterator[tuple[int, str]]:
    def row(values: Row) -> str:
        shown = [f"{name} = {_short(value)}" for name, value in values.items()][:_MOST_COLUMNS]
        return quote(", ".join(shown) + ", ..." * (len(values) > _MOST_COLUMNS))

    if diff.rows and diff.status == "different":
        how = f"by {quote(', '.join(diff.key))}" if diff.key else "as whole rows, with no key"
        sizes = f"{counted(diff.rows.review, 'row')} against {diff.rows.production:,}"
        yield 1, f"{sizes} in {quote(diff.production or '')}, matched {how}"
    yield from ((1, _column(change, quote)) for change in diff.columns)
    for number, column in enumerate(diff.changed_columns):
        yield 1, f"{quote(column.name)} changed in {counted(column.rows, 'row')}"
        for example in column.examples if number < _MOST_COLUMNS else ():
            same = _common_start(example.old, example.new)
            old, new = (quote(_short(value, same)) for value in (example.old, example.new))
            yield 2, f"{row(example.key)}: " * bool(example.key) + f"{old} -> {new}"
    for word, examples in (("added", diff.added_examples), ("removed", diff.removed_examples)):
        if any(examples):
            yield 1, f"{word}, for example"
            yield from ((2, row(values)) for values in examples)
    if diff.ignored:
        yield 1, f"not compared: {quote(some_of(diff.ignored, _MOST_COLUMNS))}"
    yield from ((1, f"note: {quote(text)}") for text in diff.notes)
    if diff.error:
        yield 1, f"error: {quote(diff.error)}"


def _column(change: ColumnChange, quote: Quote) -> str:
    name, old, new = quote(change.name), change.old_type, change.new_type
    if old and new:
        return f"column retyped: {name} {quote(old)} -> {quote(new)}"
    return f"column {'added' if new else 'removed'}: {name} {quote(old or new or '')}"


def _common_start(old: str, new: str) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _short(text: str, differs_at: int = 0) -> str:
    start = max(0, differs_at - _WIDEST_VALUE // 2) if len(text) > _WIDEST_VALUE else 0
    end = start + _WIDEST_VALUE
    return "..." * bool(start) + text[start:end] + "..." * (end < len(text))


def _reach(reached: Sequence[str], quote: Quote) -> Iterator[str]:
    if reached:
        names = some_of([quote(name) for name in reached], _MOST_REACHED)
        yield (
            f"Downstream, reached by the change and not rebuilt: {names}. "
            f"Add {quote('--include-dependents')} to the run to try them."
        )


def _total(diffs: Sequence[TableDiff]) -> str:
    if not diffs:
        return "No table is built under these names, so there is nothing to compare."
    words = {"different": "different", "new": "new", "same": "the same", "failed": "not compared"}
    words["untried"] = "not tried"
    counts = {word: sum(d.status == status for d in diffs) for status, word in words.items()}
    parts = (f"{count:,} {word}" for word, count in counts.items() if count)
    return f"{counted(len(diffs), 'table')}: {', '.join(parts)}."
