"""BigQuery's table resource, read as our metadata and changed by our patches."""

import copy
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal

from sqlxflow.compiler.checks import literal
from sqlxflow.metadata import Column, Grant, Member, MetadataPatch, Partitioning, Table

Resource = dict[str, Any]

# What protects a field, besides its policy tags.
_GOVERNING = ("dataPolicies", "dataPolicyList", "dataGovernanceTagsInfo")
_DAY_MS = 86_400_000
_USUAL_REFRESH_MS = 30 * 60_000
_SQL_TYPES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL", "RECORD": "STRUCT"}
_API_TYPES = {sql: api for api, sql in _SQL_TYPES.items()}
_KINDS: dict[str, Literal["view", "materialized_view", "external", "snapshot"]] = {
    "VIEW": "view",
    "MATERIALIZED_VIEW": "materialized_view",
    "EXTERNAL": "external",
    "SNAPSHOT": "snapshot",
}


def read_table(resource: Resource) -> Table:
    by_time = resource.get("timePartitioning", {})
    view = resource.get("view") or resource.get("materializedView") or {}
    constraints = resource.get("tableConstraints", {})
    return Table(
        kind=_KINDS.get(resource.get("type", ""), "table"),
        columns=read_columns(_fields(resource)),
        partitioning=_read_partitioning(resource),
        clustering=tuple(resource.get("clustering", {}).get("fields", ())),
        require_partition_filter=resource.get(
            "requirePartitionFilter", by_time.get("requirePartitionFilter", False)
        ),
        partition_expiration_days=int(by_time.get("expirationMs", 0)) / _DAY_MS,
        description=resource.get("description", ""),
        labels=resource.get("labels", {}),
        query=view.get("query", ""),
        options=_read_options(resource),
        has_primary_key=bool(constraints.get("primaryKey")),
        foreign_keys=tuple(
            key["name"] for key in constraints.get("foreignKeys", ()) if "name" in key
        ),
    )


def read_member(resource: Resource) -> Member:
    return Member(
        name=resource["tableReference"]["tableId"],
        kind=_KINDS.get(resource.get("type", ""), "table"),
        labels=resource.get("labels", {}),
        created_at=int(resource.get("creationTime", 0)) / 1000,
    )


def read_changed_at(resource: Resource) -> float:
    # Streamed rows may wait in the buffer before the table counts as modified.
    buffered = resource.get("streamingBuffer", {}).get("oldestEntryTime", 0)
    return max(int(resource.get("lastModifiedTime", 0)), int(buffered)) / 1000


def read_grants(policy: Resource) -> tuple[Grant, ...]:
    grants = (
        Grant(
            binding["role"],
            tuple(each for each in binding.get("members", ()) if not each.startswith("deleted:")),
            # A policy of the first version shows a condition only in the role's name.
            conditional="condition" in binding or "_withcond_" in binding["role"],
        )
        for binding in policy.get("bindings", ())
    )
    return tuple(grant for grant in grants if grant.members)


def read_columns(fields: Iterable[Resource]) -> tuple[Column, ...]:
    return tuple(
        Column(
            name=field["name"],
            type=_read_type(field),
            mode=field.get("mode") or "NULLABLE",
            fields=read_columns(field.get("fields", ())),
            description=field.get("description") or "",
            policy_tags=tuple(field.get("policyTags", {}).get("names", ())),
            governed=any(_is_set(field.get(key)) for key in _GOVERNING),
        )
        for field in fields
    )


def changes(resource: Resource, patch: MetadataPatch) -> Resource:
    """Return the body of the update that applies a patch: empty if it holds already."""
    table, body = read_table(resource), Resource()
    if (description := patch.described(table)) != table.description:
        body["description"] = description
    if not patch.labels.items() <= table.labels.items():
        body["labels"] = table.labels | patch.labels
    if (fields := _patched_fields(_fields(resource), patch)) != _fields(resource):
        body["schema"] = resource["schema"] | {"fields": fields}
    if patch.clustering not in (None, table.clustering):
        body["clustering"] = {"fields": list(patch.clustering)} if patch.clustering else None
    required = patch.require_partition_filter
    if table.partitioning and required not in (None, table.require_partition_filter):
        body["requirePartitionFilter"] = required
    if "timePartitioning" in resource and patch.partition_expiration_days is not None:
        by_time = dict(resource["timePartitioning"])
        expiry = round(patch.partition_expiration_days * _DAY_MS)
        if expiry != int(by_time.get("expirationMs", 0)):
            # This deprecated copy of the table's own flag would contradict a change to it.
            by_time.pop("requirePartitionFilter", None)
            body["timePartitioning"] = by_time | {"expirationMs": str(expiry) if expiry else None}
    return body


