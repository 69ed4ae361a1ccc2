"""Commands that reach the warehouse's tables."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from sqlxflow.cli.app import command, fail_if, opened
from sqlxflow.cli.options import Json, words_of
from sqlxflow.control.options import Compiling, Place, Project

MOST_ON_A_TERMINAL = 100
Form = Annotated[Literal["table", "csv", "json"], Option("--format", help="How to print the rows.")]


@command("show", "orders", "definitions/orders.sqlx --limit 5", "orders --limit 0 --format csv")
def _show(
    place: Place,
    compiling: Compiling,
    action: Annotated[str, Argument(metavar="ACTION|FILE", help="A model, or - to read one.")],
    limit: Annotated[int, Option(min=0, metavar="N", help="Rows to print; 0 is all.")] = 20,
    form: Form = "table",
    as_json: Json = False,
) -> None:
    """Print a model's first rows, and build nothing."""
    from sqlxflow.cli.views.rows import print_rows
    from sqlxflow.control.querying import show, show_text

    work, text = (show_text, _standard_input()) if action == "-" else (show, action)
    with opened(place, aside=True) as backend:
        found = work(backend, compiling, text, limit or None)
    print_rows(found, "json" if as_json else form)


@command(
    "query",
    '"SELECT * FROM shop.orders" --format csv',
    """'SELECT COUNT(*) FROM ${ref("orders")}'""",
    "--json - < check.sql",
)
def _query(
    place: Place,
    compiling: Compiling,
    sql: Annotated[str, Argument(metavar="SQL", help="A query or a script, or - to read it.")],
    limit: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Rows to print; 0 is all. On a terminal, 100 by default."),
    ] = None,
    form: Form = "table",
    as_json: Json = False,
) -> None:
    """Run a query or a script, and print its rows."""
    from sqlxflow.cli.views.rows import print_rows
    from sqlxflow.cli.views.terminal import Screen
    from sqlxflow.control.querying import query

    text = _standard_input() if sql == "-" else sql
    if limit is None and Screen().is_terminal:
        limit = MOST_ON_A_TERMINAL
    with opened(place, aside=True) as backend:
        found = query(backend, compiling, text, limit or None)
    print_rows(found, "json" if as_json else form)


def _standard_input() -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig")


@command(
    "sources",
    "",
    "pull",
    "pull --rows 1000",
    "pull --tables orders --rows 500 --where \"country = 'JP'\"",
)
def _sources(
    project: Project,
    compiling: Compiling,
    words: Annotated[
        list[str] | None,
        Argument(metavar="[pull] [DIR]", help="With pull, write their files from BigQuery."),
    ] = None,
    tables: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only these; * matches any text.")
    ] = None,
    rows: Annotated[
        int, Option(min=0, max=1_000_000, metavar="N", help="Also pull a sample, for free.")
    ] = 0,
    where: Annotated[
        str, Option(metavar="SQL", help="Sample the rows that match, with a billed query.")
    ] = "",
    billed: Annotated[
        bool, Option("--billed", help="Sample views and external tables too, with billed queries.")
    ] = False,
    max_bytes_billed: Annotated[
        str, Option(metavar="SIZE", help="The cap on each such query, such as 5GB.")
    ] = "",
    as_json: Json = False,
) -> None:
    """List the tables that the project reads and does not build, or pull them."""
    from sqlxflow.cli.views.sources import show_pull, show_sources
    from sqlxflow.cli.views.terminal import Reporter
    from sqlxflow.control.sources import ProjectSources

    pulls = words is not None and words[0] == "pull"
    folders = (words or [])[pulls:]
    if len(folders) > 1 or (folders and not Path(folders[0]).is_dir()):
        raise BadParameter(f'"{folders[-1]}" is not pull or a folder. --tables picks sources.')
    if not pulls and (rows or where or billed or max_bytes_billed):
        raise BadParameter("Only `sqlxflow sources pull` takes rows.")
    folder = Path(folders[0]) if folders else project.project_dir
    place = Place(folder, project.env, "bigquery" if pulls else "local")
    sources = ProjectSources(place, compiling, words_of("--tables", tables), Reporter())
    if pulls:
        sampling = sources.sampling(rows, where, billed, max_bytes_billed)
        fail_if(any(pulled.error for pulled in show_pull(sources, sampling, as_json)))
    else:
        show_sources(sources, as_json)
