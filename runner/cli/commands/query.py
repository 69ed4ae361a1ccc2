"""`query`: run SQL for a person."""

from runner.cli.options import Place
from runner.cli.sites import open_site
from runner.cli.terminal import Screen, counted, print_rows_as_json


def query(place: Place, sql: str, as_json: bool) -> None:
    with open_site(place) as site:
        rows = site.warehouse.query(sql)
    if as_json:
        print_rows_as_json(rows)
        return
    if rows:
        Screen().rows(rows)
    Screen(aside=True).say(f"({counted(len(rows), 'row')})")
