"""The smoke test of docs/deploy.md, with the test servers standing in for Terraform's work."""

import re
import shlex

import pytest

from tests.conftest import REPOSITORY, Project
from tests.servers.deployment import make_prod

pytestmark = pytest.mark.xdist_group("deployment")


def test_the_guides_smoke_test_does_what_it_says(deployment, tmp_path):
    guide = (REPOSITORY / "docs/deploy.md").read_text().replace("\\\n", "")
    block = re.search(r"## Smoke test.*?```bash\n(.*?)```", guide, re.S)[1]
    settings = re.search(r"<<'END'\n(.*?)END\n", block, re.S)[1]
    lines = re.findall(r"^sqlxflow (.*)", block.replace("--env smoke", "--env prod"), re.M)
    init, *commands = (shlex.split(line, comments=True) for line in lines)
    (tmp_path / "checkout").mkdir()
    Project(tmp_path / "checkout").cli(*init)
    smoke = Project(tmp_path / "smoke")
    smoke.write({"sqlxflow.yaml": settings})
    make_prod(smoke.root, deployment.cloud)

    *_, status = [smoke.cli(*command) for command in commands]
    assert re.search(r"^\W*first\W+succeeded", status.stdout, re.M)
    assert len(deployment.entries(event="run_started", run="first")) == 1
    arrival = '{"type": "arrived", "table": "smoke.arrivals"}'
    loaded = smoke.cli("send", arrival, "--on", "cloud", "--env", "prod", "--json")
    assert loaded.json["run"].startswith("loaded-")
