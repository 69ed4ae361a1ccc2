"""What a script reads: whether the account sees all of it, and whether its values may be shown."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from sqlxflow.causes.protection import InputHidden
from sqlxflow.compiler.cycles import reachable
from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.facts.mentions import named_in
from sqlxflow.facts.project import Facts, cached, facts_of, target_of
from sqlxflow.facts.repeats import redefined
from sqlxflow.facts.statements import Statement, reads_rows
from sqlxflow.facts.tokens import columns_read
from sqlxflow.facts.variables import without_variables
from sqlxflow.metadata import Reading
from sqlxflow.ports import Warehouse
from sqlxflow.script.draft import Draft
from sqlxflow.script.protection import stated_tags

_TAG_ON_VIEW = (
    "BigQuery keeps no policy tag on a view, and no table under this one has any, so the column "
    'would be open. Tag it in the table that the view reads, or give this action type: "table".'
)


def start_checking(draft: Draft, warehouse: Warehouse) -> Callable[[], None]:
    """Ask the warehouse now. The result waits for its answer, and raises if input is hidden."""
    action, manifest, reading = draft.action, draft.manifest, Reading()
    facts = facts_of(manifest)
    owner = manifest.actions.get(str(action.check.table)) if action.check else None
    if not any(each and manifest.settings_for(each).restricted_input for each in (action, owner)):
        reading = _reading(draft, manifest)
    # Only the checks of a load, and assert_before_write, put values into an error or a copy.
    shows_values = draft.assertions or action.unique_key or action.strategy == "overwrite"
    is_tagged_view = action.kind == "view" and any(doc.policy_tags for doc in action.columns)
    if shows_values:
        draft.hides_values = action.name in _after_tags(facts)
        if not draft.hides_values:
            reading = replace(reading, upstream=_upstream(facts, action.name))
    elif is_tagged_view and action.name not in _after_stored_tags(facts):
        reading = replace(reading, upstream=_upstream(facts, action.name), needs_tag=True)
    answer = warehouse.hidden_input(reading) if reading != Reading() else list

    def check() -> None:
        for found in answer():
            if found.what == "tagged":
                draft.hides_values = True
            elif found.what == "untagged":
                raise draft.rejection(_TAG_ON_VIEW, draft.line_of("columns"))
            else:
                raise draft.rejection(
                    InputHidden(found.table, found.what, found.columns, found.sure)
                )

    return check


def _reading(draft: Draft, manifest: Manifest) -> Reading:
    action, project = draft.action, manifest.project
    # Each reader of a view meets the policies for themselves.
    query = None if action.kind in ("view", "operations") else draft.query
    rest = [*draft.before, *draft.after]
    if action.kind == "operations" and len(rest) == 1 == len(rest[0].steps):
        query, rest = rest[0], []
    tables = dict(_named([query], project)) if query else {}
    others = [target for target, use in _named(rest, project) if use == "read"]
    # No dry run looks into a procedure.
    calling = (each for each in filter(None, (query, *rest)) if "CALL" in each.verbs)
    called = [target for target, use in _named(calling, project) if use == "call"]
    others += (behind := facts_of(manifest).read_by_routines(called))
    # What follows the load finds the table under policies that the script itself has dealt with.
    if action.kind == "operations" or (action.target, "read") not in _named(draft.before, project):
        others = [target for target in others if target != action.target]
    text = query.sql.text if query else ""
    if query and rest:
        temporary = any("CREATE" in each.verbs for each in draft.setup)
        if temporary or redefined(draft.before):
            others, tables = [*others, *(t for t, use in tables.items() if use == "read")], {}
        elif guess := without_variables(query, draft.before):
            text = guess.sql.text
    if not tables and not others:
        return Reading()
    tokens = [token for each in filter(None, (query, *rest)) for token in each.tokens]
    built = (manifest.actions.get(str(target)) for target in (*tables, *others))
    return Reading(
        query=text if tables else "",
        tables=tuple(tables),
        others=tuple(dict.fromkeys(others)),
        stored=frozenset(a.target for a in built if a and a.kind in ("table", "incremental")),
        names=None if behind else columns_read(tokens),
    )


def _named(statements: Iterable[Statement], project: str) -> Iterator[tuple[Target, str]]:
    for statement in statements:
        for step in filter(reads_rows, statement.steps):
            tokens = [*step.control, *step.tokens]
            for path, use, *_ in named_in(statement.between(tokens[0].start, tokens[-1].end).text):
                if use in ("read", "call"):
                    yield target_of(path, project), use


@cached
def _after_tags(facts: Facts) -> set[str]:
    """The actions with a policy tag in their own config, or in one upstream.

    Column lineage needs the analyzer, which the deployed functions do not load. So every value of
    a table counts as coming from every column upstream.
    """
    actions = facts.manifest.actions
    tagged = (name for name in actions if any(doc.policy_tags for doc in actions[name].columns))
    return facts.downstream(tagged)


@cached
def _after_stored_tags(facts: Facts) -> set[str]:
    return facts.downstream(n for n, each in facts.manifest.actions.items() if stated_tags(each))


def _upstream(facts: Facts, name: str) -> Iterator[Target]:
    """The tables that may have a tag. Only a warehouse that has policy tags takes this walk."""
    actions = facts.manifest.actions
    for each in reachable([name], lambda n: facts.tables_among(facts.parents(n))):
        for table in facts.of(actions[each]).reads:
            # The tables behind the project's own views come by themselves.
            if str(table) not in actions or actions[str(table)].kind != "view":
                yield table
