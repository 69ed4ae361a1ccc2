// Finds a missing value that never shows in the SQL: it is sliced or hashed, or join() drops it.
//
// Each is a doubt, which the second evaluation of slips.js or of unset.js settles.

const { caller, callerOf } = require("./problems");
const { slip } = require("./slips");
const { dropped } = require("./unset");

const SLICING = ["slice", "substring", "substr", "at", "charAt"];
const HASHING = ["charCodeAt", "codePointAt"];
// To watch these methods slows the compiler's own calls too, so most projects are spared it.
const MAY_SLICE = new RegExp(`\\.(?:${[...SLICING, ...HASHING].join("|")})\\(|Buffer|require\\(["'][^.]`);
// A longer text is SQL or a file, and searching it at each call would be slow.
const LONGEST = 2000;

function watch(holder, name, look) {
  const real = holder[name];
  const value = function watched(...given) {
    const result = real.apply(this, given);
    look(this, given, result, watched);
    return result;
  };
  Object.defineProperty(holder, name, { value });
}

function watchLosses(session) {
  const texts = Array.from(session.modules.files.values(), ({ text = "" }) => text);
  const report = (called, problem) => {
    const place = callerOf(called);
    if (place) problem(caller() ?? place).forEach((each) => session.report(each));
  };
  const cut = (text, result, called) => {
    if (typeof text !== "string" || text.length > LONGEST || !text.includes("undefined")) return;
    if (!String(result).includes("undefined"))
      report(called, ({ file, line }) => [slip("undefined", file, line, "word", "a piece of ")]);
  };
  if (texts.some((text) => MAY_SLICE.test(text))) {
    for (const name of SLICING)
      watch(String.prototype, name, (text, _, result, called) => cut(text, result, called));
    for (const name of HASHING)
      watch(String.prototype, name, (text, [at], _, called) => at || cut(text, "", called));
    watch(Buffer, "from", (_, [text], __, called) => cut(text, "", called));
  }
  if (!texts.some((text) => text.includes(".join("))) return;
  // Between blanks, a missing piece is an optional clause.
  watch(Array.prototype, "join", (items, [mark = ","], joined, called) => {
    if (!Array.isArray(items) || !/\S/.test(mark) || !items.some((item) => item == null)) return;
    report(called, (place) => dropped(session, items).map((each) => ({ ...each, ...place, joined })));
  });
}

/** A joined text may be only for a log or a cache. `owners` are the drafts, and the session. */
function forgetUnused(owners, drafts) {
  let all;
  const isUsed = ({ joined }) =>
    joined === undefined ||
    (all ??= JSON.stringify(drafts.map(({ action }) => action)).toLowerCase()).includes(
      JSON.stringify(joined).slice(1, -1).toLowerCase()
    );
  for (const owner of owners) owner.problems &&= owner.problems.filter(isUsed);
}

module.exports = { forgetUnused, watchLosses };
