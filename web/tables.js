// Sortable tables of a view's rows.
import {choice, faint, format, html, signed} from './dom.js';

const FIRST_ROWS = 25;
const SHAPE_COLUMNS = ['id', 'parent', 'depth'];

// A cell whose unit is not its column's is a pair.
const valueOf = (cell) => (Array.isArray(cell) ? cell[0] : cell);

export function records(view) {
    return view ? view.rows.map((row) => Object.fromEntries(view.columns.map((column, i) => [column.name, valueOf(row[i])]))) : [];
}

export function grouped(items, keyOf) {
    const groups = new Map();
    for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
    return [...groups.values()];
}

function heading(name) {
    return name.replace(/_ns$/, '').replace(/_pct$/, ' %').replaceAll('_', ' ');
}

// Empty cells stay last, whichever the direction.
function byColumn(index, direction) {
    return (first, second) => {
        const a = valueOf(first[index]), b = valueOf(second[index]);
        if (a === null || b === null) return (a === null) - (b === null);
        return direction * (typeof a === 'string' ? a.localeCompare(b) : a - b);
    };
}

function cellElement(cell, column, indent) {
    const value = valueOf(cell), unit = Array.isArray(cell) ? cell[1] : column.unit;
    if (unit === 'text') return html('td', {class: 'text'}, indent, value);
    if (column.name.startsWith('change_') && value) {
        return html('td', {class: value > 0 ? 'worse' : 'better'}, signed(value, column.name.endsWith('_ns') ? 'ns' : unit));
    }
    const bar = unit === 'percent' && value > 0 ? {class: 'barred', style: `--share: ${Math.min(value, 100)}%`} : {};
    return html('td', bar, format(value, unit));
}

function shownColumns(view, isTree, showsAll) {
    const columns = view.columns.map((column, index) => ({...column, index})).filter((column) => {
        if (showsAll) return true;
        return !column.minor && !(isTree && SHAPE_COLUMNS.includes(column.name)) && view.rows.some((row) => row[column.index]);
    });
    return [...columns.filter((column) => column.label), ...columns.filter((column) => !column.label)];
}

function tableElement(view, state, rows, sortBy) {
    const depth = view.columns.findIndex((column) => column.name === 'depth');
    const columns = shownColumns(view, depth >= 0, state.showsAllColumns);
    const isNested = depth >= 0 && state.sorted < 0 && !state.filter;
    const head = columns.map((column) => html('th', {
        scope: 'col',
        class: column.unit === 'text' ? 'text' : undefined,
        'aria-sort': column.index !== state.sorted ? undefined : state.direction > 0 ? 'ascending' : 'descending',
    }, html('button', {'data-column': column.name, onclick: () => sortBy(column)}, heading(column.name))));
    const body = rows.map((row) => html('tr', {}, columns.map((column) =>
        cellElement(row[column.index], column, isNested && column.name === 'name' ? ' '.repeat(row[depth]) : ''))));
    return html('table', {}, html('thead', {}, html('tr', {}, head)), html('tbody', {}, body));
}

export function sortableTable(name, view) {
    const state = {sorted: -1, direction: -1, filter: '', showsAllColumns: false, limit: FIRST_ROWS};
    const scroller = html('div', {class: 'scroller'}), foot = html('div', {class: 'controls'});
    const update = (change) => {
        Object.assign(state, change);
        const matches = (cell) => typeof cell === 'string' && cell.toLowerCase().includes(state.filter);
        const rows = view.rows.filter((row) => !state.filter || row.some(matches));
        if (state.sorted >= 0) rows.sort(byColumn(state.sorted, state.direction));
        scroller.replaceChildren(tableElement(view, state, rows.slice(0, state.limit), sortBy));
        foot.replaceChildren(...[
            rows.length > state.limit && html('button', {onclick: () => update({limit: Infinity})}, `Show all ${rows.length} rows`),
            view.count > view.rows.length && faint(`This page has ${view.rows.length} of ${view.count} rows; kymo report --view ${name} --all has the rest.`),
        ].filter(Boolean));
    };
    const sortBy = (column) => {
        update({sorted: column.index, direction: state.sorted === column.index ? -state.direction : column.unit === 'text' ? 1 : -1});
        scroller.querySelector('[aria-sort] button').focus();
    };
    update({});
    const filter = html('input', {
        type: 'search', placeholder: 'Filter rows', 'aria-label': 'Filter rows',
        oninput: () => update({filter: filter.value.toLowerCase()}),
    });
    const columns = choice('Columns', ['Main columns', 'All columns'], (index) => update({showsAllColumns: index === 1}));
    return html('div', {}, html('div', {class: 'controls'}, filter, columns, faint(view.description)), scroller, foot);
}
