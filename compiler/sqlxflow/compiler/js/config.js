// The keys of a config under their old and new names: where each belongs, and what it holds.

const v = require("./values");

const TABLES = ["table", "view", "incremental"];
const STORED = ["table", "incremental"];
const RUN = [...TABLES, "operations", "assertion"];
const WITH_TABLE = [...TABLES, "operations", "declaration"];
const ALL = [...RUN, "declaration"];
const TYPES = [...ALL, "test"];
const asItIs = (value) => value;

// key: [reader, the types of action that use it, the object that may hold it]
const KEYS = new Map(
  Object.entries({
    type: [v.text, ALL],
    name: [v.text, ALL],
    schema: [v.text, ALL],
    database: [v.text, ALL],
    filename: [v.text, ALL],
    description: [v.text, ALL],
    tags: [v.texts, ALL],
    columns: [columns, WITH_TABLE],
    dependencies: [v.references, RUN],
    disabled: [v.flag, RUN],
    hermetic: [v.flag, RUN],
    reservation: [v.text, RUN],
    metadata: [v.record, [...TABLES, "assertion"]],
    dependOnDependencyAssertions: [v.flag, [...TABLES, "operations"]],
    hasOutput: [v.flag, ["operations"]],
    materialized: [v.flag, ["view"]],
    preOperations: [asItIs, TABLES],
    postOperations: [asItIs, TABLES],
    assertions: [assertions, WITH_TABLE],
    protected: [v.flag, TABLES],
    uniqueKey: [v.texts, ["incremental"]],
    onSchemaChange: [v.oneOf("", ["IGNORE", "FAIL", "EXTEND", "SYNCHRONIZE"]), ["incremental"]],
    incrementalStrategy: [
      v.oneOf("INCREMENTAL_STRATEGY_", ["UNSPECIFIED", "MERGE", "INSERT_OVERWRITE"]),
      ["incremental"],
    ],
    preserveGovernanceControls: [v.flag, ["table"], "bigquery"],
    partitionBy: [partitioning, TABLES, "bigquery"],
    clusterBy: [v.texts, TABLES, "bigquery"],
    labels: [v.textsByKey, TABLES, "bigquery"],
    additionalOptions: [v.textsByKey, TABLES, "bigquery"],
    partitionExpirationDays: [v.days, STORED, "bigquery"],
    requirePartitionFilter: [v.flag, STORED, "bigquery"],
    iceberg: [iceberg, STORED, "bigquery"],
    updatePartitionFilter: [v.text, ["incremental"], "bigquery"],
    incrementalPredicates: [v.texts, ["incremental"], "bigquery"],
  })
);
const SYNONYMS = new Map([
  ["dataset", "schema"],
  ["project", "database"],
  ["dependencyTargets", "dependencies"],
  ["fileName", "filename"],
]);
// Dataform 2 packages configure every warehouse at once.
const OTHER_WAREHOUSES = ["redshift", "snowflake", "sqldatawarehouse", "postgres", "presto"];
const CHECKS = {
  uniqueKey: v.texts,
  uniqueKeys: v.uniqueKeys,
  nonNull: v.texts,
  rowConditions: v.texts,
};
// To lose one of these to a misplaced brace would change a table's rows, or who may read them.
const DECIDE_ROWS = `type protected onSchemaChange incrementalStrategy updatePartitionFilter
  incrementalPredicates preOperations postOperations dependOnDependencyAssertions assertions
  dependencies dependencyTargets columns preserveGovernanceControls`.split(/\s+/);
const ICEBERG = ["fileFormat", "tableFormat", "connection", "bucketName"];
ICEBERG.push("tableFolderRoot", "tableFolderSubpath");
const COLUMN = ["description", "columns", "displayName", "tags", "bigqueryPolicyTags"];
COLUMN.push("dimension", "aggregator", "expression");
// A whole string, alone or in JSON. A description may speak of one.
const POLICY = /(?:^|")[^\s"]*\/(?:policyTags|dataPolicies)\/[^\s"]*(?:$|")/;

/** Read one value, and complain to the action if it does not fit. */
function read(reader, key, value, action) {
  try {
    return reader(value, action, key);
  } catch (error) {
    if (!(error instanceof v.Misfit)) throw error;
    action.fail(`${key} must be ${error.message}.`, { near: key });
    return undefined;
  }
}

function unknownKey(action, key, where, known) {
  action.fail(`"${key}" is not a key of ${where}.`, { near: key, word: key, known });
}

