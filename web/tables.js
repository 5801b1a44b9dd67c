// Tables of a view's rows, with their order and filter in the address.
import {choice, faint, format, html, remembered, replace, signed} from './dom.js';
import {between, link} from './selection.js';
import {sourceLink} from './source.js';
import {store} from './store.js';
import {columnOf, valueOf} from './views.js';

/** @typedef {Column & {index: number}} ShownColumn */

const FIRST_ROWS = 25, MORE_ROWS_FACTOR = 10;
const SHAPE_COLUMNS = ['id', 'parent', 'depth'];
// So many times come right after a row's name, where a narrow window still shows them.
const LEADING_TIMES = 3;
const VIEWS_OF_FUNCTIONS = ['functions', 'tree', 'path', 'imbalance', 'changes', 'comparison'];
const IDENTIFYING_COLUMNS = ['rank', 'pid', 'tid', 'line', 'step', 'size', 'from', 'to'];
const SELECTING_COLUMNS = new Map([['rank', 'rank'], ['late_rank', 'rank'], ['pid', 'pid'], ['tid', 'tid']]);

/** @param {string} name */
function heading(name) {
    return name.replace(/_ns$/, '').replace(/_pct$/, ' %').replaceAll('_', ' ');
}

// Empty cells stay last, whichever the direction.
/**
 * @param {number} index
 * @param {number} direction
 * @returns {(first: Cell[], second: Cell[]) => number}
 */
function byColumn(index, direction) {
    return (first, second) => {
        const a = valueOf(first[index]), b = valueOf(second[index]);
        if (a === null || b === null) return Number(a === null) - Number(b === null);
        return direction * (typeof a === 'string' ? a.localeCompare(String(b)) : a - Number(b));
    };
}

// A flag is blank unless it is set, but a zero is a figure.
/** @type {(cell: Cell, column: Column) => boolean} */
const isEmpty = (cell, column) => cell === null || cell === '' || (column.unit === 'flag' && !cell);

// The row's name, the numbers that identify it and its first times; then other numbers, and other texts.
/**
 * @param {View} view
 * @param {boolean} showsAll
 */
function shownColumns(view, showsAll) {
    const isTree = columnOf(view, 'depth') >= 0;
    const columns = view.columns.map((column, index) => ({...column, index})).filter((column) => showsAll
        || (!column.minor && !(isTree && SHAPE_COLUMNS.includes(column.name)) && view.rows.some((row) => !isEmpty(row[column.index], column))));
    const name = columns.find((column) => column.label) ?? columns[0];
    const times = columns.filter((column) => column.name.endsWith('_ns') || column.name === 'change_pct').slice(0, LEADING_TIMES);
    /** @param {ShownColumn} column */
    const place = (column) => [column === name, IDENTIFYING_COLUMNS.includes(column.name), times.includes(column), column.label, column.unit !== 'text', true].findIndex(Boolean);
    return columns.sort((a, b) => place(a) - place(b));
}

// Every word must be in a column that is shown. A number also finds a rank, pid, tid or line, and "rank=3" looks in one column.
/**
 * @param {string} text
 * @param {ShownColumn[]} columns
 * @returns {(row: Cell[]) => boolean}
 */
function rowFilter(text, columns) {
    const words = text.toLowerCase().replace(/\b(rank|pid|tid|line|step) +(?=\d)/g, '$1=').split(/\s+/).filter(Boolean).map((word) => {
        const [, name, value] = /^(\w+)[=:](.+)$/.exec(word) ?? [], named = columns.filter((column) => column.name === name);
        return named.length ? {word: value, where: named} : {word, where: columns.filter((column) => ['text', ''].includes(column.unit) || IDENTIFYING_COLUMNS.includes(column.name))};
    });
    return (row) => words.every(({word, where}) => where.some(({index}) => {
        const value = valueOf(row[index]);
        return typeof value === 'string' ? value.toLowerCase().includes(word) : value !== null && String(value) === word;
    }));
}

/**
 * @param {View} view
 * @param {string} text
 */
