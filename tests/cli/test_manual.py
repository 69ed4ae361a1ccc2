"""What the manual shows must work. Its `sh` blocks need no cloud; its `bash` blocks may."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from sqlxflow.cli.app import program

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", REPOSITORY / "examples/shop/README.md"]
PAGES += sorted(REPOSITORY.glob("docs/*.md"))
COMMANDS = {n: c for n, c in typer.main.get_command(program()).commands.items() if not c.hidden}


def shell_blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def name_of(page):
    return str(page.relative_to(REPOSITORY))


@pytest.mark.parametrize("page", list(filter(shell_blocks, PAGES)), ids=name_of)
def test_the_commands_on_a_page_succeed(shop, page):
    # The shell does not stop at a negated command that succeeds.
    script = re.sub(r"^! (.*)", r"if \1; then exit 1; fi", "".join(shell_blocks(page)), flags=re.M)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ex", "-c", script],
        cwd=shop.root,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_and_its_flags_are_in_the_reference(project, name):
    assert re.search(rf"Examples:\n +sqlxflow {name}\b", project.cli(name, "--help").stdout)
    reference = (REPOSITORY / "docs/reference.md").read_text(encoding="utf-8")
    flags = [parameter.opts[0] for parameter in COMMANDS[name].params if not parameter.hidden]
    assert [flag for flag in flags if flag.startswith("--") and f"`{flag}" not in reference] == []
