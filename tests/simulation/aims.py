"""Fixed projects and runs that bring every seed near one safeguard. Times and faults still vary."""

from dataclasses import dataclass, replace

from sqlxflow.compiler.settings import Workflow
from tests.simulation import damage, scenario
from tests.simulation.faults import Weather
from tests.simulation.scenario import Scenario


@dataclass(frozen=True)
class Aim:
    # By action, its kind and its parents.
    actions: dict[str, tuple[str, ...]]
    # What each run selects. They start at any time within `span` seconds.
    runs: tuple[list[str], ...]
    span: float
    # With no lost work a run must end with no sweep, which would hide a missed waking.
    calm: bool = False
    cancels: bool = False

    def __call__(self, patch):
        patch.setattr(scenario, "draw", self._scenario)
        patch.setattr(damage, "draw", lambda rng: [])
        if self.calm:
            draw, none = Weather.draw, dict.fromkeys(("drop", "stall", "kill", "unavailable"), 0)
            patch.setattr(Weather, "draw", lambda rng: replace(draw(rng), duplicate=0, **none))

    def _scenario(self, rng):
        made = Scenario(
            kinds={name: kind for name, (kind, *_) in self.actions.items()},
            parents={name: parents for name, (_, *parents) in self.actions.items()},
            disabled=set(),
            broken=set(),
            retries=0,
            workflow=Workflow(),
            gates=False,
            max_jobs=None,
        )
        made.workflows = {"w": made.workflow}
        for number, chosen in enumerate(self.runs):
            run, at = f"run{number}", rng.uniform(0, self.span)
            made.starts[run] = chosen
            made.sendings.append((at, {"type": "start", "id": run, "actions": chosen}))
            if self.cancels:
                made.sendings.append((at + rng.uniform(1, 3), {"type": "cancel", "run": run}))
        return made


_TABLES = {f"a{number}": ("table",) for number in range(6)}
_EACH_ALONE = tuple([name] for name in _TABLES)

EARLY_CANCELS = Aim(_TABLES, ([],), 1, cancels=True)
CALM_OVERLAP = Aim(_TABLES, ([], []), 20, calm=True)
CALM_AND_APART = Aim(_TABLES, _EACH_ALONE, 120, calm=True)
UPDATES = Aim(
    {"a0": ("table",), "a1": ("update", "a0"), "a2": ("table", "a0")}, (["a0"], ["a1"], ["a2"]), 10
)
GATED = Aim(
    {"a0": ("table",), "a1": ("assertion", "a0"), "a2": ("table", "a0", "a1")},
    (["a0", "a1"], ["a2"]),
    100,
)


def eager_retries(patch):
    patch.setattr(scenario, "THEMES", {"eager": 1})


def on_call(patch):
    patch.setattr(scenario, "THEMES", {"on call": 1})


def deleted_runs(patch):
    on_call(patch)
    patch.setattr(damage, "draw", lambda rng: [damage.delete_run])