export const hasRowWith = (view, text) => view.rows.some(rowFilter(text, shownColumns(view, false)));

// Where a cell leads, if anywhere.
/**
 * @param {Page} page
 * @param {string} name
 * @param {(column: string) => Value} valueIn
 * @param {string} column
 * @returns {State | false}
 */
function targetOf(page, name, valueIn, column) {
    const value = String(valueIn(column)), key = SELECTING_COLUMNS.get(column), file = valueIn('file');
    if (page.report.flame && (column === 'function' || (column === 'name' && VIEWS_OF_FUNCTIONS.includes(name) && (valueIn('kind') ?? 'function') !== 'run'))) {
        return {tab: 'flame', search: `"${value}"`, zoom: undefined, ...(name === 'path' && {measure: 'path'})};
    }
    if (!page.canSelect) return false;
    if (key) return (key === 'rank' || Boolean(page.run.served)) && {rank: undefined, pid: undefined, tid: undefined, [key]: value};
    if (column === 'step') return {...between(Number(valueIn('start_ns')), Number(valueIn('start_ns')) + Number(valueIn('duration_ns'))), view: undefined};
    return (column === 'file' || column === 'line') && typeof file === 'string' && sourceLink(page, file, Number(valueIn('line')));
}

/**
 * @param {Cell} cell
 * @param {Column} column
 * @param {{indent: number, target: State | false, isNoise: boolean}} look
 */
function cellElement(cell, column, {indent, target, isNoise}) {
    const value = valueOf(cell), unit = Array.isArray(cell) ? cell[1] : column.unit;
    const linked = (/** @type {Child} */ content) => (target && value !== null && value !== '' ? link(target, content) : content);
    if (unit === 'text' || typeof value === 'string') {
        // The end of a path says most, so its beginning is cut.
        const isPath = ['file', 'path'].includes(column.name);
        return html('td', {class: isPath ? 'text path' : 'text', title: value ?? undefined}, ' '.repeat(indent), linked(isPath ? html('bdi', {}, value) : value));
    }
    if (typeof value !== 'number') return html('td');
    if (column.name.startsWith('change_') && value) {
        return html('td', {class: isNoise ? 'faint' : value > 0 ? 'worse' : 'better'}, signed(value, column.name.endsWith('_ns') ? 'ns' : unit));
    }
    const bar = unit === 'percent' && value > 0 ? {class: 'barred', style: `--share: ${Math.min(value, 100)}%`} : {};
    return html('td', bar, linked(format(value, unit)));
}

export class Table {
    // Its keys in the address begin with the prefix.
    /** @param {string} prefix */
    constructor(prefix, {hasControls = true} = {}) {
        this.prefix = prefix;
        /** @type {HTMLInputElement} */
        this.filter = html('input', {
            type: 'search', placeholder: 'Filter: text or rank=3', 'aria-label': 'Filter rows',
            oninput: () => store.set({[`${prefix}filter`]: this.filter.value}, {replace: true}),
        });
        this.columns = choice('Columns', (value) => store.set({[`${prefix}columns`]: value}));
        this.description = faint();
        this.scroller = html('div', {class: 'scroller', tabindex: 0});
        this.foot = html('div', {class: 'controls', role: 'status'});
        this.element = html('div', {}, hasControls && html('div', {class: 'controls'}, this.filter, this.columns.element, this.description), this.scroller, this.foot);
        this.draw = remembered(
            ([page, name, view]) => [name, view, page.report.sources, ...['sort', 'filter', 'columns', 'rows'].map((key) => page.state[prefix + key])],
            (/** @type {[Page, string, View]} */ [page, name, view]) => this.fill(page, name, view));
    }

    /**
     * @param {Page} page
     * @param {string} name
     * @param {View} view
     */
    show(page, name, view) {
        this.draw([page, name, view]);
        return this.element;
    }

