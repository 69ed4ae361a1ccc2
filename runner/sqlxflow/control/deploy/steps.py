"""Deploying one environment: check, plan, ask, and then apply and publish in the safe order."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.compiler.settings import Cloud
from sqlxflow.control import checking
from sqlxflow.control.backends import open_backend
from sqlxflow.control.deploy import losses, root, terraform
from sqlxflow.control.deploy.root import StateLocation
from sqlxflow.control.deploy.terraform import Terraform, TerraformPlan
from sqlxflow.control.listener import Listener
from sqlxflow.control.options import Compiling, Project, Workplace
from sqlxflow.control.places import cloud_of, environment_of
from sqlxflow.gcp.groundwork import Groundwork
from sqlxflow.gcp.names import bucket_name
from sqlxflow.messages import slug

# With what they depend on, these are the runner and its access: all but what starts runs.
_RUNNER = (
    "google_pubsub_subscription.push",
    "google_storage_bucket.state",
    "google_project_iam_member.jobs",
    "google_project_iam_member.writes",
    "google_project_iam_member.reads",
    "google_service_account_iam_member.workflows",
)


@dataclass
class Deployment:
    project: Project
    state_bucket: str = ""
    var_file: Path | None = None
    allow_errors: bool = False


def write(request: Deployment, folder: Path) -> StateLocation:
    """Write the Terraform root, with no call to Google Cloud."""
    project = request.project
    environment, cloud = environment_of(project), cloud_of(project, "Deploying")
    state = StateLocation(
        (request.state_bucket or environment.state_bucket).removeprefix("gs://").rstrip("/")
        or f"{cloud.project}-terraform",
        environment.state_prefix or f"sqlxflow/{project.env}",
    )
    root.write(folder, project, state, request.var_file)
    return state


def deploy(request: Deployment, listener: Listener, ask: Callable[[str], None] | None) -> Workplace:
    """`ask` raises unless a person agrees. With none, all is agreed. Returns the deployment."""
    project = request.project
    cloud, place = (
        cloud_of(project, "Deploying"),
        Workplace(project.project_dir, project.env, "cloud"),
    )
    program = terraform.find()
    manifest = checking.releasable(place, Compiling(), request.allow_errors, listener)
    folder = project.project_dir / ".sqlxflow/deploy" / slug(project.env)
    state = write(request, folder)
    (folder / ".gitignore").write_text("*\n")

    groundwork = Groundwork(cloud)
    groundwork.require_apis()
    is_deployed = groundwork.has_bucket(bucket_name(cloud))
    if not groundwork.has_bucket(state.bucket):
        if is_deployed:
            raise _state_is_elsewhere(cloud, state)
        if ask:
            ask(f"Make the bucket gs://{state.bucket}, for Terraform's state?")
        groundwork.make_state_bucket(state.bucket)
        listener.say(f"Made gs://{state.bucket}, for Terraform's state.")

    listener.say(f"Planning {cloud.name} in {cloud.project}, with its state in {state}.")
    engine = Terraform(program, folder, listener.say)
    engine.init()
    plan = engine.plan("whole")
    if is_deployed and not any(plan.standing()):
        raise _state_is_elsewhere(cloud, state)
    _refuse_losses(plan, project, state, attended=ask is not None)

    if not plan.is_empty:
        engine.show(plan)
        if ask:
            ask("Apply this, and publish the project?")
        # The functions come first, since older ones may not read the new release.
        engine.apply(engine.plan("runner", _RUNNER))
    with open_backend(place, listener) as backend:
        if backend.state.manifests.is_released(manifest):
            listener.say("The release is this project already.")
        else:
            if ask and plan.is_empty:
                ask("Terraform has nothing to change. Publish the project?")
            published = checking.release(backend, manifest, request.allow_errors)
            listener.say(f"Published {published.name}.")
    if plan.is_empty:
        listener.say("Terraform had nothing to change.")
    else:
        # Schedules and triggers come last, so that none fires for a workflow that is unpublished.
        engine.apply(engine.plan("rest"))
    return place


def _state_is_elsewhere(cloud: Cloud, state: StateLocation) -> SqlxflowError:
    return SqlxflowError(
        f"{cloud.name} is deployed in {cloud.project} already, and {state} does not have its "
        "Terraform state. Give the bucket and the prefix that `terraform init` was given, as "
        "`state_bucket` and `state_prefix` under the environment's `cloud`."
    )


def _refuse_losses(
    plan: TerraformPlan, project: Project, state: StateLocation, attended: bool
) -> None:
    if bucket := losses.other_deployment(plan):
        raise SqlxflowError(
            f"Nothing was changed: the plan would delete gs://{bucket}, with its releases and "
            f"runs. {state} belongs to a deployment with another project, region or name. Put "
            "those back, or give a new deployment a `state_prefix` of its own under `cloud`."
        )
    if lines := list(losses.unasked(plan, attended)):
        raise SqlxflowError(
            "Nothing was changed: the deployment has settings that the plan would drop. To keep "
            f"them, name its var file with --var-file, or put this under environments.{project.env}"
            ".cloud in sqlxflow.yaml:\n" + indent("\n".join(lines), "  ") + "\n"
            "To drop one, deploy with it once, and then write the list without it."
        )
