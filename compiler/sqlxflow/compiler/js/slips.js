// Finds JavaScript's words for a missing value in SQL, where `country = 'undefined'` would run.
//
// A project may also write such a word on purpose, so to find one is only a doubt. It is settled
// by a second evaluation in which the project's files spell those words otherwise: a word that is
// still there has come from JavaScript itself. compiler/drafts.py compares the two.

const { SQL_PIECE, isComment } = require("./lines");

const WORD = /(?i:undefined|\[object (?:Object|Promise|Map|Set)\])|Invalid Date|\bNaN\b/;
// Code that tests for a word, as in `typeof x === "undefined"`, needs it as it is.
const TESTED = /(?:==|typeof[^\n=]{1,80}!=|\bcase)\s?["'`]/;
const TESTING = /["'`]\s?(?:==|!==|!=\s?typeof)/;
const SLIP = new RegExp(
  `(?=${WORD.source})(?<!${TESTED.source})(?:${WORD.source})(?!${TESTING.source})`,
  "g"
);
const UNCALLED = new RegExp(
  String.raw`(?:\$\{\s*!?|\bctx\.)incremental\s*(?:\?(?![.?])|&&)` +
    String.raw`|when\(\s*!(?:ctx\.)?incremental\s*,|\bif\s*\(!?ctx\.incremental\)`
);
const NAME_OF_TYPE = /\btypeof\s+[\w.$]+\s*[,}\]]/;

/** The problem of a placeholder that gave `word`. It is only a warning in a disabled action. */
function slip(word, file, line, doubt = "", part = "") {
  return {
    message: `A placeholder has no proper value, so the SQL would get ${part}the text "${word}".`,
    advice: "Check the spelling of its names, and give each var a default.",
    ...{ file, line, lacks_value: true, doubt },
  };
}

function uncalled(file, line) {
  const message = "This placeholder is a function, so the SQL would get its code as text.";
  return { message, advice: "Call it, with ().", file, line };
}

const NEEDS_BRACKETS = {
  message: "incremental is a function, so without () it is true in a first build too.",
  advice: "Write incremental().",
};

function checkIncremental({ session, proto }) {
  const { file, text } = session.modules.source(proto.fileName);
  // A file that calls it somewhere may have given its name to the result.
  const isBare = file.endsWith(".sqlx") && !/\bincremental\s*[(=]/.test(text);
  (UNCALLED.test(text) ? text.split("\n") : []).forEach((row, i) => {
    const [found] = row.replace(/(?:^|\s)\/\/.*/, "").match(UNCALLED) ?? [];
    if (found && !row.includes("incremental(") && (isBare || found.includes("ctx.")))
      session.report({ ...NEEDS_BRACKETS, file, line: i + 1 });
  });
}

/** Doubt each such word outside comments. `lines` maps the text's lines to the owner's file. */
function doubtWords(text, lines, { session, proto }) {
  if (!WORD.test(text)) return;
  const source = session.modules.source(proto.fileName).text;
  if (NAME_OF_TYPE.test(source)) return;
  const code = text.replace(SQL_PIECE, (piece) =>
    isComment(piece) ? piece.replace(/./g, " ") : piece
  );
  const [written, given] = [source, text].map((each) => each.split("\n"));
  code.split("\n").forEach((row, i) => {
    const [word] = row.match(SLIP) ?? [];
    const line = lines[i] ?? lines[0];
    // Most are plain SQL, which needs no second evaluation.
    if (!word || written[line - 1] === given[i]) return;
    session.report(slip(word, proto.fileName, line, "word"));
  });
}

/** Make a function that edits every text in some JSON, its keys too. */
const throughout = (edit) =>
  function edited(value) {
    if (typeof value === "string") return edit(value);
    if (Array.isArray(value)) return value.map(edited);
    if (typeof value !== "object" || !value) return value;
    return Object.fromEntries(Object.entries(value).map(edited));
  };

const respelt = throughout((text) => text.replace(SLIP, (word) => `${word[0]}x${word.slice(1)}`));
const restored = throughout((text) => text.replace(/(?<=u)x(?=ndefined)|(?<=N)x(?=aN)/gi, ""));
// Code is respelt along with strings, since a function's code may become SQL.
const RESPELT_GLOBALS = respelt({ undefined, NaN });

module.exports = {
  ...{ NEEDS_BRACKETS, RESPELT_GLOBALS },
  ...{ checkIncremental, doubtWords, respelt, restored, slip, uncalled },
};
