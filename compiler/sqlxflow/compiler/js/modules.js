// `require` for the project's code. Python finds and reads the files, and keeps it within bounds.

const path = require("./path");
const { Rejection, evaluate, pinned } = require("./problems");
const { Source } = require("./source");

const PARAMETERS = "require, module, exports, __filename, __dirname";

class Modules {
  #loaded = new Map();
  #found = new Map();
  #sources = new Map();

  /** `files` holds what Python has read so far, each as {file, text} or {file, data} or {problem}. */
  constructor(files, ask, builtIn, runSqlx) {
    this.files = new Map(files.map((entry) => [entry.file, entry]));
    this.ask = ask;
    this.builtIn = builtIn;
    this.runSqlx = runSqlx;
  }

  source(file) {
    let source = this.#sources.get(file);
    if (!source)
      this.#sources.set(file, (source = new Source(file, this.files.get(file)?.text ?? "")));
    return source;
  }

  /** The file that a request names, as seen from another file. */
  find(request, from) {
    const folder = path.dirname(from);
    const key = `${folder}\n${request}`;
    if (!this.#found.has(key)) this.#found.set(key, this.ask({ request, folder }));
    const entry = this.#found.get(key);
    if (!entry.file) throw new Rejection(entry.problem.message);
    if (!this.files.has(entry.file)) this.files.set(entry.file, entry);
    return entry.file;
  }

  load(file) {
    let module = this.#loaded.get(file);
    if (!module) {
      this.#loaded.set(file, (module = { exports: {} }));
      try {
        this.#run(file, module);
      } catch (error) {
        // Running it again would define its actions twice.
        module.failure = file.startsWith("definitions/")
          ? { error }
          : { error: pinned(error, file) };
      }
    }
    if (module.failure) throw module.failure.error;
    return module.exports;
  }

  #run(file, module) {
    const { text, data, problem } = this.files.get(file);
    if (problem) throw new Rejection(problem.message, { file, line: problem.line ?? 0 });
    switch (path.extname(file)) {
      case ".json":
        return (module.exports = parseJson(text, file));
      case ".yaml":
      case ".yml":
        return (module.exports = { asJson: data });
      case ".sql":
        return (module.exports = { query: text });
      case ".md":
        return (module.exports = { contents: text });
      case ".sqlx":
        return this.runSqlx(this.source(file), (...code) => this.#call(file, module, ...code));
      default: {
        const script = text.replace(/^#!/, "//");
        // The inner function lets the code declare a name that is also one of the parameters.
        return this.#call(file, module, `(function () {${script}\n}).call(this)`);
      }
    }
  }

  #call(file, module, code, lines) {
    // V8 compiles a `function` in brackets at once, and so reads it once instead of twice.
    const wrapped = `(function (${PARAMETERS}) {${code}\n})`;
    const require = (request) => this.#require(request, file);
    const name = `${path.ROOT}/${file}`;
    const folder = name.slice(0, name.lastIndexOf("/"));
    const run = evaluate(wrapped, file, lines);
    return run.call(module.exports, require, module, module.exports, name, folder);
  }

  #require(request, from) {
    if (typeof request !== "string" || !request || request.length > 4096) {
      throw new Rejection("require() takes the name of a file or of a package.");
    }
    return this.builtIn.get(request) ?? this.load(this.find(request, from));
  }
}

function parseJson(text, file) {
  try {
    return JSON.parse(text);
  } catch (error) {
    const line = Number(/\(line (\d+) /.exec(error.message)?.[1] ?? 0);
    throw new Rejection(`This is not valid JSON: ${error.message}`, { file, line });
  }
}

exports.Modules = Modules;
