// Narrows report.html to a selection, by adding up the parts of the run that it holds: see src/export/html/coarse.h.
import {formatRanks, listRanks, parseRanks} from './ranges.js';
import {between, isWhole, rangeOf} from './selection.js';
import {BLOCKED, CPU, FIRST_TIME, TRACED, byFunction, topDown} from './stacks.js';
import {columnOf, makeView, records} from './views.js';

const NS_PER_US = 1000;
const OF_WHOLE_RUN = 'Of the whole run. kymo view narrows this to the selection.';
const OF_ALL_TIME = 'Of these ranks in the whole run. kymo view narrows this to the selected time.';

// Those that lie mostly inside the range, or else the one that has most of it.
/**
 * @param {Period[]} periods
 * @param {number[]} range
 */
function periodsIn(periods, [fromNs, toNs]) {
    const overlap = (/** @type {Period} */ period) => Math.min(period.to, toNs) - Math.max(period.from, fromNs);
    const inside = periods.filter((period) => 2 * overlap(period) > period.to - period.from);
    return inside.length ? inside : periods.filter((period) => overlap(period) > 0).sort((a, b) => overlap(b) - overlap(a)).slice(0, 1);
}

/**
 * @param {Flame} shape
 * @param {GridCell[]} cells
 * @returns {Flame}
 */
function flameOf(shape, cells) {
    const nodes = shape.nodes.map((node) => [...node, 0, 0, 0]);
    for (const [node, ...times] of cells.flatMap((cell) => cell.stacks)) times.forEach((us, time) => nodes[node][FIRST_TIME + time] += us * NS_PER_US);
    return {names: shape.names, nodes};
}

/**
 * @param {SourceFile[]} sources
 * @param {GridCell[]} cells
 * @returns {SourceFile[]}
 */
function sourcesOf(sources, cells) {
    const costs = new Map();
    for (const [file, line, selfUs, totalUs] of cells.flatMap((cell) => cell.lines)) {
        const [self, total] = costs.get(`${file}:${line}`) ?? [0, 0];
        costs.set(`${file}:${line}`, [self + selfUs * NS_PER_US, total + totalUs * NS_PER_US]);
    }
    return sources.map((source, file) => ({
        ...source, lines: source.lines.map(([line, , , text]) => [line, costs.get(`${file}:${line}`)?.[0] ?? 0, costs.get(`${file}:${line}`)?.[1] ?? 0, text]),
    }));
}

/** @param {Flame} flame */
function functionsOf(flame) {
    const [cpu, blocked, traced] = [CPU, BLOCKED, TRACED].map((time) => byFunction(topDown({flame, times: [time]})));
    const rows = [...cpu.values()].map(({name, module, self, total}) =>
        /** @type {[string, ...(number | null)[], string]} */ ([name, total, self, blocked.get(name)?.total || null, traced.get(name)?.total || null, module]));
    return makeView('time by function, from the stacks of the selection',
        {name: 'text', cpu_ns: 'ns', self_cpu_ns: 'ns', blocked_ns: 'ns', traced_ns: 'ns', module: 'text'},
        rows.filter((row) => row.slice(1, -1).some(Boolean)).sort((a, b) => Number(b[2]) - Number(a[2]) || Number(b[1]) - Number(a[1])));
}

/** @param {SourceFile[]} sources */
function linesOf(sources) {
    const rows = sources.flatMap(({path, lines}) => lines.filter(([, , total]) => total).map(([line, self, total]) => [path, line, total, self]));
    return makeView('the lines that the source below shows', {file: 'text', line: 'id', total_ns: 'ns', self_ns: 'ns'}, rows.sort((a, b) => +b[3] - +a[3]));
}

// Null if the view's rows belong to no rank or process.
/**
 * @param {View} view
 * @param {{has: (rank: number) => boolean}} ranks
 * @param {Set<Value>} pids
 */
function rowsOfRanks(view, ranks, pids) {
    const rank = columnOf(view, 'rank'), pid = columnOf(view, 'pid');
    if (rank < 0 && pid < 0) return null;
    const rows = view.rows.filter((row) => (rank >= 0 ? row[rank] !== null && ranks.has(Number(row[rank])) : pids.has(Number(row[pid]))));
    return {...view, rows, indents: [], count: rows.length + view.count - view.rows.length};
}

/**
 * @param {PageData} data
 * @param {Chosen} narrowed
 * @param {string} [rank]
 */
function narrowViews(data, narrowed, rank) {
    const ranks = parseRanks(rank ?? ''), pids = new Set(records(data, 'processes').filter((row) => row.rank !== null && ranks.has(row.rank)).map((row) => row.pid));
    /** @type {Report} */
    const views = {};
    const unnarrowed = new Map([['leads', OF_WHOLE_RUN], ['path', OF_WHOLE_RUN], ['groups', OF_WHOLE_RUN]]);
    for (const key of data.viewNames.map((name) => /** @type {const} */ (`view:${name}`))) {
        const view = data[key], ofRanks = view && rank && rowsOfRanks(view, ranks, pids);
        if (ofRanks) views[key] = ofRanks;
        if (!ofRanks || narrowed.to) unnarrowed.set(key, ofRanks ? OF_ALL_TIME : OF_WHOLE_RUN);
    }
    ['view:functions', 'view:lines'].forEach((key) => unnarrowed.delete(key));
    return {...views, unnarrowed};
}

/**
 * @param {PageData} data
 * @param {Chosen} selection
 * @returns {Report}
 */
export function narrowCoarsely(data, selection) {
    const {coarse} = data;
    if (isWhole(selection) || !coarse) return data;
    const hasTime = Boolean(selection.from || selection.to), byTime = hasTime && coarse.byTime, grid = byTime || (selection.rank && coarse.byRank);
    const limits = [
        hasTime && !coarse.byTime && 'This file cannot select a time of this run; kymo view can.',
        (selection.pid || selection.tid) && 'This file cannot select processes or threads; kymo view can.',
    ].flatMap((text) => (text ? [text] : []));
    const chosen = parseRanks(selection.rank ?? '');
    if (selection.rank && !listRanks(data.ranks).some(chosen.has)) return {error: `This run has no rank ${selection.rank}.`, isComplete: true};
    if (!grid) return {...data, limits, narrowed: {}};
    const periods = byTime ? periodsIn(grid.periods, rangeOf(selection, data)) : grid.periods;
    if (!periods.length) return {error: 'The selected time is not in this run.', isComplete: true};
    const groups = [...grid.groups.keys()].filter((group) => !selection.rank || listRanks(grid.groups[group]).some(chosen.has));
    const cells = periods.flatMap((period) => groups.map((group) => period.cells[group]));
    const fromNs = periods[0].from, toNs = periods[periods.length - 1].to;
    const narrowed = {...(byTime && between(fromNs, toNs)), rank: selection.rank && formatRanks(groups.flatMap((group) => listRanks(grid.groups[group])))};
    const flame = flameOf(coarse.shape, cells), sources = sourcesOf(data.sources ?? [], cells);
    return {
        ...data, ...narrowViews(data, narrowed, selection.rank), limits, narrowed, flame, sources, pathFlame: undefined, deviceFlame: undefined,
        wall: byTime ? toNs - fromNs : data.wall, cpu: flame.nodes.reduce((sum, node) => sum + node[FIRST_TIME + CPU], 0),
        'view:functions': functionsOf(flame), 'view:lines': data['view:lines'] && linesOf(sources),
    };
}
