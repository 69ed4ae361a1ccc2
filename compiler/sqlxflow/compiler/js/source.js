// A file's text, and the way from an offset to its line.

const { basename } = require("./path");
const { Scanner } = require("./scanner");

/** How many items of a rising list are at most `value`. */
function countUpTo(list, value) {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (list[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Source {
  #literals = null;

  constructor(file, text) {
    this.file = file;
    this.text = text;
    this.lineStarts = [0];
    for (let at = 0; (at = text.indexOf("\n", at) + 1);) this.lineStarts.push(at);
  }

  lineAt(offset) {
    return countUpTo(this.lineStarts, offset);
  }

  /** The string literals of a JavaScript file around a line: those after it come first. */
  literalsNear(line, reach = 100) {
    if (!this.#literals) {
      const all = this.#scan();
      this.#literals = { all, lines: all.map((literal) => this.lineAt(literal.start)) };
    }
    const { all, lines } = this.#literals;
    const at = countUpTo(lines, line - 1);
    return [...all.slice(at, at + reach), ...all.slice(Math.max(0, at - reach), at).reverse()];
  }

  #scan() {
    try {
      return this.file.endsWith(".js") ? new Scanner(this.text).code(0, null).literals : [];
    } catch {
      // V8 has run this file, so the scanner has misread it. That costs only precision.
      return [];
    }
  }
}

/** The name that a file gives its action. macOS may store an accent apart from its letter. */
const nameOfFile = (file) =>
  basename(file)
    .replace(/(?:\.dp)?\.\w+$/, "")
    .normalize("NFC");

module.exports = { Source, nameOfFile };
