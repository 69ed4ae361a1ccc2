// The global `dataform`: the functions that define actions, and the list of what they defined.

const { Assertion, Operation, Table, classOf } = require("./actions");
const { Catalog, written } = require("./catalog");
const { TYPES } = require("./config");
const { referenceOf } = require("./context");
const path = require("./path");
const { Rejection, caller, problemOf } = require("./problems");
const { nameOfFile } = require("./source");
const { UnitTest } = require("./unit_tests");
const { watchedVars } = require("./unset");
const { isRecord } = require("./values");

const UNSUPPORTED = { notebook: "Notebooks", dataPreparation: "Data preparations" };
const API = [
  "publish",
  "operate",
  "assert",
  "declare",
  "test",
  "notebook",
  "jitData",
  "getContents",
];

class Session {
  constructor(projectConfig, varsSeen) {
    const { defaultDatabase, defaultSchema, assertionSchema } = projectConfig;
    this.rootDir = path.ROOT;
    this.vars = projectConfig.vars;
    // Dataform 2 calls it `config`.
    this.config = this.projectConfig = {
      ...projectConfig,
      defaultProject: defaultDatabase,
      defaultDataset: defaultSchema,
      defaultAssertionDataset: assertionSchema,
      projectSuffix: projectConfig.databaseSuffix,
      datasetSuffix: projectConfig.schemaSuffix,
      namePrefix: projectConfig.tablePrefix,
      vars: watchedVars(this, varsSeen),
    };
    this.actions = [];
    this.tests = [];
    this.problems = [];
    // The file being loaded, and then the action or test being evaluated.
    this.entry = "";
    this.current = null;
    // The lines of the SQL that SQLX has given for the current action, by its text. A block
    // may repeat a statement, so each text has a stack of maps, with the first on top.
    this.lineMaps = new Map();
    // These are set by `main`: the project's files, and all actions once they are defined.
    this.modules = null;
    this.catalog = null;
  }

  publish(name, queryOrConfig) {
    return this.#named(new Table(this, this.#here()), name, queryOrConfig, "query");
  }

  operate(name, queriesOrConfig) {
    return this.#named(new Operation(this, this.#here()), name, queriesOrConfig, "queries");
  }

  assert(name, queryOrConfig) {
    return this.#named(new Assertion(this, this.#here()), name, queryOrConfig, "query");
  }

  declare(config) {
    return this.define("declaration", config, this.#here());
  }

  notebook(config) {
    return this.define("notebook", config, this.#here());
  }

  test(name) {
    return this.define("test", { name }, this.#here());
  }

  /** Only just-in-time code reads this data, and such an action has an error of its own. */
  jitData() {}

  getContents(file) {
    const request = `./${file}`;
    if (!request.endsWith(".md"))
      throw new Rejection(`getContents reads only .md files, not "${file}".`);
    return this.modules.load(this.modules.find(request, this.#here().file)).contents;
  }

  sqlxAction(parts) {
    const { sqlxConfig: config, sqlContextable: statements, place = this.#here() } = parts;
    const made = this.define(config.type, config, place);
    made.problems.push(...(parts.problems ?? []));
    if (made.unsupportedType) return;
    const query = (ctx) => statements(ctx)[0];
    if (made instanceof Operation) made.queries(statements);
    else if (made instanceof UnitTest) made.expect(query);
    else made.query?.(query);

    const add = (method, block, owners, ...given) => {
      if (!given[0]) return;
      if (made[method]) made[method](...given);
      else made.fail(`${block} blocks belong only in ${owners}.`, { line: 1, near: block });
    };
    add("preOps", "pre_operations", "tables and views", parts.preOperationsContextable);
    add("postOps", "post_operations", "tables and views", parts.postOperationsContextable);
    add("where", "incremental_where", "incremental tables", parts.incrementalWhereContextable);
    for (const { refName, contextable } of parts.inputContextables) {
      add("input", "input", "tests", refName, contextable);
    }
  }

  /** Add an action or a test of any type. One that we cannot run is added as a failure. */
  define(type, config, place) {
    if (type === "test") {
      this.tests.push(new UnitTest(this, place).config(config));
      return this.tests.at(-1);
    }
    if (Object.hasOwn(UNSUPPORTED, type)) return this.#unsupported(type, config, place);
    if (!TYPES.includes(type)) {
      const hints = { ...place, near: "type", word: String(type), known: TYPES };
      throw new Rejection(`"${type}" is not a type of action.`, hints);
    }
    const action = new (classOf(type))(this, place);
    return this.#add(action.config(isRecord(config) ? { ...config, type } : config));
  }

  #unsupported(type, config, place) {
    const { name, filename = place.file, tags, dependencies, dependencyTargets, disabled } = config;
    const { schema, location, dataset = location, database, project } = config;
    const action = new Operation(this, place).config({
      ...{ name: name || nameOfFile(filename), hasOutput: true },
      ...{ schema, dataset, database, project, tags, dependencies, dependencyTargets, disabled },
    });
    action.unsupportedType = type;
    action.ipynb = () => action;
    return this.#add(action.block(`${UNSUPPORTED[type]} are unsupported.`));
  }

  #named(action, name, given, sqlSetter) {
    action.config(isRecord(given) ? { name, ...given } : { name });
    if (!action.proto.target.name) throw new Rejection("An action needs a name.");
    if (given && !isRecord(given)) action[sqlSetter](given);
    return this.#add(action);
  }

  #add(action) {
    this.actions.push(action);
    return action;
  }

  #here() {
    return caller() ?? this.current?.place ?? { file: this.entry, line: 1 };
  }

  report(problem) {
    (this.current ?? this).problems.push(problem);
  }

  compileError(error) {
    this.report(
      problemOf(error instanceof Error ? error : new Rejection(String(error)), this.#here())
    );
  }

  resolve(...given) {
    const asker = this.current ?? {
      fail(message, details) {
        throw new Rejection(message, details);
      },
    };
    const catalog = this.catalog ?? new Catalog(this.actions);
    return this.sqlName(catalog.one(referenceOf(given), asker), asker);
  }

  /** Record that `action` reads what a ref names, and return that. */
  depend(action, reference) {
    const found = this.catalog.one(reference, action);
    if (found) (action.refs ??= []).push([found, reference.includeDependentAssertions]);
    return found;
  }

  sqlName(action, asker) {
    if (!action) return "";
    if (action.kind === "operations" && !action.proto.hasOutput && !action.isGuess) {
      const { name } = action.proto.target;
      asker.fail(`The operation "${name}" makes no table to refer to. Give it hasOutput: true.`);
    }
    return `\`${written(this.finalTarget(action))}\``;
  }

  /** The target with the suffixes and the prefix, which leave declarations alone. */
  finalTarget(action) {
    const { database, schema, name } = action.proto.target;
    const target = {
      database: String(database || ""),
      schema: String(schema || ""),
      name: String(name),
    };
    if (action.kind === "declaration") return target;
    return {
      database: target.database && this.finalizeDatabase(database),
      schema: target.schema && this.finalizeSchema(schema),
      name: this.finalizeName(name),
    };
  }

  finalizeDatabase(database) {
    return joined(database, this.projectConfig.databaseSuffix);
  }

  finalizeSchema(schema) {
    return joined(schema, this.projectConfig.schemaSuffix);
  }

  finalizeName(name) {
    return joined(this.projectConfig.tablePrefix, name);
  }
}

const joined = (first, second) =>
  first && second ? `${first}_${second}` : String(first || second);

module.exports = { API, Session };
