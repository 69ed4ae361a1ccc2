// Keeps a negative var a number where it follows a minus sign: `10--5` would start a comment.

const { SQL_PIECE } = require("./lines");

/** Put a space between the two signs, but never in a string or in a comment that somebody wrote. */
function separateSigns(text, session) {
  const starts = (session.negativeVars ??= Object.values(session.vars)
    .filter((value) => /^-[\d.]/.test(value))
    .map((value) => `-${value}`));
  if (!starts.some((start) => text.includes(start))) return text;
  return text.replace(SQL_PIECE, (piece) => {
    const start = starts.find((found) => piece.startsWith(found));
    if (!start || isWritten(piece, start, session.modules.files.values())) return piece;
    return `- ${separateSigns(piece.slice(1), session)}`;
  });
}

/** Tell whether a file holds the comment, as far as its first placeholder or quote. */
function isWritten(comment, start, files) {
  for (const { text = "" } of files) {
    for (let at = 0; (at = text.indexOf(start, at) + 1); ) {
      const [written] = text.slice(at - 1, at + 200).split(/\$\{|["'`\\\r\n]/);
      if (comment.startsWith(written)) return true;
    }
  }
  return false;
}

module.exports = { separateSigns };
