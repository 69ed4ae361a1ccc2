"""Skipping an action whose result cannot have changed, on proof and never in doubt.

A function loads the rest of this package only once `is_on` says that it is needed.
"""

from sqlxflow.compiler.manifest import Manifest


def is_on(manifest: Manifest, name: str, workflow: str, asked: bool | None) -> bool:
    """`asked` is the run's own say. Whoever exempts one action knows of an input that we do not."""
    own = manifest.action_settings.get(name)
    if own and own.skip_unchanged is False:
        return False
    levels = (own, manifest.settings.workflows.get(workflow), manifest.settings)
    said = (asked, *(level.skip_unchanged for level in levels if level))
    return next((each for each in said if each is not None), False)
