// Builds SQL together with its line map: for each line, the line of the file that gave it.

const ESCAPES = { n: "\n", t: "\t", r: "\r" };
const SQL_PIECE =
  /(?:--|#).*|\/\*[^]*?(?:\*\/|$)|('''|""")(?:\\[^]|[^])*?(?:\1|$)|(['"`])(?:\\.|.)*?(?:\2|(?!.))|[^\s;'"`#/-]+|\S/g;

class MappedSql {
  text = "";
  lines = [];
  // A line belongs to whatever gave its first visible character.
  #blank = true;

  /** Add text that starts on `line`; each of its line breaks moves `step` lines on. */
  add(text, line, step) {
    const { lines } = this;
    if (!lines.length) lines.push(line);
    this.text += text;
    let at = text.indexOf("\n");
    if (this.#blank && (at < 0 ? text : text.slice(0, at)).trim()) {
      lines[lines.length - 1] = line;
      this.#blank = false;
    }
    if (at < 0) return this;
    this.#blank = !text.slice(text.lastIndexOf("\n")).trim();
    for (; at >= 0; at = text.indexOf("\n", at + 1)) lines.push((line += step));
    return this;
  }

  /** Add a computed value, by the lines of the literal that it fits best, or else on `line`. */
  addTraced(value, source, literals, line) {
    let best = null;
    for (const literal of literals) {
      const fit = fitted(value, source, literal);
      if (fit && fit.weight > (best?.weight ?? 0)) best = fit;
    }
    if (!best) return this.add(value, line, 0);
    best.chunks.forEach((chunk, i) => {
      chunk.pieces.forEach((piece, offset) => this.add(piece, chunk.line + offset, 0));
      const hole = best.holes[i];
      if (hole) this.addTraced(best.values[i], source, hole.literals, source.lineAt(hole.start));
    });
    return this;
  }
}

/** The fixed stretches of a literal, as JavaScript reads them, each cut into its source lines. */
function chunksOf(source, { start, end, holes }) {
  const starts = [start + 1, ...holes.map((hole) => hole.end)];
  return starts.map((from, i) => {
    const pieces = source.text
      .slice(from, holes[i]?.start ?? end - 1)
      .split(/(?<=\n)/)
      .map((piece) => piece.replace(/\\\n|\\(.)/g, (_, mark = "") => ESCAPES[mark] ?? mark));
    return { text: pieces.join(""), pieces, line: source.lineAt(from) };
  });
}

/** What a literal's holes must have held to give `value`, if it can have given it. */
function fitted(value, source, literal) {
  const chunks = (literal.chunks ??= chunksOf(source, literal));
  if (!value.startsWith(chunks[0].text) || !value.endsWith(chunks.at(-1).text)) return null;
  const values = [];
  let at = chunks[0].text.length;
  for (let i = 1; i < chunks.length; i++) {
    const { text } = chunks[i];
    const found = i === chunks.length - 1 ? value.lastIndexOf(text) : value.indexOf(text, at);
    if (found < at) return null;
    values.push(value.slice(at, found));
    at = found + text.length;
  }
  if (at !== value.length) return null;
  const weight = chunks.reduce((sum, chunk) => sum + chunk.text.trim().length, 0);
  return { chunks, holes: literal.holes, values, weight };
}

/** Drop the blank lines around a statement. */
function trimmed({ text, lines }) {
  const kept = text.trimEnd();
  if (!kept) return { text: "", lines: lines.slice(0, 1) };
  const start = text.lastIndexOf("\n", text.length - text.trimStart().length) + 1;
  const end = lines.length - lineBreaks(text.slice(kept.length));
  return { text: kept.slice(start), lines: lines.slice(lineBreaks(text.slice(0, start)), end) };
}

const lineBreaks = (text) => text.split("\n").length - 1;

const isComment = (piece) => /^(?:--|#|\/\*)/.test(piece);

/** A query is written inside other SQL, where the semicolon that closes it cannot stand. */
function withoutClosingSemicolon(text) {
  if (!/;\s*(?:$|[#/-])/.test(text)) return text;
  let closing = [];
  for (const { 0: piece, index } of text.matchAll(SQL_PIECE)) {
    if (piece === ";") closing.push(index);
    else if (closing.length && !isComment(piece)) closing = [];
  }
  return [-1, ...closing].map((at, i) => text.slice(at + 1, closing[i])).join("");
}

const holdsSql = (text) => text.matchAll(SQL_PIECE).some(([piece]) => !isComment(piece));

/** Tell whether what is written next would be part of a comment. */
const endsInComment = (text) => isComment(`${text}x`.match(SQL_PIECE).at(-1));

module.exports = {
  MappedSql,
  SQL_PIECE,
  endsInComment,
  holdsSql,
  isComment,
  trimmed,
  withoutClosingSemicolon,
};
