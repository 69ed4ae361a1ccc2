"""What a user's own statements do to rows, and whether they may run for each window."""

from collections.abc import Iterator

from sqlxflow.compiler.manifest import Action
from sqlxflow.control.backfill.code import Code
from sqlxflow.control.backfill.request import Refused
from sqlxflow.facts.repeats import History
from sqlxflow.facts.texts import steps_of


def refuse_own_rows(action: Action) -> None:
    """Days are replaced by the query's rows alone, so no operation may add others."""
    own = action.target.key
    branch = action.incremental or action.statements
    for when, operations, verbs in (
        ("pre", branch.pre_operations, ("INSERT", "MERGE", "UPDATE", "LOAD")),
        ("post", branch.post_operations, ("INSERT", "LOAD")),
    ):
        for step in steps_of(operations):
            if step.verb in verbs and step.target == own:
                raise Refused(
                    f"writes rows of its own in {when}_operations ({step.verb}), so its query "
                    "alone does not give its days. Load each day with `run --as-of` or `--vars`."
                )


def appended_to(action: Action) -> list[str]:
    """The tables to which an operation would add its rows a second time."""
    history = History()
    steps = [step for step in steps_of(action.statements.in_order) if not history.repeatable(step)]
    return [step.target for step in steps if step.verb in ("INSERT", "LOAD")]


def clears_window(code: Code, name: str, names: tuple[str, ...], table: str) -> bool:
    """Tell whether a DELETE on the table moves with the window, and is bounded on both sides."""
    for words in _moving_deletes(code, name, names, table, after=False):
        is_equal = "=" in words and not {"<", ">", "!"} & set(words)
        if is_equal or "BETWEEN" in words or {"<", ">"} <= set(words):
            return True
    return False


def refuse_open_deletes(code: Code, action: Action, names: tuple[str, ...], dated: bool) -> None:
    """In a run for a past day, `DELETE ... WHERE day > CURRENT_DATE()` takes all that came since.

    Where days are `dated`, and so replaced, the pre-operations' DELETEs are not run.
    """
    own = action.target.key
    for after in (True,) if dated else (True, False):
        for words in _moving_deletes(code, action.name, names, own, after):
            if ">" in words and not {"<", "BETWEEN"} & set(words):
                raise Refused(
                    "deletes all rows after some day of its window, so a run for a past day "
                    "would erase the later ones. Give that DELETE an upper bound."
                )


def _moving_deletes(
    code: Code, name: str, names: tuple[str, ...], table: str, after: bool
) -> Iterator[list[str]]:
    """The words of each DELETE that changes with the vars or, if there are none, the clock."""
    pair = code.probed(names), code.other_probe(names) if names else code.at_another_time
    found = [_deletes(each.actions[name], table, after) for each in pair if name in each.actions]
    for words, others in zip(found[0], found[-1], strict=False):
        reads_clock = any(word.startswith("CURRENT_") for word in words)
        if words != others or (reads_clock and (after or not names)):
            yield words


def _deletes(action: Action, table: str, after: bool) -> list[list[str]]:
    """Each with the words of the variables that it names."""
    branch = action.incremental or action.statements
    before = steps_of((*branch.pre_operations, *branch.operations))
    steps = steps_of(branch.post_operations) if after else before
    variables = {
        step.target.upper(): [token.key for token in step.tokens if token.key != "="]
        for step in before
        if step.verb in ("DECLARE", "SET")
    }
    deletes = (step.tokens for step in steps if step.verb == "DELETE" and step.target == table)
    return [
        [word for token in tokens for word in (token.key, *variables.get(token.key, ()))]
        for tokens in deletes
    ]
