// One compilation: load the includes and the definitions, then evaluate every action and test.

const { keepAssertionsApart } = require("./actions");
const { defineListed } = require("./actions_yaml");
const { Catalog } = require("./catalog");
const { TABLES } = require("./config");
const { draftOf } = require("./drafts");
const globals = require("./globals");
const host = require("./host");
const { forgetUnused, watchLosses } = require("./losses");
const { Modules } = require("./modules");
const path = require("./path");
const { problemOf } = require("./problems");
const { addUnknown, keepGuessesApart, salvage } = require("./salvage");
const { API, Session } = require("./session");
const { RESPELT_GLOBALS, respelt, restored } = require("./slips");
const { runSqlx } = require("./sqlx");
const { watchMisses } = require("./unset");

const CORE_VERSION = "3.0.62";
const EVALUATION_ORDER = [TABLES, ["operations"], ["assertion"], ["declaration"]];
const { stringify } = JSON;

/** Make each include a global. Using one that is broken throws its error again. */
function bindIncludes(session, files) {
  const names = [];
  for (const file of files) {
    const { name } = path.parse(file);
    if (API.includes(name) || name === "dataform") continue;
    const open = { configurable: true, enumerable: true };
    Reflect.defineProperty(globalThis, name, {
      ...open,
      get: () => session.modules.load(file),
      set: (value) => Object.defineProperty(globalThis, name, { ...open, value, writable: true }),
    });
    names.push(name);
  }
  return names;
}

function load(session, file, includeNames) {
  host.workingOn((session.entry = file));
  try {
    if (!file.endsWith(".yaml")) return void session.modules.load(file);
    const problem = defineListed(session, file);
    if (problem) addUnknown(session, problem, file);
  } catch (error) {
    const problem = problemOf(error, { file, line: 1 });
    session.report(problem);
    if (file.startsWith("definitions/")) salvage(session, problem, file, includeNames);
  }
}

function evaluateAll(session) {
  keepGuessesApart(session);
  keepAssertionsApart(session);
  session.catalog = new Catalog(session.actions);
  const each = (definitions, evaluate) =>
    definitions.map((definition) => {
      host.workingOn(definition.place.file);
      session.current = definition;
      session.lineMaps.clear();
      return evaluate(definition);
    });
  const evaluated = new Set();
  const drafts = EVALUATION_ORDER.flatMap((kinds) =>
    each(
      session.actions.filter((action) => kinds.includes(action.kind)),
      (action) => (evaluated.add(action), draftOf(action))
    )
  );
  const tests = each(session.tests, (test) => test.draft());
  for (const { place, maker } of session.actions.filter((action) => !evaluated.has(action))) {
    const message = "An action that is defined while SQL is evaluated would be left out.";
    (maker ?? session).problems.push({ ...place, message, advice: "Define it in a .js file." });
  }
  return { drafts, tests };
}

/** JSON that is valid UTF-8, even where the project has cut a character in two. */
function wellFormed(result) {
  const json = stringify(result);
  if (!/\\ud[89a-f]/.test(json)) return json;
  return stringify(result, (_, value) =>
    typeof value === "string" ? value.toWellFormed() : value
  );
}

function evaluate({ config, files, includes, definitions, now, memory_bytes, doubt }, ask) {
  const seen = globals.install(now, memory_bytes);
  const vars = { read: Object.create(null), are_listed: false };
  const session = new Session(config, vars);
  const builtIn = new Map([
    ["path", path],
    ["node:path", path],
    ["@dataform/core", { session, version: CORE_VERSION }],
  ]);
  session.modules = new Modules(files, ask, builtIn, (...given) => runSqlx(session, ...given));
  globalThis.dataform = session;
  for (const name of API) globalThis[name] = session[name].bind(session);
  const includeNames = bindIncludes(session, includes);
  watchLosses(session);
  if (doubt === "unset") watchMisses(session, includeNames);
  for (const file of [...includes, ...definitions]) load(session, file, includeNames);
  const { drafts, tests } = evaluateAll(session);
  forgetUnused([session, ...drafts], drafts);
  const { problems } = session;
  return { drafts, tests, problems, vars, log: seen.log, reads_clock: seen.readsClock };
}

/** A request with a `doubt` is for the second evaluation of slips.js or of unset.js. */
function compile(request) {
  if (request.doubt !== "word") return wellFormed(evaluate(request, host.ask));
  Object.assign(globalThis, RESPELT_GLOBALS);
  const ask = (question) => respelt(host.ask(restored(question)));
  return wellFormed(restored(evaluate(respelt(request), ask)));
}

exports.compile = compile;