/** Return a config's settings as one flat Map, under the names in KEYS. */
function readConfig(config, action) {
  const settings = new Map();
  const strayChecks = {};
  const take = (object, where) => {
    for (const written of Object.keys(object)) {
      const value = object[written];
      const key = SYNONYMS.get(written) ?? written;
      const rule = KEYS.get(key);
      if (action.lacks(key, value)) continue;
      if (rule) {
        if (where === "bigquery" && !rule[2]) {
          action.warn(`${written} belongs beside bigquery, not in it.`, { near: written });
        }
        const plain = read(rule[0], written, value, action);
        const before = key === "dependencies" && settings.get(key);
        if (plain !== undefined) settings.set(key, before ? [...before, ...plain] : plain);
      } else if (key === "bigquery") take(read(v.record, key, value, action) ?? {}, key);
      else if (Object.hasOwn(CHECKS, key)) {
        action.warn(`${key} belongs in assertions: { ... }.`, { near: key });
        strayChecks[key] = value;
      } else if (!OTHER_WAREHOUSES.includes(key)) {
        unknownKey(action, key, where, [...KEYS.keys(), ...SYNONYMS.keys(), "bigquery"]);
      }
    }
  };
  take(read(v.record, "A config", config, action) ?? {}, "config");
  if (Object.keys(strayChecks).length) {
    settings.set("assertions", {
      ...assertions(strayChecks, action),
      ...settings.get("assertions"),
    });
  }
  return settings;
}

function assertions(value, action) {
  const checks = {};
  if (Array.isArray(value) && !value.length) return checks;
  for (const [key, item] of Object.entries(v.record(value))) {
    if (action.lacks(key, item)) continue;
    if (Object.hasOwn(CHECKS, key)) checks[key] = read(CHECKS[key], key, item, action);
    else if (DECIDE_ROWS.includes(key)) {
      action.fail(`${key} belongs beside assertions, not in it.`, { near: key });
    } else if (KEYS.has(SYNONYMS.get(key) ?? key)) {
      action.warn(`${key} has no effect in assertions.`, { near: key });
    } else unknownKey(action, key, "assertions", Object.keys(CHECKS));
  }
  return checks;
}

/** People who come from dbt write {field, dataType, granularity}, which has one meaning. */
function partitioning(value, action) {
  if (!v.isRecord(value)) return v.text(value);
  const { field, data_type, dataType = data_type ?? "date", granularity = "day" } = value;
  const [type, unit] = [dataType, granularity].map((word) => String(word).toUpperCase());
  const isOfTime = /^(?:DATE|DATETIME|TIMESTAMP) (?:HOUR|DAY|MONTH|YEAR)$/.test(`${type} ${unit}`);
  v.fit(typeof field === "string" && isOfTime, 'SQL in a string, such as "DATE(created_at)"');
  const sql = type === "DATE" && unit === "DAY" ? field : `${type}_TRUNC(${field}, ${unit})`;
  action.warn(`partitionBy takes a string. This is read as "${sql}".`, { near: "partitionBy" });
  return sql;
}

function iceberg(value, action) {
  const options = v.textsByKey(value, action, "iceberg");
  for (const key in options)
    if (!ICEBERG.includes(key)) unknownKey(action, key, "iceberg", ICEBERG);
  v.fit((options.fileFormat || "PARQUET").toUpperCase() === "PARQUET", "in the format PARQUET");
  return options;
}

/** Flatten the columns' documentation. actions.yaml has it flat already, as a list. */
function columns(value, action, key, above = []) {
  const isFlat = Array.isArray(value) && value.every((column) => column?.path);
  if (isFlat) return value.map(({ path, ...doc }) => columnDoc(v.texts(path), doc, action));
  v.fit(typeof value === "object", "an object");
  const docs = [];
  for (const name of Object.keys(value)) {
    const doc = value[name];
    const path = [...above, name];
    if (action.lacks("columns", doc, path.join("."))) continue;
    if (typeof doc === "object") docs.push(columnDoc(path, doc, action));
    else if (POLICY.test(doc)) columnDoc(path, { description: doc }, action);
    else docs.push({ path, description: v.text(doc) });
    if (doc.columns) docs.push(...columns(doc.columns, action, key, path));
  }
  return docs;
}

function columnDoc(path, doc, action) {
  const key = "bigqueryPolicyTags";
  for (const [word, value] of Object.entries(doc)) {
    if (word === key || word === "columns") continue;
    const hints = { near: word, word, known: COLUMN };
    if (/polic.*tag|data_?polic/i.test(word) || POLICY.test(JSON.stringify(value))) {
      action.fail(`A policy tag under "${word}" would leave ${path.join(".")} unprotected.`, {
        near: word,
        advice: "Give it as the column's bigqueryPolicyTags, and nested fields under columns.",
      });
    } else if (!COLUMN.includes(word)) action.warn(`"${word}" has no effect on a column.`, hints);
  }
  const isGiven = Object.hasOwn(doc, key) && !action.lacks(key, doc[key], path.join("."));
  const tags = (isGiven && read(v.texts, key, doc[key], action)) || [];
  if (tags.some((tag) => !tag.trim())) {
    action.fail(`An empty policy tag would leave ${path.join(".")} unprotected.`, {
      near: key,
      advice: "If it is optional, write: tag ? [tag] : [].",
    });
  }
  return { path, description: v.text(doc.description ?? ""), bigqueryPolicyTags: tags };
}

module.exports = { KEYS, TABLES, TYPES, read, readConfig, unknownKey };
