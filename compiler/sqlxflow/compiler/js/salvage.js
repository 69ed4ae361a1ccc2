// Keeps a broken file in the graph, with what its text still tells, so that it fails in its place.

const { classOf } = require("./actions");
const { written } = require("./catalog");
const { TYPES } = require("./config");
const { nameOfFile } = require("./source");

const QUOTED = String.raw`["'\x60]([^"'\x60$\n]+)["'\x60]`;
const LITERAL_REF = new RegExp(
  String.raw`\bref\s*\((\s*${QUOTED}\s*(?:,\s*${QUOTED}\s*){0,2})\)`,
  "g"
);
const DEFINITION = new RegExp(
  String.raw`\b(?:(publish|operate|assert)\s*\(|(declare)\s*\(\s*\{[^{}]{0,500}?\bname\s*:)\s*${QUOTED}\s*[,)}]`,
  "g"
);
const TYPE_OF_CALL = {
  publish: "table",
  operate: "operations",
  assert: "assertion",
  declare: "declaration",
};

const quotedIn = (text) => Array.from(text.matchAll(new RegExp(QUOTED, "g")), (found) => found[1]);

/** The text of a config's own keys, without the objects within it. */
function topLevelOfConfig(text) {
  const start = /\bconfig\s*\{/i.exec(text);
  if (!start) return null;
  let depth = 1;
  let kept = "";
  for (const piece of text.slice(start.index + start[0].length).split(/([{}])/)) {
    if (piece === "{") depth++;
    else if (piece === "}" && --depth === 0) break;
    else if (depth === 1) kept += piece;
  }
  return kept;
}

function addGuess(session, problem, file, type, config) {
  const Class = classOf(type);
  const action = new Class(session, { file, line: problem.file === file ? problem.line || 1 : 1 });
  action.config({ ...config, type });
  Object.assign(action, { isGuess: true, interrupted: true, problems: [problem] });
  session.actions.push(action);
  return action;
}

function salvageSqlx(session, problem, file) {
  const { text } = session.modules.source(file);
  const config = topLevelOfConfig(text);
  const value = (key) =>
    new RegExp(String.raw`\b(?:${key})["']?\s*:\s*${QUOTED}`).exec(config)?.[1];
  const name = value("name") ?? nameOfFile(file);
  const type = config === null && text ? "operations" : value("type");
  if (type === "test") {
    const test = session.define("test", { name }, { file, line: 1 });
    Object.assign(test, { isGuess: true, problems: [problem] });
    return;
  }
  const isKnown = TYPES.includes(type);
  const action = addGuess(session, problem, file, isKnown ? type : "operations", {
    name,
    schema: value("schema|dataset"),
    database: value("database|project"),
    tags: quotedIn(/\btags["']?\s*:\s*(\[[^\]]*|[^,\n]*)/.exec(config)?.[1] ?? ""),
  });
  action.mayBeAssertion = !isKnown;
}

/** A script that stopped may have left its actions half done, and others undefined. */
function salvageScript(session, problem, file, includes) {
  const { text } = session.modules.source(file);
  const made = session.actions.filter((action) => action.entry === file);
  const tests = session.tests.filter((test) => test.entry === file);
  for (const definition of [...made, ...tests]) definition.problems.push(problem);
  const names = new Set(made.map((action) => action.proto.target.name));
  const tags = Array.from(text.matchAll(/\btags\s*[:(]\s*\[([^[\]]*)/g), ([, list]) =>
    quotedIn(list)
  ).flat();
  for (const [, call, declare, name] of text.matchAll(DEFINITION)) {
    if (names.has(name)) continue;
    names.add(name);
    made.push(addGuess(session, problem, file, TYPE_OF_CALL[call ?? declare], { name, tags }));
  }
  const words = new Set(text.match(/\w+/g));
  const mayAssert =
    !text || ["assert", "assertion", "require", ...includes].some((word) => words.has(word));
  if (mayAssert || !made.length)
    addUnknown(session, problem, file, tags).mayBeAssertion = mayAssert;
}

/** Add an action that stands for whatever else a file was meant to define. */
function addUnknown(session, problem, file, tags = []) {
  const name = file.slice("definitions/".length).replace(/[./]/g, "_");
  const action = addGuess(session, problem, file, "operations", { name, tags });
  action.mayBeAssertion = true;
  return action;
}

function salvage(session, problem, file, includes) {
  if (file.endsWith(".sqlx")) salvageSqlx(session, problem, file);
  else salvageScript(session, problem, file, includes);
}

/** A guess at a target must not bring down, or be taken for, the action that really has it. */
function keepGuessesApart(session) {
  const guesses = session.actions.filter((action) => action.isGuess);
  if (!guesses.length) return;
  const nameOf = (action) => written(session.finalTarget(action));
  const taken = new Set(session.actions.filter((action) => !action.isGuess).map(nameOf));
  for (const guess of guesses) {
    const { target } = guess.proto;
    guess.guessedName = target.name;
    if (taken.has(nameOf(guess))) target.name += `_broken_${taken.size}`;
    taken.add(nameOf(guess));
  }
}

/** Add the refs that evaluation did not reach, and note if there may be more than can be read. */
function addWrittenRefs(action) {
  const { file } = action.place;
  const { catalog, modules } = action.session;
  if (!file.endsWith(".sqlx")) {
    action.hasLostRef = true;
    return;
  }
  const { text } = modules.source(file);
  const refs = [...text.matchAll(LITERAL_REF)];
  for (const [, parts] of refs) {
    const [name, schema, database] = quotedIn(parts).reverse();
    const found = catalog.find({ database, schema, name });
    if (found.length !== 1) action.hasLostRef = true;
    else if (found[0] !== action) (action.refs ??= []).push([found[0]]);
  }
  const mentions = text.match(
    action.isGuess ? /\b(?:ref|ctx|dependenc\w+)\b/g : /\b(?:ref|ctx)\b/g
  );
  if (!refs.length || mentions.length > refs.length) action.hasLostRef = true;
}

module.exports = { addUnknown, addWrittenRefs, keepGuessesApart, salvage };
