"""What a plan would take from a deployment although nobody has asked for that."""

import json
from collections.abc import Iterator
from typing import Any

from sqlxflow.control.deploy.terraform import TerraformPlan

# Each list, and the resource that has one instance for each of its members.
_INSTANCES = {
    "operators": "google_storage_bucket_iam_member.state",
    "alert_emails": "google_monitoring_notification_channel.email",
    "readable_projects": "google_project_iam_member.reads",
    "writable_projects": "google_project_iam_member.writes",
}
_FUNCTIONS = ("triggers", "actions", "events")


def other_deployment(plan: TerraformPlan) -> str:
    """Name the runner's bucket, with its releases and runs, if the plan would delete it."""
    for change in plan.changes:
        deletes = "delete" in change["change"]["actions"]
        if deletes and change["address"] == "google_storage_bucket.state":
            return str(change["change"]["before"]["name"])
    return ""


def unasked(plan: TerraformPlan, attended: bool) -> Iterator[str]:
    """Yield the line of sqlxflow.yaml that would keep each thing that is about to be lost.

    A variable that is stated may shrink, since somebody wrote it so. But a deployment that was
    applied by hand may have had a var file that we have not seen. So on our first deploy, even a
    stated variable shrinks only if a person is there to see the plan.
    """
    before, after = plan.output("variables")
    standing = before["values"] if before else _variables_of(plan)
    for name, value in standing.items():
        planned, is_stated = after["values"][name], name in after["stated"]
        if before and (is_stated or name not in before["stated"]):
            continue
        if not before and is_stated and attended:
            continue
        if isinstance(value, list) and not set(value) <= set(planned):
            yield f"{name}: {json.dumps(sorted({*value, *planned}))}"
        elif not isinstance(value, list) and value > planned:
            yield f"{name}: {value}"


def _variables_of(plan: TerraformPlan) -> dict[str, Any]:
    """Read the variables back from the resources that they made."""
    found: dict[str, Any] = {
        name: [each["index"] for each in plan.standing(address)]
        for name, address in _INSTANCES.items()
    }
    found["operators"] = [member for member in found["operators"] if member not in _FUNCTIONS]
    ours = {each["values"]["name"] for each in plan.standing(_INSTANCES["alert_emails"])}
    for policy in plan.standing("google_monitoring_alert_policy.dead_letters"):
        found["alert_channels"] = [*set(policy["values"]["notification_channels"] or ()) - ours]
    for bucket in plan.standing("google_storage_bucket.state"):
        ages = (c["age"] for rule in bucket["values"]["lifecycle_rule"] for c in rule["condition"])
        found["keep_runs_days"] = max(ages, default=0)
    for function in plan.standing("google_cloudfunctions2_function.this"):
        if function["index"] == "actions":
            found["max_instances"] = function["values"]["service_config"][0]["max_instance_count"]
    return found
