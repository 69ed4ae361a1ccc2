// Finds a missing value that never shows in the SQL: it is sliced or hashed, or join() drops it.
//
// Each is a doubt, which the second evaluation of slips.js or of unset.js settles.

const { caller, callerOf } = require("./problems");
const { slip } = require("./slips");
const { dropped } = require("./unset");

const SLICING = ["slice", "substring", "substr", "at", "charAt"];
const HASHING = ["charCodeAt", "codePointAt"];
const PACKAGE = /require\(["'](?!\.|includes)/;
const WORD = "undefined";
// A longer text is SQL or a file, and searching it at each call would be slow.
const LONGEST = 2000;

const hasWord = (text) => typeof text === "string" && text.length <= LONGEST && text.includes(WORD);

/** `find` gives the problems of one call that `isOdd`, and may `repeat` it on another value. */
function watch(session, holder, name, isOdd, find) {
  const real = holder[name];
  function value(first, second) {
    const result = real.call(this, first, second);
    const own = isOdd(this, first) && callerOf(value);
    // `typeof` gives the word on purpose.
    if (!own || /\btypeof\b/.test(session.modules.source(own.file).text.split("\n")[own.line - 1]))
      return result;
    for (const problem of find(this, result, (other) => real.call(other, first, second)))
      session.report({ ...problem, ...(caller() ?? own) });
    return result;
  }
  Object.defineProperty(holder, name, { value });
}

const piece = () => [slip(WORD, "", 0, "word", "a piece of ")];

function sliced(text, result, repeat) {
  const cutsWord = repeat(text.replaceAll(WORD, "#".repeat(WORD.length))) !== result;
  return cutsWord && !hasWord(result) ? piece() : [];
}

// Between blanks, a missing piece is an optional clause.
const hasGap = (items, mark = ",") =>
  Array.isArray(items) && (items.includes(undefined) || items.includes(null)) && /\S/.test(mark);

function watchLosses(session) {
  const texts = Array.from(session.modules.files.values(), ({ text = "" }) => text);
  // To watch a method slows the compiler's own calls too. A package that hashes is not read yet.
  const isUsed = (name) => texts.some((text) => text.includes(`.${name}(`));
  const hasPackage = texts.some((text) => PACKAGE.test(text));
  for (const name of SLICING.filter(isUsed))
    watch(session, String.prototype, name, hasWord, sliced);
  for (const name of HASHING.filter((name) => hasPackage || isUsed(name)))
    watch(session, String.prototype, name, (text, at) => !at && hasWord(text), piece);
  watch(session, Buffer, "from", (_, text) => hasWord(text), piece);
  if (isUsed("join"))
    watch(session, Array.prototype, "join", hasGap, (items, joined) =>
      dropped(session, items).map((each) => ({ ...each, joined }))
    );
}

/** A joined text may be only for a log or a cache. `owners` are the drafts, and the session. */
function forgetUnused(owners, drafts) {
  const asText = (value) => JSON.stringify(value).slice(1, -1).toLowerCase();
  let all;
  const isUsed = ({ joined }) =>
    joined === undefined ||
    (all ??= asText(drafts.map(({ action }) => action))).includes(asText(joined));
  for (const owner of owners) owner.problems &&= owner.problems.filter(isUsed);
}

module.exports = { forgetUnused, watchLosses };