    // "sort=name" is ascending, and "sort=-name" descending.
    /**
     * @param {ShownColumn} column
     * @param {string} sort
     */
    headCell(column, sort) {
        const order = sort === column.name ? 'ascending' : sort === `-${column.name}` ? 'descending' : undefined;
        const isNextAscending = order ? order === 'descending' : column.unit === 'text';
        const sortBy = () => {
            store.set({[`${this.prefix}sort`]: (isNextAscending ? '' : '-') + column.name});
            this.scroller.querySelector('[aria-sort]')?.querySelector('button')?.focus();
        };
        return html('th', {scope: 'col', class: column.unit === 'text' ? 'text' : undefined, 'aria-sort': order},
            html('button', {'data-column': column.name, onclick: sortBy}, heading(column.name)));
    }

    /**
     * @param {Page} page
     * @param {string} name
     * @param {View} view
     */
    fill(page, name, view) {
        const [sort, filter, shown, limitText] = ['sort', 'filter', 'columns', 'rows'].map((key) => page.state[this.prefix + key] ?? '');
        const columns = shownColumns(view, shown === 'all'), sorted = columnOf(view, sort.replace(/^-/, '')), limit = Number(limitText) || FIRST_ROWS;
        const rows = view.rows.filter(rowFilter(filter, columns));
        if (sorted >= 0) rows.sort(byColumn(sorted, sort.startsWith('-') ? -1 : 1));
        const indents = sorted < 0 && !filter ? view.indents : [];
        const body = rows.slice(0, limit).map((row, index) => {
            const valueIn = (/** @type {string} */ column) => valueOf(row[columnOf(view, column)] ?? null);
            return html('tr', {}, columns.map((column, place) => cellElement(row[column.index], column, {
                indent: place ? 0 : indents[index] ?? 0, target: targetOf(page, name, valueIn, column.name), isNoise: valueIn('significant') === 0,
            })));
        });
        if (this.filter.value !== filter) this.filter.value = filter;
        this.columns.show([['', 'Main columns'], ['all', 'All columns']], shown === 'all' ? 'all' : '');
        replace(this.description, view.description);
        replace(this.scroller, html('table', {}, html('thead', {}, html('tr', {}, columns.map((column) => this.headCell(column, sort)))), html('tbody', {}, body)));
        const more = Math.min(rows.length, limit * MORE_ROWS_FACTOR);
        replace(this.foot,
            !rows.length && html('strong', {}, filter ? `No row matches “${filter}” in the columns that are shown.` : 'No row is in the selection.'),
            rows.length > limit && html('button', {onclick: () => store.set({[`${this.prefix}rows`]: String(more)}, {replace: true})},
                more < rows.length ? `Show ${more} of ${rows.length} rows` : `Show all ${rows.length} rows`),
            view.count > view.rows.length && faint(`This page has the first ${view.rows.length} of ${view.count} rows. `,
                page.run.served ? 'Select less to see others.' : page.canSelect && 'kymo view has more.'));
    }
}

/**
 * @param {string} name
 * @param {string} [filter]
 * @returns {State}
 */
export const tableLink = (name, filter) => ({tab: 'tables', table: name, filter, sort: undefined, rows: undefined});

/** @returns {Section['show']} */
export function tablesSection() {
    const table = new Table(''), names = choice('View', (name) => store.set({...tableLink(name)})), remark = html('p');
    const element = html('div', {}, names.element, remark, table.element);
    return (page) => {
        const {run, report, state} = page, all = (run.viewNames ?? []).filter((name) => name !== 'findings' && report[`view:${name}`]);
        const name = all.find((other) => other === state.table) ?? all.find((other) => other === 'functions') ?? all[0], view = report[`view:${name}`];
        if (!view) return null;
        names.show(all.map((other) => [other, other]), name);
        replace(remark, state.table && state.table !== name && page.fresh.isComplete && faint(`The ${state.table} table has no rows here.`),
            report.unnarrowed?.has(`view:${name}`) && html('span', {class: 'badge'}, report.unnarrowed.get(`view:${name}`)));
        table.show(page, name, view);
        return element;
    };
}
