// The objects that publish(), operate(), assert() and declare() return.
//
// Their settings lie in `proto`, and their SQL in `contextable...`, under Dataform's names,
// because published packages read and change both.

const { written } = require("./catalog");
const { KEYS, TABLES, readConfig } = require("./config");
const { Rejection, caller, problemOf } = require("./problems");
const { unset } = require("./unset");

// A declaration's name may hold these, as in "events_*". The name of its assertion may not.
const NOT_IN_NAME = /[*.]/g;
const DESCRIBING = ["description", "columns", "metadata", "reservation"];

/** Something that a file defines, and that gathers its own errors and warnings. */
class Definition {
  constructor(session, place) {
    this.session = session;
    this.place = place;
    this.problems = [];
    // What is being loaded when it is made: if that fails, this may be left half done.
    this.entry = session.entry;
    this.maker = session.current;
  }

  fail(message, details = {}) {
    this.problems.push({ ...(caller() ?? this.place), message, ...details });
  }

  warn(message, details = {}) {
    this.fail(message, { ...details, severity: "warning" });
  }

  /** Tell whether a setting has no value, which may be a slip. */
  lacks(key, value, part) {
    if (value != null) return false;
    for (const found of unset(this.session, key, value, part)) this.fail(found.message, found);
    return true;
  }

  /** Return what `work` does, or note what it throws. */
  attempt(work) {
    try {
      return work();
    } catch (error) {
      this.problems.push(problemOf(error, this.place));
      this.interrupted = true;
      return undefined;
    }
  }

  getFileName() {
    return this.proto.fileName;
  }

  getTarget() {
    return { ...this.proto.target };
  }
}

class Action extends Definition {
  constructor(session, place, type) {
    super(session, place);
    const { defaultDatabase, defaultSchema, assertionSchema } = session.projectConfig;
    const schema = (type === "assertion" && assertionSchema) || defaultSchema;
    this.kind = type;
    this.keysGiven = new Set();
    this.builtInAssertions = [];
    this.proto = {
      target: { database: defaultDatabase, schema, name: "" },
      fileName: place.file,
      tags: [],
      dependencyTargets: [],
      disabled: false,
      actionDescriptor: {},
      bigquery: {},
    };
  }

  config(config) {
    const settings = readConfig(config, this);
    for (const [key, value] of settings) {
      if (value !== false && value.length !== 0) this.keysGiven.add(key);
      if (key !== "assertions") this.set(key, value);
    }
    // Built-in assertions are named after the table, so they come last.
    if (settings.has("assertions")) this.set("assertions", settings.get("assertions"));
    return this;
  }

  set(key, value) {
    const { proto } = this;
    if (key === "name" || key === "schema" || key === "database") this.setTargetPart(key, value);
    else if (key === "assertions" && this.kind !== "assertion") this.addAssertions(value);
    else if (key === "tags") proto.tags = [...proto.tags, ...value];
    else if (key === "dependencies") proto.dependencyTargets.push(...value);
    else if (DESCRIBING.includes(key)) (proto.actionDescriptor ??= {})[key] = value;
    else if (KEYS.get(key)[2]) (proto.bigquery ??= {})[key] = value;
    else if (key !== "type") proto[key] = value;
  }

  addAssertions({ uniqueKey = [], uniqueKeys = [], nonNull = [], rowConditions = [] }) {
    if (uniqueKey.length && uniqueKeys.length) {
      this.fail("assertions takes uniqueKey or uniqueKeys, not both.", { near: "uniqueKeys" });
    }
    const keys = uniqueKey.length ? [uniqueKey] : uniqueKeys;
    keys.forEach(
      (key, i) => key.length && this.addAssertion(`uniqueKey_${i}`, { unique_key: key })
    );
    const conditions = [...rowConditions, ...nonNull.map((column) => `${column} IS NOT NULL`)];
    if (conditions.length) this.addAssertion("rowConditions", { row_conditions: conditions });
  }

  addAssertion(ending, check) {
    const { schema, name } = this.proto.target;
    const prefix = this.session.projectConfig.builtinAssertionNamePrefix;
    const assertion = new Assertion(this.session, this.place);
    assertion.shortName = `${name}_assertions_${ending}`;
    const stem = `${prefix ? `${prefix}_` : ""}${schema}_${assertion.shortName}`;
    assertion.proto.target.name = stem.replace(NOT_IN_NAME, "_");
    assertion.proto.parentAction = this.proto.target;
    Object.assign(assertion, { parent: this, check });
    this.builtInAssertions.push(assertion);
    this.session.actions.push(assertion);
  }

