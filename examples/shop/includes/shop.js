const REGIONS = ["north", "south", "west"];

const sqlList = (words) => words.map((word) => `'${word}'`).join(", ");

module.exports = { REGIONS, sqlList };
