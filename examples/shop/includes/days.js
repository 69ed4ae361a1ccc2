const EARLIEST = "2000-01-01";
const LATEST = "2099-12-31";

const { start_date, end_date } = dataform.projectConfig.vars;

// The window of days that this run recomputes.
const first = `DATE '${start_date || EARLIEST}'`;
const last = `DATE '${end_date || LATEST}'`;

const inWindow = (column) => `${column} >= ${first} AND ${column} <= ${last}`;

// For reading the whole of a table that requires a partition filter.
const ever = (column) => `${column} >= DATE '${EARLIEST}'`;

module.exports = { first, last, inWindow, ever };
