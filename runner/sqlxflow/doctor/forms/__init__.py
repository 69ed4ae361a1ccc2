"""Each form of script that `sqlxflow.script` writes, with the rows that it must leave."""

from sqlxflow.doctor.forms import assertions, builds, loads, overwrites, protection, versions

FORMS = [
    *builds.tables_and_views(),
    *builds.materialized_views(),
    *loads.appends(),
    *loads.merges(),
    *overwrites.overwrites(),
    *overwrites.totals(),
    *overwrites.doubts(),
    overwrites.moved_rule(),
    overwrites.shards(),
    *loads.histories(),
    *loads.pruning(),
    *loads.schema_changes(),
    *assertions.assertions(),
    *versions.versions(),
    *protection.tags(),
    *protection.row_policies(),
    *protection.inputs(),
    *protection.grants(),
    *protection.computed_sql(),
]
