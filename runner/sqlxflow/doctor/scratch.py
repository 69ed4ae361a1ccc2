"""The scratch dataset, and the forms' steps compiled as projects that write only there."""

import json
import secrets
from functools import cached_property

from sqlxflow.compiler.manifest import Manifest, Target
from sqlxflow.compiler.project import recompile
from sqlxflow.doctor.forms.steps import Form, Step, select
from sqlxflow.gcp.warehouse import BigQueryWarehouse
from sqlxflow.ports import Warehouse

# No job of a few rows needs more, and a job that is stuck must not hold up the rest.
JOB_TIMEOUT = "5m"


def compile_files(
    project: Manifest, dataset: str, files: dict[str, str], prefix: str = ""
) -> Manifest:
    """Compile our own files, for jobs in the same project and location as the user's."""
    settings = {
        "defaultProject": project.project,
        "defaultLocation": project.location,
        "defaultDataset": dataset,
        "defaultAssertionDataset": dataset,
    } | ({"namePrefix": prefix} if prefix else {})
    files = files | {"workflow_settings.yaml": json.dumps(settings)}
    return recompile(Manifest(project="", location="", sources=files))


class Scratch:
    def __init__(self, warehouse: Warehouse, project: Manifest) -> None:
        self.warehouse, self.project = warehouse, project
        self.dataset = Target(project.project, f"sqlxflow_doctor_{secrets.token_hex(4)}", "")
        actions = project.actions.values()
        tags = (tag for action in actions for doc in action.columns for tag in doc.policy_tags)
        self._tag = next(tags, "")
        self._iceberg = next((action.iceberg for action in actions if action.iceberg), None)

    @property
    def removal(self) -> str:
        return f"DROP SCHEMA IF EXISTS {self.dataset.sql} CASCADE"

    def table(self, name: str) -> Target:
        return Target(self.dataset.database, self.dataset.schema, name.replace("-", "_"))

    def gate(self, form: Form) -> str:
        return self.table(f"{form.name}_gate").name

    def can_try(self, form: Form) -> bool:
        has = {"policy tag": self._tag, "Iceberg table": self._iceberg}
        has["BigQuery"] = "yes" * isinstance(self.warehouse, BigQueryWarehouse)
        return not form.needs or bool(has[form.needs])

    def compile(self, forms: list[Form]) -> list[Manifest]:
        """Return one manifest for all the first steps, one for all the second, and so on.

        A form with a prefix must come alone.
        """
        manifests = []
        for number in range(max((len(form.steps) for form in forms), default=0)):
            files, settings, prefix = {}, {}, ""
            for form in (form for form in forms if number < len(form.steps)):
                step, name = form.steps[number], self.table(form.name).name
                if form.has_prefix:
                    prefix, name = name.split("_", 1)
                files[f"definitions/{name}.sqlx"] = self._file(form, step)
                if step.gate:
                    gate = f'config {{ type: "assertion" }}\n{self.filled(form, step.gate)}'
                    files[f"definitions/{self.gate(form)}.sqlx"] = gate
                if step.settings:
                    settings[name] = step.settings
            files["sqlxflow.yaml"] = json.dumps({"timeout": JOB_TIMEOUT, "actions": settings})
            manifests.append(compile_files(self.project, self.dataset.schema, files, prefix))
        return manifests

    def filled(self, form: Form, text: str) -> str:
        text = text.replace("<table>", self.table(form.name).sql)
        text = text.replace("<plain>", self.table(form.name.partition("-")[2]).sql)
        text = text.replace("<base>", self.table(f"{form.name}_base").sql)
        text = text.replace("<dataset>", f"{self.dataset.database}.{self.dataset.schema}")
        text = text.replace("<view>", self.table(f"{form.name}_view").sql)
        return text.replace("<me>", self._member) if "<me>" in text else text

    @cached_property
    def _member(self) -> str:
        """Grants go to whoever runs this, who owns the dataset anyway."""
        me = self.warehouse.query("SELECT SESSION_USER() AS me")[0]["me"]
        if ":" in me:
            return str(me)
        return f"serviceAccount:{me}" if me.endswith(".gserviceaccount.com") else f"user:{me}"

    def _file(self, form: Form, step: Step) -> str:
        waits = {"dependencies": [self.gate(form)]} if step.gate else {}
        config = self.filled(form, json.dumps(step.config | waits))
        config = config.replace('"<tag>"', json.dumps(self._tag))
        if self._iceberg:
            # In a folder of its own: BigQuery deletes the files there that are not the table's.
            place = {
                "bucketName": self._iceberg.storage_uri.split("/")[2],
                "connection": self._iceberg.connection,
                "tableFolderRoot": self.dataset.schema,
            }
            config = config.replace('"<iceberg>"', json.dumps(place))
        body = step.body if isinstance(step.body, str) else select(step.body)
        return f"config {config}\n{self.filled(form, body)}\n"
