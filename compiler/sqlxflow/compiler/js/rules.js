// What must hold among an action's settings, once no chained call can change them.

const { KEYS } = require("./config");

const NOUNS = {
  table: "a table that is not incremental",
  view: "a view",
  incremental: "an incremental table",
  operations: "an operation",
  assertion: "an assertion",
  declaration: "a declaration",
};
// Statements, checks and waits that are dropped leave a run green and its tables wrong.
const MUST_TAKE_EFFECT = ["preOperations", "postOperations", "assertions", "dependencies"];
const CONNECTION =
  /^(?:DEFAULT|[\w-]+\.[\w-]+\.[\w-]+|projects\/[\w.:-]+\/locations\/[\w-]+\/connections\/[\w-]+)$/;

/** Return the settings that this type of action uses, flat, and warn of the others. */
function settingsOf(action) {
  const { kind, proto } = action;
  const settings = {};
  for (const holder of [proto, proto.bigquery, proto.actionDescriptor]) {
    for (const key in holder) if (KEYS.get(key)?.[1].includes(kind)) settings[key] = holder[key];
  }
  for (const key of action.keysGiven) {
    if (!KEYS.get(key)[1].includes(kind)) {
      const advice = key === "uniqueKey" ? "To check a key, put it in assertions: { ... }." : "";
      const say = MUST_TAKE_EFFECT.includes(key) ? "fail" : "warn";
      action[say](`${key} has no effect on ${NOUNS[kind]}.`, { near: key, advice });
    }
  }
  const ignore = (keys, reason) => {
    for (const key of keys.filter((key) => settings[key]?.length)) {
      action.warn(`${key} has no effect on ${reason}.`, { near: key });
      delete settings[key];
    }
  };
  if (kind === "view" && !settings.materialized) {
    ignore(["partitionBy", "clusterBy"], "a view that is not materialized");
  }
  if (kind === "operations" && !settings.hasOutput) {
    const advice = "Give it hasOutput: true, and have it create self().";
    const refuse = (what, near) =>
      action.fail(`This operation has no table for its ${what}.`, { near, advice });
    if (action.builtInAssertions.length) refuse("assertions", "assertions");
    if (settings.columns?.some((doc) => doc.bigqueryPolicyTags?.length)) {
      refuse("policy tags", "bigqueryPolicyTags");
    }
    ignore(["columns"], "an operation without hasOutput");
  }
  for (const key in settings.additionalOptions) {
    if (!/^\w+$/.test(key)) action.fail(`"${key}" is not the name of an option.`, { near: key });
  }
  if (kind === "table" || kind === "incremental") checkStorage(action, settings);
  if (kind !== "declaration") {
    checkLength(action, "description", settings.description, 16_384);
    settings.columns?.forEach((doc) => checkLength(action, doc.path.at(-1), doc.description, 1024));
  }
  return settings;
}

/** Only a warning, since Dataform compiles such a description and the local warehouse takes it. */
function checkLength(action, key, text = "", longest) {
  if (text.length <= longest || [...text].length <= longest) return;
  const [has, takes] = [[...text].length, longest].map((count) => count.toLocaleString());
  const subject = `A description of ${action.session.finalTarget(action).name}`;
  const message = `${subject} has ${has} characters (${key}), and BigQuery takes ${takes}.`;
  action.warn(`${message} The action will fail there.`, { near: key });
}

function checkStorage(action, settings) {
  const refuse = (key, reason) => action.fail(`${key} ${reason}.`, { near: key });
  for (const [key, option] of [
    ["partitionExpirationDays", "partition_expiration_days"],
    ["requirePartitionFilter", "require_partition_filter"],
  ]) {
    if (!settings[key]) continue;
    if (settings.additionalOptions?.[option]) refuse(key, "is in additionalOptions too");
    if (!settings.partitionBy && action.kind === "table") refuse(key, "needs partitionBy");
  }
  if (action.kind === "table") {
    settings.preserveGovernanceControls ??= action.session.projectConfig.preserveGovernanceControls;
  }
  if (settings.incrementalStrategy === "MERGE" && !settings.uniqueKey?.length) {
    refuse("incrementalStrategy", "MERGE needs a uniqueKey");
  }
  if (settings.incrementalStrategy === "INSERT_OVERWRITE" && !settings.partitionBy) {
    refuse("incrementalStrategy", "INSERT_OVERWRITE needs partitionBy");
  }
  if (settings.updatePartitionFilter && settings.incrementalPredicates?.length) {
    refuse("updatePartitionFilter", "cannot stand beside incrementalPredicates. Keep one of them");
  }
}

/** Where an Iceberg table lies, with the project's defaults filled in. */
function icebergOf(action, given) {
  const defaults = action.session.projectConfig.defaultIcebergConfig;
  const option = (key, otherwise) => given[key] || defaults?.[key] || otherwise;
  const { schema, name } = action.proto.target;
  const [bucket, connection] = [option("bucketName"), option("connection", "DEFAULT")];
  if (!bucket) {
    action.fail("An Iceberg table needs a bucketName, here or in defaultIcebergConfig.", {
      near: "iceberg",
    });
  }
  if (!CONNECTION.test(connection)) {
    action.fail("A connection is DEFAULT or project.location.name.", { near: "connection" });
  }
  const folders = [
    option("tableFolderRoot", "_dataform"),
    option("tableFolderSubpath", `${schema}/${name}`),
  ];
  return { connection, storage_uri: `gs://${bucket}/${folders.join("/")}` };
}

module.exports = { icebergOf, settingsOf };
