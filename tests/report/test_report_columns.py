"""A column's path on the page: as `lineage` tells it, found by search, and kept when walked."""

import shutil

import pytest
from playwright.sync_api import expect

from sqlxflow.check.lineage import Lineage
from sqlxflow.cli.views import lineage
from tests.report.test_report_page import node, press, report_of, selected

# What the details list for each column: where it comes from, what it feeds, and who reads it.
LISTED = """() => actions.flatMap((action) => action.columns).map((column) => {
    select(column.action, column);
    const [up, down] = document.querySelectorAll("#column-path details");
    const titles = (list, kind) => [...list.querySelectorAll(kind)].map((li) => li.title);
    const lists = [titles(up, "li"), titles(down, "li:not(.reader)"), titles(down, ".reader")];
    return [column.fullName, lists];
})"""
OPEN_SOURCE = {
    "people": 'config { type: "declaration", schema: "raw" }',
    "all": 'config { type: "view" } SELECT * FROM ${ref("people")}',
    "again": 'config { type: "table" } SELECT * FROM ${ref("all")}',
    "zips": 'config { type: "table" } SELECT zip AS area FROM ${ref("all")} WHERE adult',
    "apart": 'config { type: "table" } SELECT 1 AS n FROM raw.pets WHERE legs = 4',
}


@pytest.fixture
def page(project, show):
    project.write({f"definitions/{name}.sqlx": text for name, text in OPEN_SOURCE.items()})
    return show(report_of(project))


@pytest.mark.parametrize("example", ["shop", "starter"])
def test_the_page_and_the_command_agree_on_every_column(example, shop, show, monkeypatch):
    if example == "starter":
        shutil.rmtree(shop.root)
        shop.root.mkdir()
        shop.cli("init", ".")
    listed = dict(show(report_of(shop)).evaluate(LISTED))
    named = [name for name in listed if not name.endswith("*")]
    # The command's own graph, so that the project is not compiled again for each column.
    graphs = []
    monkeypatch.setattr(lineage, "Lineage", lambda it: graphs.append(Lineage(it)) or graphs[0])
    shop.cli("lineage", named[0])
    for name in named:
        root = graphs[0].find(name)
        up, down = (lineage.as_json(graphs[0], root, way)["columns"] for way in (False, True))
        readers = {reader["action"] for each in down for reader in each["used_by"]}
        told = [{each["name"] for each in up[1:]}, {each["name"] for each in down[1:]}, readers]
        assert list(map(set, listed[name])) == told, name
    assert all(any(found[part] for found in listed.values()) for part in range(3))


def test_a_source_with_no_schema_says_so_and_its_columns_feed_whoever_selects_a_star(page):
    press(page, "/", *"people.adult", "Enter")
    assert selected(page) == "people"
    expect(page.locator("#details")).to_contain_text("only the columns that the project names")
    expect(page.locator(".columns dt")).to_have_text(["*", "adult", "zip"])
    expect(page.locator("#column-path li")).to_have_text(
        ["d.all.adult", "d.again.adult", "d.zips (filters on d.all.adult)"]
    )
    page.fill("#search", "raw.pets.legs")
    page.press("#search", "Enter")
    assert selected(page) == "apart"
    expect(page.locator("#column-path li")).to_have_text(["d.apart (filters on it)"])


def test_a_path_stays_while_its_boxes_are_clicked_and_outlasts_a_reload(page):
    press(page, "/", *"area", "Enter")
    captions = page.locator(".node.traced .caption")
    node(page, "all", "demo-project").click()
    for _ in range(2):
        assert selected(page) == "all"
        assert sorted(captions.all_text_contents()) == ["area", "zip", "zip"]
        page.reload()
    node(page, "apart", "demo-project").click()
    expect(captions).to_have_count(0)


def test_search_tells_of_what_focus_hides_and_never_fades_the_selected_box(page):
    page.click("#list >> text=apart")
    page.fill("#search", "zips")
    expect(node(page, "apart", "demo-project")).to_have_css("opacity", "1")
    page.click("#focus")
    expect(page.locator("#list li:visible")).to_have_count(0)
    page.get_by_role("button", name="Found outside Focus: 1 action").click()
    expect(page.locator("#list li:visible")).to_have_text(["zips d"])
    page.click("#focus")
    page.press("#search", "Enter")
    assert selected(page) == "zips"
