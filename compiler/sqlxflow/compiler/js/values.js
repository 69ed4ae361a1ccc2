// Readers of a config's values. Each returns the value in its one plain form, or throws a Misfit.

/** Its message completes "<key> must be ...". */
class Misfit extends Error {}

const GATE = "includeDependentAssertions";
const NEAR_GATE = /^incl.*as+er/i;

const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const listed = (value) => (Array.isArray(value) ? value : [value]);
const isText = (value) => ["string", "number", "boolean"].includes(typeof value);

function fit(holds, wanted) {
  if (!holds) throw new Misfit(wanted);
}

function text(value) {
  // JavaScript would join a list with commas, which is right only for a list of one.
  if (Array.isArray(value) && value.length === 1) return text(value[0]);
  fit(isText(value), "a string");
  return String(value);
}

function texts(value) {
  const items = listed(value).flat();
  fit(!items.includes(undefined), "whole, but has an unset var or a misspelt name among its items");
  fit(items.every(isText), "a string or a list of strings");
  return items.map(String);
}

function flag(value, action, key) {
  // Vars are strings, so this is easily written.
  if (typeof value === "string" && /^(?:false|no|off|0)$/i.test(value)) {
    const message = `${key} is the string "${value}", which counts as true.`;
    const advice = 'Compare it: x === "true".';
    action[key === "disabled" ? "fail" : "warn"](message, { near: key, advice });
    // Disabled by mistake, a table would go stale while every run succeeds.
    if (key === "disabled") return false;
  }
  return Boolean(value);
}

function days(value) {
  fit(isText(value) && Number(value) >= 0 && Number.isFinite(Number(value)), "a number of days");
  return Number(value);
}

function record(value) {
  fit(isRecord(value), "an object");
  return value;
}

function textsByKey(value, action, key) {
  const entries = Object.entries(record(value)).filter(
    ([name, item]) => !action.lacks(key, item, name)
  );
  fit(
    entries.every(([, item]) => isText(item)),
    "an object of strings"
  );
  return Object.fromEntries(entries.map(([key, item]) => [key, String(item)]));
}

/** Dataform takes these as numbers too, by their position. */
const oneOf = (prefix, choices) => (value) => {
  const word = String(value).toUpperCase().replace(prefix, "") || choices[0];
  const choice = typeof value === "number" ? choices[value] : word;
  fit(choices.includes(choice), `one of ${choices.join(", ")}`);
  return choice === "UNSPECIFIED" ? "" : choice;
};

function uniqueKeys(value) {
  fit(Array.isArray(value), "a list of keys, each a list of columns");
  return value.map((key) => texts(key?.uniqueKey ?? key));
}

/** One way to name an action, as {database, schema, name}, from any of Dataform's. */
function reference(value) {
  if (Array.isArray(value)) {
    fit(value.length <= 3 && value.every((part) => typeof part === "string"), "1 to 3 names");
    const [name, schema, database] = value.toReversed();
    return reference({ database, schema, name });
  }
  if (typeof value === "string" && value) return { name: value };
  fit(value?.name && typeof value.name === "string", "a name, or an object with a name");
  // A whole target or config may be passed, so only a key that would lose a gate is refused.
  const stray = Object.keys(value).find((key) => NEAR_GATE.test(key) && key !== GATE);
  fit(!stray, `written with ${GATE}, not ${stray}`);
  const { name, schema, dataset, database, project, includeDependentAssertions } = value;
  return {
    database: project || database,
    schema: dataset || schema,
    name,
    includeDependentAssertions,
  };
}

const references = (value) => listed(value).map(reference);

module.exports = {
  Misfit,
  days,
  fit,
  flag,
  isRecord,
  listed,
  oneOf,
  record,
  reference,
  references,
  text,
  texts,
  textsByKey,
  uniqueKeys,
};