def _fields(resource: Resource) -> list[Resource]:
    return list(resource.get("schema", {}).get("fields", ()))


def _read_options(resource: Resource) -> dict[str, str]:
    """Return the options that are set and have no field in `Table`."""
    view, options = resource.get("materializedView", {}), {}
    if expiry := resource.get("expirationTime"):
        at = datetime.fromtimestamp(int(expiry) // 1000, UTC)
        options["expiration_timestamp"] = f"TIMESTAMP '{at:%Y-%m-%d %H:%M:%S} UTC'"
    if name := resource.get("friendlyName"):
        options["friendly_name"] = literal(name)
    if key := resource.get("encryptionConfiguration", {}).get("kmsKeyName"):
        options["kms_key_name"] = literal(key)
    if staleness := resource.get("maxStaleness"):
        options["max_staleness"] = f"INTERVAL {literal(staleness)} YEAR TO SECOND"
    if view.get("allowNonIncrementalDefinition"):
        options["allow_non_incremental_definition"] = "TRUE"
    if view.get("enableRefresh") is False:
        options["enable_refresh"] = "FALSE"
    if (interval := int(view.get("refreshIntervalMs", _USUAL_REFRESH_MS))) != _USUAL_REFRESH_MS:
        options["refresh_interval_minutes"] = f"{interval / 60_000:g}"
    return options


def _is_set(mark: object) -> bool:
    # A protection that was removed leaves an empty list, or an object that holds one.
    return any(mark.values()) if isinstance(mark, dict) else bool(mark)


def _read_type(field: Resource) -> str:
    name: str = field["type"]
    if name == "RANGE":
        return f"RANGE<{field['rangeElementType']['type']}>"
    return _SQL_TYPES.get(name, name)


def _read_partitioning(resource: Resource) -> Partitioning | None:
    if by_range := resource.get("rangePartitioning"):
        start, end, step = (int(by_range["range"][key]) for key in ("start", "end", "interval"))
        return Partitioning(by_range["field"], "RANGE", (start, end, step))
    if by_time := resource.get("timePartitioning"):
        return Partitioning(by_time.get("field", ""), by_time["type"])
    return None


def _patched_fields(fields: list[Resource], patch: MetadataPatch) -> list[Resource]:
    # An update replaces the whole schema. Editing BigQuery's own copy keeps what we know
    # nothing of: defaults, collations, precision, data policies.
    root = {"fields": copy.deepcopy(fields)}
    for path, column in patch.new_fields:
        parent = _find(root, path)
        if parent and "fields" in parent and not _find(parent, [column.name]):
            parent["fields"].append(_new_field(column))
    for doc in patch.columns:
        if field := _find(root, doc.path):
            if doc.description:
                field["description"] = doc.description
            if doc.policy_tags:
                field["policyTags"] = {"names": list(doc.policy_tags)}
    return root["fields"]


def _find(field: Resource, path: Iterable[str]) -> Resource | None:
    for name in path:
        by_name = {child["name"].lower(): child for child in field.get("fields", ())}
        if name.lower() not in by_name:
            return None
        field = by_name[name.lower()]
    return field


def _new_field(column: Column) -> Resource:
    name, _, element = column.type.removesuffix(">").partition("<")
    field: Resource = {
        "name": column.name,
        "type": _API_TYPES.get(name, name),
        # The rows that are already there have no value for it, so it cannot be required.
        "mode": "REPEATED" if column.mode == "REPEATED" else "NULLABLE",
    }
    if element:
        field["rangeElementType"] = {"type": element}
    if column.fields:
        field["fields"] = [_new_field(child) for child in column.fields]
    return field
