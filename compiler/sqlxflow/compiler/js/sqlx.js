// Runs a SQLX file: only its JavaScript goes to V8, and the SQL is joined around the values.

const { lex } = require("./lexer");
const { MappedSql, endsInComment, holdsSql } = require("./lines");
const { Rejection } = require("./problems");
const { LexError } = require("./scanner");
const { slip, uncalled } = require("./slips");
const { nameOfFile } = require("./source");
const { emptySpreads, unset } = require("./unset");

const IN_SCOPE = ["self", "ref", "resolve", "name", "when", "incremental", "schema", "database"];
const OPENS_STRING = /[\s(,=<>]["']$/;

/** Sort the tokens into blocks. One of SQL is {name, labels, start, statements: [[token]]}. */
function outline(tokens) {
  const body = { name: "body", start: 0, statements: [[]], separators: [] };
  const file = { configs: [], scripts: [], blocks: [body] };
  let block = body;
  for (const token of tokens) {
    if (token.kind === "config") file.configs.push(token);
    else if (token.kind === "js") file.scripts.push(token);
    else if (token.kind === "close") block = body;
    else if (token.kind === "open") {
      file.blocks.push((block = { ...token, statements: [[]], separators: [] }));
    } else if (token.kind === "separator") {
      block.statements.push([]);
      block.separators.push(token.start);
    } else block.statements.at(-1).push(token);
  }
  return file;
}

/**
 * Write code that returns [config, values], where `values(ctx, n, asText)` runs the js blocks and
 * gives the placeholders of the nth block of SQL. Each piece of the user's starts a line of its own.
 */
function program({ configs, scripts, blocks }, text, emit) {
  const inScope = IN_SCOPE.filter((name) => text.includes(name));
  const config = configs.at(-1);
  if (config) emit("return [{", config, "},");
  else emit("return [{},", null, "");
  emit(`(function (ctx, __block, __text) { const { ${inScope} } = ctx;`, null, "");
  emit("return (function () {", null, "");
  for (const script of scripts) emit("", script, ";");
  blocks.forEach(({ statements }, number) => {
    emit(`if (__block === ${number}) return [`, null, "");
    for (const tokens of statements) {
      for (const token of tokens) if (token.kind === "placeholder") emit("__text((", token, ")),");
    }
    emit("];", null, "");
  });
  emit("})(); })];", null, "");
}

function codeOf(file, { text }) {
  let code = "";
  program(file, text, (before, token, after) => {
    if (!token) code += before;
    // A js block may end in a comment, and so may the last line of a config.
    else code += `\n${before}${text.slice(token.inside, token.end - 1)}\n${after}`;
  });
  return code;
}

function linesOf(file, source) {
  const lines = [1];
  program(file, source.text, (_, token) => {
    if (!token) return;
    const last = source.lineAt(token.end - 1);
    for (let line = source.lineAt(token.inside); line <= last; line++) lines.push(line);
    lines.push(last);
  });
  return lines;
}

/** A placeholder's text. What is no text is kept apart from its words. */
const asText = (value) =>
  value === undefined || typeof value === "function" ? value : `${value}`;

/** Join a block's SQL around its values, and tell the session where each line came from. */
function statementsOf(block, values, source, session) {
  let next = 0;
  const joined = block.statements.map((tokens) => {
    const sql = new MappedSql();
    for (const token of tokens) {
      const line = source.lineAt(token.start);
      if (token.kind === "text") {
        sql.add(source.text.slice(token.start, token.end), line, 1);
        continue;
      }
      const given = values[next++];
      if (given === undefined && !endsInComment(sql.text)) {
        session.report(slip("undefined", source.file, line));
      }
      const value = String(given);
      // The body of a JavaScript routine stands in triple quotes, or after `return`.
      if (typeof given === "function" && OPENS_STRING.test(sql.text.slice(-20))) {
        session.report(uncalled(source.file, line));
      }
      if (source.lineAt(token.end - 1) === line) sql.add(value, line, 0);
      else sql.addTraced(value, source, token.literals, line);
    }
    return sql;
  });
  for (const [text, alike] of Map.groupBy(joined, (sql) => sql.text)) {
    if (text) session.lineMaps.set(text, alike.map((sql) => sql.lines).reverse());
  }
  return joined.map((sql) => sql.text);
}

function tokensOf(source) {
  try {
    return lex(source.text);
  } catch (error) {
    if (!(error instanceof LexError)) throw error;
    const line = source.lineAt(error.offset);
    throw new Rejection(error.message, { ...error.details, file: source.file, line });
  }
}

function runSqlx(session, source, call) {
  const file = outline(tokensOf(source));
  const placeOf = (offset) => ({ file: source.file, line: source.lineAt(offset) });
  let lines = null;
  const [config, values] = call(codeOf(file, source), () => (lines ??= linesOf(file, source)));

  const all = (block) => {
    if (!block) return undefined;
    const number = file.blocks.indexOf(block);
    return (ctx) => statementsOf(block, values(ctx, number, asText), source, session);
  };
  const onlyOne = (block) => {
    if (!block) return undefined;
    const statements = all(block);
    if (!block.separators.length) return (ctx) => statements(ctx)[0];
    return (ctx) => {
      const filled = statements(ctx).filter(holdsSql);
      if (filled.length < 2) return filled[0] ?? "";
      const message = '"---" starts another statement here, which only operations may have.';
      throw new Rejection(message, placeOf(block.separators[0]));
    };
  };
  const problems = file.configs.flatMap(({ start, end }) =>
    emptySpreads(source.text.slice(start, end)).map((each) => ({ ...each, ...placeOf(start) }))
  );
  const last = (name, found = file.blocks.filter((block) => block.name === name)) => {
    for (const { start } of found.slice(0, -1)) {
      const message = `This ${name} block would be lost, because a later one replaces it.`;
      problems.push({ message, advice: "Join the two into one block.", ...placeOf(start) });
    }
    return found.at(-1);
  };

  const [body] = file.blocks;
  const query = onlyOne(body);
  const type = config.type ?? "operations";
  const place = placeOf(last("config", file.configs)?.start ?? 0);
  for (const key of ["name", "type"].filter((key) => Object.hasOwn(config, key))) {
    problems.push(...unset(session, key, config[key]).map((problem) => ({ ...problem, ...place })));
  }
  // Packages wrap `dataform.sqlxAction` and read these names.
  session.sqlxAction({
    sqlxConfig: { ...config, name: config.name || nameOfFile(source.file), type },
    sqlStatementCount: body.statements.length,
    sqlContextable: type === "operations" ? all(body) : (ctx) => [query(ctx)],
    incrementalWhereContextable: onlyOne(last("incremental_where")),
    preOperationsContextable: all(last("pre_operations")),
    postOperationsContextable: all(last("post_operations")),
    inputContextables: file.blocks
      .filter((block) => block.name === "input")
      .map((block) => ({ refName: block.labels, contextable: onlyOne(block) })),
    place,
    problems,
  });
}

exports.runSqlx = runSqlx;
