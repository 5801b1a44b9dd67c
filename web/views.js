// Reading and making the views that tables and pictures show.

// A cell whose unit is not its column's is a pair.
/** @param {Cell} cell */
export const valueOf = (cell) => (Array.isArray(cell) ? cell[0] : cell);

/**
 * @template {keyof Records} Name
 * @param {Report} report
 * @param {Name} name
 */
export function records(report, name) {
    const view = report[`view:${name}`];
    const rows = view ? view.rows.map((row) => Object.fromEntries(view.columns.map((column, i) => [column.name, valueOf(row[i])]))) : [];
    return /** @type {Records[Name][]} */ (rows);
}

// -1 if it has none.
/**
 * @param {View} view
 * @param {string} name
 */
export const columnOf = (view, name) => view.columns.findIndex((column) => column.name === name);

// The first column names the rows.
/**
 * @param {string} description
 * @param {Record<string, string>} units
 * @param {Cell[][]} rows
 * @returns {View}
 */
export function makeView(description, units, rows) {
    const columns = Object.entries(units).map(([name, unit], index) => ({name, unit, minor: 0, label: Number(!index)}));
    return {description, count: rows.length, columns, rows, indents: []};
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @returns {Item[][]}
 */
export function grouped(items, keyOf) {
    const groups = new Map();
    for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item);
    return [...groups.values()];
}
