// The `ctx` that an action's SQL is evaluated with.

const { Rejection } = require("./problems");
const { NEEDS_BRACKETS } = require("./slips");
const { Misfit, reference } = require("./values");

// What `ctx` passes on to its action. Each gives "", so that it can stand in a placeholder.
const SETTERS = ["where", "preOps", "postOps", "disabled", "bigquery", "dependencies", "tags"];
SETTERS.push("type", "config", "hasOutput");

function referenceOf(given) {
  try {
    return reference(given.length === 1 ? given[0] : given);
  } catch (error) {
    if (!(error instanceof Misfit)) throw error;
    const got = given.map((value) => JSON.stringify(value) ?? typeof value).join(", ");
    throw new Rejection(`A ref must be ${error.message}, and is (${got}).`);
  }
}

class Context {
  #action;

  /** These are closures, so that they work when they are taken out of `ctx`. */
  constructor(action, isIncremental = false) {
    const { session } = action;
    const target = () => session.finalTarget(action);
    this.#action = action;
    this[action.kind === "operations" ? "operation" : "table"] = action;
    this.ref = (...given) => session.sqlName(session.depend(action, referenceOf(given)), action);
    this.resolve = (...given) => session.resolve(...given);
    this.self = () => session.sqlName(action, action);
    this.name = () => target().name;
    this.schema = () => target().schema;
    this.database = () => target().database;
    this.incremental = () => isIncremental;
    // Dataform's context has it too, by accident, and code that reads it would append all rows.
    this.isIncremental = isIncremental;
    this.when = (condition, ifTrue, ifFalse = "") => {
      if (condition === this.incremental)
        throw new Rejection(NEEDS_BRACKETS.message, NEEDS_BRACKETS);
      return condition ? ifTrue : ifFalse;
    };
  }

  apply(contextable) {
    return typeof contextable === "function" ? contextable(this) : contextable;
  }

  static {
    for (const setter of SETTERS) {
      this.prototype[setter] = function (...given) {
        this.#action[setter](...given);
        return "";
      };
    }
  }
}

/** A context in which every ref is `inputFor` it, and nothing changes the action. */
function testContext(action, inputFor, isIncremental = false) {
  const ctx = new Context(action, isIncremental);
  ctx.ref = ctx.resolve = (...given) => inputFor(referenceOf(given));
  for (const name of [...SETTERS, "self", "name", "schema", "database"]) ctx[name] = () => "";
  return ctx;
}

module.exports = { Context, referenceOf, testContext };
