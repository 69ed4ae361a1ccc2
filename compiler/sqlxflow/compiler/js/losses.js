// Finds a missing value that never shows in the SQL: it is sliced or hashed, or join() drops it.
//
// Each is a doubt, which the second evaluation of slips.js or of unset.js settles.

const { caller, callerOf } = require("./problems");
const { slip } = require("./slips");
const { dropped } = require("./unset");

const SLICING = ["slice", "substring", "substr", "at", "charAt"];
const HASHING = ["charCodeAt", "codePointAt"];
// To watch these methods slows the compiler's own calls too, so most projects are spared it.
const MAY_SLICE = new RegExp(
  String.raw`\.(?:${[...SLICING, ...HASHING].join("|")})\(|Buffer|require\(["'][^.]`
);
const WORD = "undefined";
// A longer text is SQL or a file, and searching it at each call would be slow.
const LONGEST = 2000;

const hasWord = (text) => typeof text === "string" && text.length <= LONGEST && text.includes(WORD);

/** `find` gives the problems of one call. It may `repeat` that call on another value. */
function watch(session, holder, name, find) {
  const real = holder[name];
  function value(...given) {
    const result = real.apply(this, given);
    const problems = find(this, given, result, (other) => real.apply(other, given));
    const own = problems?.length && callerOf(value);
    const line = own && session.modules.source(own.file).text.split("\n")[own.line - 1];
    // `typeof` gives the word on purpose.
    if (own && !/\btypeof\b/.test(line))
      for (const problem of problems) session.report({ ...problem, ...(caller() ?? own) });
    return result;
  }
  Object.defineProperty(holder, name, { value });
}

const piece = () => [slip(WORD, "", 0, "word", "a piece of ")];

function sliced(text, _, result, repeat) {
  if (!hasWord(text) || hasWord(result)) return null;
  return repeat(text.replaceAll(WORD, "#".repeat(WORD.length))) !== result && piece();
}

function watchLosses(session) {
  const texts = Array.from(session.modules.files.values(), ({ text = "" }) => text);
  if (texts.some((text) => MAY_SLICE.test(text))) {
    for (const name of SLICING) watch(session, String.prototype, name, sliced);
    for (const name of HASHING)
      watch(session, String.prototype, name, (text, [at]) => !at && hasWord(text) && piece());
    watch(session, Buffer, "from", (_, [text]) => hasWord(text) && piece());
  }
  if (!texts.some((text) => text.includes(".join("))) return;
  watch(session, Array.prototype, "join", (items, [mark = ","], joined) => {
    const hasGap = Array.isArray(items) && items.some((item) => item == null);
    // Between blanks, a missing piece is an optional clause.
    return hasGap && /\S/.test(mark) && dropped(session, items).map((each) => ({ ...each, joined }));
  });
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
