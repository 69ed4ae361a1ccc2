"""What a user's own statements do to rows, and whether they may run for each window."""

from sqlxflow.compiler.manifest import Action
from sqlxflow.control.backfill.code import Variants
from sqlxflow.control.backfill.request import Refused
from sqlxflow.facts.own_rows import appended_indirectly, indirect_steps
from sqlxflow.facts.project import Facts, facts_of, read_by
from sqlxflow.facts.repeats import History
from sqlxflow.facts.texts import branch_of, steps_of
from sqlxflow.facts.time.deletions import Delete, deletes_earlier_loads, moving_deletes
from sqlxflow.facts.time.indirect import copied_to
from sqlxflow.googlesql.splitter import table_key


def refuse_own_rows(facts: Facts, action: Action) -> None:
    """Days are replaced by the query's rows alone, so no operation may add others."""
    own = action.target.key
    branch = action.incremental or action.statements
    for when, operations, verbs in (
        ("pre", branch.pre_operations, ("INSERT", "MERGE", "UPDATE", "LOAD")),
        ("post", branch.post_operations, ("INSERT", "LOAD")),
    ):
        indirect = indirect_steps(facts, action.target, operations) if when == "pre" else ()
        writing = [each.step for each in indirect if each.effect == "writes"]
        for step in steps_of(operations):
            if (step.verb in verbs and step.target == own) or step in writing:
                raise Refused(
                    f"writes rows of its own in {when}_operations ({step.verb}), so its query "
                    "alone does not give its days. Load each day with `run --as-of` or `--vars`."
                )


def refuse_unseen(facts: Facts, action: Action) -> None:
    """What they delete, or add, for the newest days may be any days in a run for past ones."""
    branch, way_on = action.branches[-1], "Write it out there, or run it all the same with --force."
    scripts = (*branch.pre_operations, *branch.post_operations)
    for sql, step, effect in indirect_steps(facts, action.target, scripts):
        when = "post_operations" if sql in branch.post_operations else "pre_operations"
        if effect == "unseen":
            raise Refused(
                f"runs SQL in {when} that cannot be read, and might erase other days. {way_on}"
            )
        if (when, step.verb) == ("post_operations", "CALL"):
            raise Refused(
                f"has a procedure change its rows in {when}, maybe of other days. {way_on}"
            )


def refuse_post_operations(facts: Facts, action: Action, force: bool) -> None:
    """They were written to follow a load of the newest days, and a backfill loads old ones."""
    if deletes_earlier_loads(facts, action.name):
        raise Refused(
            "deletes the rows of earlier loads in post_operations, which after a load of past "
            "days would erase the others. Move that DELETE to pre_operations."
        )
    steps = steps_of(action.branches[-1].in_order)
    for table in () if force else copied_to(facts, action.name):
        # Any other statement on that table, or a read of it, may be what keeps its rows single.
        guards = (s for s in steps if s.verb != "CREATE" or "EXISTS" not in s.head)
        if sum(t.kind == "path" and table_key(t) == table for s in guards for t in s.tokens) == 1:
            raise Refused(
                f"appends its rows to {table} in post_operations, so that could get days twice. "
                "Have it delete them there first, or run it all the same with --force."
            )


def can_set_back(code: Variants, action: Action, names: tuple[str, ...], first_build: bool) -> bool:
    """Of its watermarks. Later rows are hidden only where its plain SQL names its own table."""
    window = code.window(action.name, names, first_build)
    marks = [(bound, mark) for bound in window.bounds if (mark := bound.drivers.watermark)]
    if any(b.inherited or b.drivers.through or mark.table != action.name for b, mark in marks):
        return False
    steps = indirect_steps(code.facts, action.target, branch_of(action, first_build).pre_operations)
    is_dynamic = marks and any(each.effect == "reads" for each in steps)
    return not is_dynamic and "metadata" not in window.follows


def skips_stored_rows(facts: Facts, action: Action) -> bool:
    """As with `id NOT IN (SELECT id FROM self)`, or a DELETE or a TRUNCATE before the load."""
    target, branch = action.target, branch_of(action, first_build=False)
    changes = (c for c in facts.changes(action.name) if c.touches_rows and c.verb != "ALTER")
    if (target.schema, target.name) in (change.path[-2:] for change in changes):
        return True
    texts = (sql.text for sql in (*branch.pre_operations, branch.query) if sql)
    return any(target in read_by(target, text) for text in texts)


def appended_to(facts: Facts, action: Action) -> list[str]:
    """The tables to which an operation would add its rows a second time."""
    history = History()
    steps = [step for step in steps_of(action.statements.in_order) if not history.repeatable(step)]
    plainly = (step.target for step in steps if step.verb in ("INSERT", "LOAD"))
    return [*plainly, *appended_indirectly(facts, action.statements.in_order)]


def clears_window(code: Variants, name: str, names: tuple[str, ...], table: str) -> bool:
    """Tell whether a DELETE on the table moves with the window, and is bounded on both sides."""
    found = moving_deletes(facts_of(code.probed(names)), name, table)
    return any(each.has_start and each.has_end for each in found if _moves_with_window(each, names))


def refuse_open_deletes(
    code: Variants, action: Action, names: tuple[str, ...], dated: bool
) -> None:
    """In a run for a past day, `DELETE ... WHERE day > CURRENT_DATE()` takes all that came since.

    Where days are `dated`, and so replaced, the pre-operations' DELETEs are not run.
    """
    for each in moving_deletes(facts_of(code.probed(names)), action.name, action.target.key):
        is_run = each.after_query or (not dated and _moves_with_window(each, names))
        if is_run and each.has_start and not each.has_end:
            raise Refused(
                "deletes all rows after some day of its window, so a run for a past day "
                "would erase the later ones. Give that DELETE an upper bound."
            )


def _moves_with_window(delete: Delete, names: tuple[str, ...]) -> bool:
    """It comes before the load, and moves with the vars or, if there are none, the clock."""
    moves = delete.drivers.vars.intersection(names) if names else "clock" in delete.drivers.follows
    return bool(moves) and not delete.after_query
