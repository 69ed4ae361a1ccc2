// Evaluates an action, and gives it the form of `Draft` in compiler/drafts.py.

const { Table } = require("./actions");
const { written } = require("./catalog");
const { Context } = require("./context");
const { icebergOf, settingsOf } = require("./rules");
const { addWrittenRefs } = require("./salvage");
const { checkIncremental, doubtWords } = require("./slips");
const { query, statements } = require("./statements");
const { listed, reference } = require("./values");

const UNSAFE_IN_NAME = /[`\\\x00-\x1f]/;

/** The order of evaluation is Dataform's, which shows where project code keeps a counter. */
function evaluated(action) {
  const ctx = new Context(action);
  const queryWith = (context, contextable = action.contextableQuery) =>
    action.attempt(() => query(contextable, context, action));
  const all = (contextables, context) =>
    contextables?.length === 0
      ? undefined
      : action.attempt(() => statements(listed(contextables), context, action));
  const around = (context) => ({
    pre_operations: all(action.contextablePreOps, context),
    post_operations: all(action.contextablePostOps, context),
  });

  if (action.kind === "operations")
    return { statements: { operations: all([action.contextableQueries], ctx) } };
  const first = queryWith(ctx);
  if (first?.text === "" && !action.proto.disabled) action.warn("This action has no query.");
  if (!(action instanceof Table)) return { statements: { query: first } };
  let incremental, where;
  if (action.kind === "incremental") {
    checkIncremental(action);
    const later = new Context(action, true);
    incremental = { query: queryWith(later), ...around(later) };
    where = action.contextableWhere && queryWith(ctx, action.contextableWhere);
  } else if (action.contextableWhere) {
    action.warn("A where clause has effect only on an incremental table.", {
      near: "incremental_where",
    });
  }
  return { statements: { query: first, ...around(ctx) }, incremental, where };
}

/** The target as it is written into SQL, where nothing in it may end the quotes. */
function safeTarget(action, complain = false) {
  const target = action.session.finalTarget(action);
  for (const part in target) {
    if (!UNSAFE_IN_NAME.test(target[part])) continue;
    const shown = JSON.stringify(target[part]);
    if (complain) action.fail(`The ${part} ${shown} holds a character that no name may.`);
    target[part] = target[part].split(UNSAFE_IN_NAME).join("_");
  }
  return target;
}

const nameOf = (action) => (action.finalName ??= written(safeTarget(action)));

/** Its dependencies, those of them that no ref reads, and those whose assertions it waits for. */
function edgesOf(action, waitsByDefault) {
  const { catalog } = action.session;
  const waits = new Map();
  const add = (other, flag) => {
    const before = waits.get(other);
    if (before != null && flag != null && Boolean(before) !== Boolean(flag)) {
      const near = "includeDependentAssertions";
      action.fail(`${near} is both true and false for "${other.proto.target.name}".`, { near });
    }
    waits.set(other, flag ?? before);
  };
  if (action.parent) add(action.parent);
  for (const [other, flag] of action.refs ?? []) add(other, flag);
  const readCount = waits.size;
  for (const target of action.kind === "declaration" ? [] : action.proto.dependencyTargets) {
    const other = catalog.one(reference(target), action);
    if (other) add(other, target.includeDependentAssertions);
  }
  const others = [...waits.keys()];
  return {
    dependencies: others.map(nameOf),
    listed: others.slice(readCount).map(nameOf),
    gates: others.filter((other) => waits.get(other) ?? waitsByDefault).map(nameOf),
  };
}

/** A config's own SQL, and the names in it, may be built from placeholders too. */
function checkConfig(action, settings) {
  const { check, kind, parent, place, proto } = action;
  const { uniqueKey, partitionBy, updatePartitionFilter, incrementalPredicates } = settings;
  // A declaration's name is checked where it is read.
  const name = parent || kind === "declaration" ? "" : written(proto.target);
  const texts = [name, uniqueKey, partitionBy, updatePartitionFilter, incrementalPredicates];
  texts.push(check?.unique_key, check?.row_conditions, proto.tags);
  texts.push(settings.columns?.map((column) => column.bigqueryPolicyTags));
  for (const options of [settings.additionalOptions, settings.iceberg]) {
    if (options) texts.push(Object.values(options));
  }
  doubtWords(texts.join("\n"), [place.line], action);
}

function draftOf(action) {
  const { kind, parent, place, proto, session } = action;
  const isForeign = action.isGuess || action.isJustInTime || action.unsupportedType;
  const hasSql = kind !== "declaration" && !parent && !isForeign;
  const { where, ...sql } = hasSql ? evaluated(action) : {};
  if (action.interrupted) addWrittenRefs(action);
  const settings = settingsOf(action);
  checkConfig(action, settings);
  const { dependencies, ...edges } = edgesOf(action, settings.dependOnDependencyAssertions);
  const { projectConfig } = session;
  if (!proto.target.schema && (kind !== "operations" || settings.hasOutput) && !isForeign) {
    action.block("There is no dataset: set defaultDataset, or pass --default-schema.");
  }
  const isOff = parent?.proto.disabled || (kind === "assertion" && projectConfig.disableAssertions);
  return {
    action: {
      target: safeTarget(action, !parent),
      kind: action.kind,
      unsupported_type: action.unsupportedType,
      file: proto.fileName,
      line: proto.fileName === place.file ? place.line : 1,
      dependencies,
      tags: [...new Set(parent ? [...parent.proto.tags, ...proto.tags] : proto.tags)],
      disabled: Boolean(settings.disabled || isOff),
      statements: sql.statements,
      incremental: sql.incremental,
      check: parent && { table: safeTarget(parent), ...action.check },
      protected: settings.protected,
      materialized: settings.materialized,
      has_output: settings.hasOutput,
      hermetic: settings.hermetic,
      unique_key: settings.uniqueKey,
      on_schema_change: settings.onSchemaChange,
      schema_change_unstated: kind === "incremental" && !settings.onSchemaChange,
      incremental_strategy: settings.incrementalStrategy,
      partition_by: settings.partitionBy,
      cluster_by: settings.clusterBy,
      update_partition_filter: settings.updatePartitionFilter,
      incremental_predicates: settings.incrementalPredicates,
      require_partition_filter: settings.requirePartitionFilter,
      partition_expiration_days: settings.partitionExpirationDays,
      additional_options: settings.additionalOptions,
      iceberg: settings.iceberg && icebergOf(action, settings.iceberg),
      preserve_governance_controls: settings.preserveGovernanceControls,
      reservation: settings.reservation,
      description: settings.description,
      labels: settings.labels,
      columns: settings.columns?.map(({ path, description, bigqueryPolicyTags }) => ({
        path,
        description,
        policy_tags: bigqueryPolicyTags,
      })),
    },
    where: where?.text ? where : undefined,
    ...edges,
    may_be_assertion: action.mayBeAssertion,
    has_lost_ref: action.hasLostRef || action.isJustInTime,
    problems: action.problems,
  };
}

exports.draftOf = draftOf;
