// The parts of the page. Each is asked for its content at every change, and gives nothing where it has no data.
import {causalChart, trafficChart} from './charts.js';
import {comparisonSection, verdict} from './comparison.js';
import {faint, html, remembered} from './dom.js';
import {findingsSection} from './findings.js';
import {flameSection} from './flame.js';
import {groupCards} from './groups.js';
import {efficiencyBars, scalingPictures, stepBars} from './pictures.js';
import {link} from './selection.js';
import {sourceSection} from './source.js';
import {Table, tableLink, tablesSection} from './tables.js';
import {embeddedSource, serverSource} from './timeline/sources.js';
import {TimelineView} from './timeline/timeline.js';
import {grouped, records} from './views.js';

const MOST_CURVES = 24;
const PATH_ROWS = 6;

// A section that shows one member of the report.
/**
 * @param {keyof Report} key
 * @param {(page: Page) => Content} make
 */
function ofMember(key, make) {
    return {key, show: remembered((/** @type {Page} */ {report}) => [report[key]], make)};
}

/**
 * @param {string} name
 * @returns {Section['show']}
 */
function tableOf(name) {
    const table = new Table(`${name}_`);
    return (page) => {
        const view = page.report[`view:${name}`];
        return view && table.show(page, name, view);
    };
}

/** @returns {Section['show']} */
function criticalPath() {
    const table = new Table('path_', {hasControls: false});
    const content = remembered((/** @type {Report} */ report) => [report.path, report['view:path']], ({path, 'view:path': view}) => path && view && {
        view: {...view, rows: view.rows.slice(0, PATH_ROWS), count: 0},
        element: html('div', {},
            html('p', {}, faint(`The work that the run's length depends on. Gain: what removing a function would save before another path takes over. ${path} `),
                link({tab: 'flame', measure: 'path', zoom: undefined}, 'Frames'), ' · ', link(tableLink('path'), 'All rows')), table.element),
    });
    return (page) => {
        const made = content(page.report);
        if (made) table.show(page, 'path', made.view);
        return made && made.element;
    };
}

/** @param {Page} page */
function causalCurves({report}) {
    const rows = /** @type {Prediction[]} */ (records(report, 'causal').filter((row) => row.predicted_pct !== null));
    const shown = grouped(rows, (row) => JSON.stringify([row.location, row.progress_point, row.measure])).slice(0, MOST_CURVES);
    const scale = shown.flat().flatMap((row) => [row.predicted_pct, row.low_pct ?? 0, row.high_pct ?? 0]).map((value) => Math.max(-100, Math.min(value, 100)));
    return rows.length > 0 && [
        html('p', {}, faint('Across: how much faster this code is made. Up: what the program gains, with its 95% interval.')),
        html('div', {class: 'cards'}, shown.map((curve) => causalChart(curve, scale))),
    ];
}

/** @param {Page} page */
function traffic({report}) {
    const view = report['view:traffic'];
    if (!view) return null;
    const cut = view.count > view.rows.length ? ` These are the largest ${view.rows.length} of ${view.count} pairs.` : '';
    return [html('p', {}, faint(`Bytes from the rank of each row to the rank of each column.${cut}`)), trafficChart(records(report, 'traffic'))];
}

/** @returns {Section['show']} */
function timeline() {
    return remembered(() => [], ({run: {served, timeline: coarse}}) => {
        const source = served ? serverSource() : coarse && embeddedSource(coarse);
        return source && new TimelineView(source).element;
    });
}

/** @returns {Section['show']} */
function steps() {
    return remembered(({whole, state}) => [whole.steps, state.from, state.to], (page) => page.whole.steps && stepBars(page, page.whole.steps));
}

/** @returns {Section[]} */
export function makeSections() {
    return [
        {id: 'verdict', title: 'Verdict', show: remembered(() => [], ({run}) => run.difference && verdict(run.difference))},
        {id: 'changes', title: 'Changes', show: tableOf('changes')},
        {id: 'scaling', title: 'Scaling', ...ofMember('view:scaling', scalingPictures)},
        {id: 'losses', title: 'Sizes and losses', show: tableOf('scaling')},
        {id: 'findings', title: 'Findings', key: 'leads', show: findingsSection()},
        {id: 'groups', title: 'Where each thread is', label: 'Threads', ...ofMember('groups', groupCards)},
        {id: 'path', title: 'Critical path', key: 'path', show: criticalPath()},
        {id: 'causal', title: 'What a speed-up would gain', label: 'Causal', ...ofMember('view:causal', causalCurves)},
        {id: 'timeline', title: 'Timeline', show: timeline()},
        {id: 'steps', title: 'Steps', show: steps()},
        {id: 'comparison', title: 'Comparison', key: 'flame', show: comparisonSection()},
        {id: 'flame', title: 'Flame graph', key: 'flame', show: flameSection()},
        {id: 'efficiency', title: 'Efficiency', ...ofMember('view:efficiency', ({report}) => efficiencyBars(report))},
        {id: 'traffic', title: 'MPI traffic', label: 'Traffic', ...ofMember('view:traffic', traffic)},
        {id: 'tables', title: 'Tables', key: 'isComplete', show: tablesSection()},
        {id: 'source', title: 'Source', key: 'sources', show: sourceSection()},
    ];
}