  setTargetPart(key, value) {
    // A project that belongs to a domain is written "example.com:project".
    const isDotted = value.slice(key === "database" ? value.indexOf(":") + 1 : 0).includes(".");
    if (isDotted && this.kind !== "declaration") {
      const advice = "Give the name, the schema and the database each under its own key.";
      this.fail(`The ${key} "${value}" holds a dot. ${advice}`, { near: value });
    }
    if (value) this.proto.target[key] = value;
  }

  disabled(disabled = true) {
    return this.config({ disabled });
  }

  setDependOnDependencyAssertions(dependOnDependencyAssertions) {
    return this.config({ dependOnDependencyAssertions });
  }

  /** Let the project compile, as it does with Dataform, and this action fail when it is run. */
  block(reason) {
    this.warn(`${reason} This action fails when it is run.`, { blocks: true });
    return this;
  }

  jitCode() {
    this.isJustInTime = true;
    return this.block("Just-in-time code is unsupported.");
  }
}

/** Give a class one chained method for each of these keys. */
function chain(Class, keys) {
  for (const key of keys) {
    Class.prototype[key] = function (value) {
      return this.config({ [key]: value });
    };
  }
}

class Table extends Action {
  constructor(session, place) {
    super(session, place, "view");
    this.proto.type = "view";
    this.contextablePreOps = [];
    this.contextablePostOps = [];
  }

  set(key, value) {
    if (key === "type") this.setType(value);
    else if (key === "preOperations") this.preOps(value);
    else if (key === "postOperations") this.postOps(value);
    else super.set(key, value);
  }

  setType(type) {
    if (TABLES.includes(type)) this.kind = this.proto.type = type;
    else this.fail(`"${type}" is not a type of table.`, { near: type, word: type, known: TABLES });
  }

  query(query) {
    this.contextableQuery = query;
    return this;
  }

  where(where) {
    this.contextableWhere = where;
    return this;
  }

  preOps(statements) {
    this.lacks("preOperations", statements);
    this.contextablePreOps.push(statements);
    return this;
  }

  postOps(statements) {
    this.lacks("postOperations", statements);
    this.contextablePostOps.push(statements);
    return this;
  }

  protected(isProtected = true) {
    return this.config({ protected: isProtected });
  }

  /** As in Dataform, these options replace the earlier ones. */
  bigquery(bigquery) {
    if (Object.values(bigquery ?? {}).some(Boolean)) this.proto.bigquery = {};
    return this.config({ bigquery });
  }
}

class Operation extends Action {
  constructor(session, place) {
    super(session, place, "operations");
    // Packages tell an operation by this.
    this.proto.queries = [];
  }

  queries(queries) {
    this.contextableQueries = queries;
    return this;
  }
}

class Assertion extends Action {
  constructor(session, place) {
    super(session, place, "assertion");
  }

  query(query) {
    this.contextableQuery = query;
    return this;
  }
}

class Declaration extends Action {
  constructor(session, place) {
    super(session, place, "declaration");
  }

  config(config) {
    super.config(config);
    if (!this.proto.target.name) throw new Rejection("A declaration needs a name.");
    return this;
  }
}

chain(Action, ["tags", "dependencies", "description", "columns", "database", "schema", "hermetic"]);
chain(Table, ["type", "uniqueKey", "materialized", "assertions"]);
chain(Operation, ["hasOutput"]);

const classOf = (type) =>
  ({ operations: Operation, assertion: Assertion, declaration: Declaration })[type] ?? Table;

/** Rename built-in assertions of different tables that would have one name. */
function keepAssertionsApart({ actions, projectConfig }) {
  const builtIn = actions.filter((action) => action.parent);
  for (const namesakes of Map.groupBy(builtIn, ({ proto }) => written(proto.target)).values()) {
    const tables = namesakes.map(({ parent }) => parent.proto.target);
    if (new Set(tables.map(written)).size < 2) continue;
    const inOneProject = tables.every(({ database }) => database === tables[0].database);
    namesakes.forEach((assertion, i) => {
      const { database, schema, name } = tables[i];
      const project = inOneProject ? "" : String(database).replace(/\W/g, "_");
      const parts = [projectConfig.builtinAssertionNamePrefix, project, schema, name];
      const ending = assertion.shortName.slice(assertion.shortName.lastIndexOf("_assertions_"));
      const stem = parts.filter(Boolean).join("__").replace(NOT_IN_NAME, "_");
      assertion.proto.target.name = stem + ending;
    });
  }
}

module.exports = { Assertion, Definition, Operation, Table, classOf, keepAssertionsApart };
