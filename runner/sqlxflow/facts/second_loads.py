"""What tells whether a load that has committed gives the same rows when it runs again."""

from collections.abc import Collection, Iterable

from sqlxflow.compiler.manifest import Action, Target
from sqlxflow.facts.configs import replaced_by
from sqlxflow.facts.mentions import Use, named_in
from sqlxflow.facts.outline.expressions import Scope
from sqlxflow.facts.outline.flow import UNREADABLE, flow_of
from sqlxflow.facts.outline.nesting import nest
from sqlxflow.facts.outline.queries import Queries
from sqlxflow.facts.outline.terms import CHANCE, CLOCKS, EVERY, Term
from sqlxflow.facts.project import Facts, target_of
from sqlxflow.facts.repeats import History
from sqlxflow.facts.time.origins import origins
from sqlxflow.facts.tokens import tokenize
from sqlxflow.googlesql.lexer import Token, key_at


def has_unsteady_key(facts: Facts, action: Action, rebuilt: Collection[str]) -> bool:
    """Tell whether a second load would miss the rows of the first, as under a UUID for a key."""
    return any(origins(facts, action.name, column, rebuilt) for column in replaced_by(action))


def has_unsteady_input(
    facts: Facts, action: Action, definitions: Iterable[tuple[str, str]]
) -> bool:
    """The same, for a key out of others' views and functions, each given as a name and its SQL.

    Columns are followed by their names alone, which errs on the side of a yes.
    """
    made: list[tuple[str, set[str]]] = []
    for name, sql in definitions:
        tokens = tokenize(sql)
        made.append((f"{name.lower()}(", _names(tokens)))
        try:
            rows = Queries("", "").query(nest(tokens), Scope())
        except UNREADABLE:
            return True
        made += ((column, set(map(_name, value.leaves))) for column, value in rows.columns)
    unsteady = {word.lower() for word in CHANCE | CLOCKS}
    while more := {name for name, used in made if not used.isdisjoint(unsteady)} - unsteady:
        unsteady |= more
    unsteady |= {EVERY} if any(name in unsteady for name, _ in made if "(" not in name) else set()
    output = flow_of(facts, action.name).output
    keys = (output.get(key.partition(".")[0]) for key in replaced_by(action))
    leaves = (leaf for key in keys if key for leaf in key.leaves)
    return any(_name(leaf) in unsteady for leaf in leaves if leaf.op in ("column", "routine"))


def _name(leaf: Term) -> str:
    return (leaf.text or leaf.op).lower().rpartition(".")[2] + "(" * (leaf.op == "routine")


def _names(tokens: list[Token]) -> set[str]:
    """The last part of each name. A call has it a second time, with its bracket."""
    paths = [
        (t.parts[-1], key_at(tokens, at + 1)) for at, t in enumerate(tokens) if t.kind == "path"
    ]
    return {name for name, _ in paths} | {f"{name}(" for name, after in paths if after == "("}


def stored_from(facts: Facts, action: Action) -> set[str] | None:
    """The tables whose values go into an incremental query's columns, if that is known."""
    if action.kind != "incremental" or not (flow := flow_of(facts, action.name)).understood:
        return None
    leaves = (leaf for _, value in flow.output.columns for leaf in value.leaves)
    return {source.table for leaf in leaves for source in leaf.sources}


def written_by(facts: Facts, action: Action) -> set[Target]:
    return {action.target, *facts.written(action.name)}


def drawn_on(sql: str, project: str, stored: set[str] | None) -> list[tuple[Target, Use]]:
    """What SQL calls, or reads for more than a watermark. `stored` is as `stored_from` gives it."""
    tokens, history = tokenize(sql), History()
    history.reads(tokens)
    # `(SELECT MAX(id) FROM t) + 1` numbers rows on, and is no watermark.
    adds = any(t.key == "+" and key_at(tokens, at - 1) == ")" for at, t in enumerate(tokens))

    def is_watermark(path: tuple[str, ...]) -> bool:
        table = ".".join(path[-2:]).lower()
        is_stored = adds if stored is None else str(target_of(path, project)).lower() in stored
        return history.has_read(table) and not history.has_drawn_on(table) and not is_stored

    return [
        (target_of(path, project), use)
        for path, use, *_ in named_in(sql)
        if use in ("read", "call") and "INFORMATION_SCHEMA" not in map(str.upper, path)
        if not is_watermark(path)
    ]
