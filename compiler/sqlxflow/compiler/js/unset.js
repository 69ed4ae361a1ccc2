// Finds a setting that is left out because its value is an unset var or a misspelt name.
//
// A helper may also pass on an option that it was not given, so an undefined setting is only a
// doubt. It is settled by a second evaluation in which the faulty reads give null. Fallbacks and
// conditions take null as they take undefined, so a setting that is now null has come from one.

const host = require("./host");
const { callerOf, isInstalled } = require("./problems");

// To lose one of these changes a table's rows, where they go, or who may read them.
const NEEDED = `type name schema database tags dependencies bigquery partitionBy uniqueKey
  incrementalStrategy updatePartitionFilter incrementalPredicates onSchemaChange preOperations
  postOperations assertions uniqueKeys nonNull rowConditions bigqueryPolicyTags columns
  additionalOptions iceberg`.split(/\s+/);
// With one of these, every object would pass for a property's descriptor.
const OF_DESCRIPTORS = ["get", "set", "value", "writable", "enumerable", "configurable"];
const SPREAD = /\.\.\.(\w+(?:\.\w+)*)\.(\w+)\s*[,}]/g;
const UNPACKED = /\{([^{}]*)\}\s*=\s*([\w$]+)/g;

// In the second evaluation: the words of the project's files, and each faulty read.
let words = new Set();
const misses = [];

/** The problem, if any, of a setting with no value. `part` names its column or option. */
function unset(session, key, value, part = "") {
  if (value != null || !NEEDED.includes(key)) return [];
  const doubt = `unset ${key} ${part}`;
  if (value === undefined) return words.size ? [] : [{ message: "", doubt }];
  // Without policy tags, a column loses only its description.
  if (!misses.length || (key === "columns" && !words.has("bigqueryPolicyTags"))) return [];
  const { path, word, known } = likeliestMiss(session, part || key);
  const message =
    `${path} is undefined, so ${key}${part && ` for ${part}`} would be left out. ` +
    'Give it a value, or add "?? null" if it is optional.';
  return [{ message, doubt, word, known, near: word, lacks_value: true }];
}

/** The same for a list with a gap, which join() would give an empty place. */
function dropped(session, items) {
  const doubt = "unset item";
  if (!words.size) return items.includes(undefined) ? [{ message: "", doubt }] : [];
  if (!misses.length || !items.includes(null)) return [];
  const { path, word, known } = likeliestMiss(session, "join");
  const message = `${path} is undefined, so join() would leave its place empty.`;
  const advice = "Give it a value, or filter the list.";
  return [{ message, advice, doubt, word, known, lacks_value: true }];
}

/** `...docs.emial` in a config block adds no key at all, so it is looked for in the text. */
function emptySpreads(config) {
  if (!config.includes("...")) return [];
  const code = config.replace(/\/\*[^]*?\*\/|\/\/.*/g, "");
  return Array.from(code.matchAll(SPREAD)).flatMap(([, from, word]) => {
    const holder = Object(from.split(".").reduce((object, name) => object?.[name], globalThis));
    const known = word in holder ? [] : Object.keys(holder);
    const isFaulty =
      known.length &&
      (/bigqueryPolicyTags/.test(JSON.stringify(holder)) || host.ask({ word, known }));
    const message = `${from}.${word} is undefined, so its settings would be left out.`;
    return isFaulty ? { message, word, known, near: word, lacks_value: true } : [];
  });
}

/** Null does not say where it came from. An include may have read it, and passed it on by name. */
function likeliestMiss({ entry, modules }, setting) {
  const own = new Set(modules.source(entry).text.match(/\w+/g));
  const signs = [
    (miss) => miss.entry === entry || !miss.entry.startsWith("definitions/"),
    (miss) => miss.entry === entry || own.has(miss.passedAs),
    (miss) => miss.code.includes(setting),
  ];
  const narrowed = (left, sign) => (left.some(sign) ? left.filter(sign) : left);
  return signs.reduce(narrowed, misses).at(-1);
}

