// Errors and warnings, and the places in the project's files that they point at.
//
// A problem is {message, file, line}. compiler/problems.py lists what else it may hold.

const FRAME = /^\s+at (?:.* \()?project:(\d+):(\d+):\d+\)?$/gm;
const scripts = [];

/** An error whose message is complete, with more fields for its problem. */
class Rejection extends Error {
  constructor(message, details = {}) {
    super(message);
    this.details = details;
  }
}

/** Evaluate code from a file. `lines()` gives the file's line for each of the code's. */
function evaluate(code, file, lines = null) {
  scripts.push({ file, lines });
  try {
    return (0, eval)(`${code}\n//# sourceURL=project:${scripts.length - 1}`);
  } catch (error) {
    // V8 gives the position of a syntax error only to its embedder.
    throw new Rejection(String(error), { file, line: 1, unparsed: code, lines: lines?.() });
  }
}

/** The places on an error's stack, innermost first. */
function placesOf(error) {
  return Array.from(String(error?.stack).matchAll(FRAME), ([, script, line]) => {
    const { file, lines } = scripts[script];
    return { file, line: lines ? (lines()[line - 1] ?? 1) : Number(line) };
  });
}

const isInstalled = (file) => /(?:^|\/)node_modules\//.test(file);
const isDefinition = ({ file }) => file.startsWith("definitions/") && !isInstalled(file);

/** The place in definitions/ from which the running code was reached. */
const caller = () => placesOf(new Error()).find(isDefinition);

/** The place that called `callee`, if it is in one of the project's files. */
function callerOf(callee) {
  const [trace, { stackTraceLimit }] = [Object.create(null), Error];
  Error.stackTraceLimit = 1;
  Error.captureStackTrace(trace, callee);
  Error.stackTraceLimit = stackTraceLimit;
  return placesOf(trace)[0];
}

/** Point at the innermost of the user's own files, and name the definition that led there. */
function problemOf(error, fallback) {
  if (error?.details?.isPinned) return error.details;
  const places = placesOf(error);
  const details = error instanceof Rejection ? error.details : {};
  if (details.file) places.unshift({ file: details.file, line: details.line });
  const own = places.find(({ file }) => !isInstalled(file));
  const place = details.file ? places[0] : (own ?? fallback);
  const origin = places.find(isDefinition) ?? fallback;
  const notes = [];
  if (places[0] && places[0] !== place) notes.push(`in ${places[0].file}:${places[0].line}`);
  if (origin.file !== place.file) notes.push(`reached from ${origin.file}:${origin.line}`);
  const message = error instanceof Rejection ? error.message : described(error);
  const hints = error instanceof Error ? undefinedName(message) : { near: "throw" };
  return { ...hints, ...details, ...place, message, note: notes.join(", ") };
}

/** Fix the place of an error in a shared file, so that all who load it report one problem. */
function pinned(error, file) {
  if (isInstalled(file) || error?.details?.isPinned) return error;
  const problem = problemOf(error, { file, line: 1 });
  const note = problem.note.replace(/(?:, )?reached from .*/, "");
  return new Rejection(problem.message, { ...problem, note, isPinned: true });
}

function described(thrown) {
  const isData = typeof thrown === "object" && !(thrown instanceof Error);
  try {
    return isData ? JSON.stringify(thrown) : String(thrown);
  } catch {
    return "Something that is not an error was thrown.";
  }
}

function undefinedName(message) {
  const word = /^ReferenceError: (\S+) is not defined$/.exec(message)?.[1];
  const inSqlx = ["ref", "resolve", "self", "when", "incremental", "schema", "database"];
  if (inSqlx.includes(word)) {
    return {
      advice: `It exists in a .sqlx file's SQL and js blocks, and elsewhere as ctx.${word}.`,
    };
  }
  return word ? { word, known: [...Object.keys(globalThis), ...inSqlx] } : {};
}

module.exports = { Rejection, caller, callerOf, evaluate, isInstalled, problemOf, pinned };
