// Evaluates a contextable, which is SQL or a function that gives SQL, and maps its lines.

const { MappedSql, trimmed, withoutClosingSemicolon } = require("./lines");
const { Rejection } = require("./problems");
const { separateSigns } = require("./signs");
const { doubtWords } = require("./slips");

/** `owner` is the action or test in whose file the SQL is written. */
function mapped(text, owner) {
  const found = traced(text, owner);
  doubtWords(text, found.lines, owner);
  return { text: separateSigns(found.text, owner.session), lines: found.lines };
}

function traced(text, owner) {
  const { session, place, proto } = owner;
  if (typeof text !== "string") {
    throw new Rejection(`SQL must be a string, and is ${JSON.stringify(text) ?? typeof text}.`);
  }
  const maps = session.lineMaps.get(text);
  if (maps) return { text, lines: maps.length > 1 ? maps.pop() : maps[0] };
  const source = session.modules.source(proto.fileName);
  if (text === source.text) return new MappedSql().add(text, 1, 1);
  const line = proto.fileName === place.file ? place.line : 1;
  // A package may have put SQL of its own around that of a SQLX file.
  for (const [inner, [innerLines]] of session.lineMaps) {
    const at = inner.trim() ? text.indexOf(inner) : -1;
    if (at < 0) continue;
    const around = (part) => part.split("\n").slice(1).fill(line);
    const [before, after] = [text.slice(0, at), text.slice(at + inner.length)].map(around);
    return { text, lines: [...before, ...innerLines, ...after] };
  }
  return new MappedSql().addTraced(text, source, source.literalsNear(line), line);
}

function query(contextable, ctx, owner) {
  const { text, lines } = mapped(ctx.apply(contextable) ?? "", owner);
  return trimmed({ text: withoutClosingSemicolon(text), lines });
}

/** Each contextable gives one statement or a list of them. Blank ones are dropped. */
function statements(contextables, ctx, owner) {
  const found = [];
  for (const contextable of contextables) {
    for (const text of [ctx.apply(contextable)].flat(Infinity)) {
      const sql = trimmed(mapped(ctx.apply(text) || "", owner));
      if (sql.text) found.push(sql);
    }
  }
  return found;
}

module.exports = { query, statements };