/** The vars as the project's code gets them. `seen` learns which it reads, under any alias. */
function watchedVars(session, seen) {
  function get(values, word) {
    if (typeof word !== "string") return undefined;
    const files = (seen.read[word] ??= []);
    const place = values[word] === undefined && callerOf(get);
    if (!place) return values[word];
    if (!files.includes(place.file)) files.push(place.file);
    return words.has(word) ? missed(session, place, values, word, () => `vars.${word}`) : undefined;
  }
  const ownKeys = (values) => ((seen.are_listed = true), Reflect.ownKeys(values));
  return new Proxy(session.vars, { get, ownKeys, has: Object.hasOwn });
}

/** Begin the second evaluation: every object inherits a getter for each word of the project. */
function watchMisses(session, includes) {
  const texts = Array.from(session.modules.files.values(), ({ text = "" }) => text);
  words = new Set(texts.join("\n").match(/[A-Za-z_]\w*/g));
  for (const word of words) {
    if (word in Object.prototype || OF_DESCRIPTORS.includes(word)) continue;
    Object.defineProperty(Object.prototype, word, {
      get: function get() {
        const place = Object.getPrototypeOf(this) === Object.prototype && callerOf(get);
        if (!place || isInstalled(place.file)) return undefined;
        const path = (code, text) => faultyPath(this, word, code, text, includes);
        return missed(session, place, this, word, path);
      },
      set(value) {
        const open = { writable: true, enumerable: true, configurable: true };
        Reflect.defineProperty(Object(this), word, { value, ...open });
      },
    });
  }
}

function missed(session, { file, line }, holder, word, pathOf) {
  const { text } = session.modules.source(file);
  const code = text.split("\n", line).at(-1);
  // Both `const { day = 1 } = vars` and `vars.day && [...]` expect it to be missing.
  const expected = String.raw`(?:^|[{,])\s*${word}\s*=(?!=)|\b${word}["'\]]*\s*&&`;
  const path = !new RegExp(expected).test(code) && pathOf(code, text);
  if (!path) return undefined;
  const passedAs = new RegExp(String.raw`(\w+)\s*[:=]\s*[\w.]*\.${word}\b`).exec(code)?.[1] ?? word;
  misses.push({ path, word, known: Object.keys(holder), code, passedAs, entry: session.entry });
  return null;
}

/** Return how a missing key is written in a line of code, unless it may be an option. */
function faultyPath(holder, word, code, text, includes) {
  // `tags[column]` is meant to miss for most columns, so the key must be written out.
  const key = String.raw`(?:\??\.${word}\b|\[["']${word}["']\])`;
  const read = new RegExp(String.raw`([\w$]+)(?:\??\.[\w$]+|\[[^[\]]*\])*${key}`).exec(code);
  const unpacked = text.matchAll(UNPACKED).find(([, names]) => names.split(/\W+/).includes(word));
  const [path, from] = read ?? [word, unpacked?.[2]];
  const known = Object.keys(holder);
  // A test environment may have no policy tags at all.
  if (!from || !known.length) return "";
  const isTag = (value) => typeof value === "string" && value.includes("/policyTags/");
  const isFaulty =
    (isConstant(from, text, includes) && !/\[[^"']/.test(path)) ||
    Object.values(holder).flat().every(isTag) ||
    host.ask({ word, known });
  return isFaulty ? path : "";
}

/** Tell whether a name stands for an include, or for an object that is written out in full. */
function isConstant(name, text, includes) {
  const declared = new RegExp(
    String.raw`(?:const|let|var)\s+(?:\{[^{}]*)?\b${RegExp.escape(name)}\b(?:[^{}=]*\})?\s*=\s*` +
      String.raw`(?:Object\.freeze\()?(?:\{(?![^{}]*\.\.\.)|(require|[\w$]+(?=[\w$.]*\s*[;\n}])))`
  ).exec(text);
  const from = declared ? (declared[1] ?? "require") : name;
  return from === "require" || includes.includes(from);
}

module.exports = { dropped, emptySpreads, unset, watchMisses, watchedVars };
