// The parts of the page. Each gives nothing where the run has no data for it.
import {activityChart, causalChart, counterCharts, trafficChart} from './charts.js';
import {choice, faint, format, html, share} from './dom.js';
import {grouped, records, sortableTable} from './tables.js';

const MOST_CURVES = 24;

function findingItem(finding, flame) {
    const place = finding.file && `${finding.file}${finding.line ? `:${finding.line}` : ''}`;
    const name = finding.function && html('code', {}, finding.function);
    return html('li', {},
        html('div', {class: 'cost'}, html('strong', {}, finding.cost_ns ? `${Math.round(finding.wall_pct)}%` : '!'),
            finding.cost_ns > 0 && faint(format(finding.cost_ns, 'ns'))),
        html('div', {},
            html('p', {}, html('strong', {}, finding.message)),
            (name || place) && html('p', {}, name && flame ? html('button', {title: 'Find in the flame graph', onclick: () => flame.find(finding.function)}, name) : name,
                ' ', faint(place)),
            html('p', {}, finding.advice)));
}

function findings(data, flame) {
    if (data.before !== undefined) return null;
    const rows = records(data['view:findings']);
    return rows.length ? html('ol', {class: 'findings'}, rows.map((row) => findingItem(row, flame))) : html('p', {}, 'Nothing stands out.');
}

function causalCurves(data) {
    const rows = records(data['view:causal']).filter((row) => row.predicted_pct !== null);
    const shown = grouped(rows, (row) => JSON.stringify([row.location, row.progress_point, row.measure])).slice(0, MOST_CURVES);
    const scale = shown.flat().flatMap((row) => [row.predicted_pct, row.low_pct ?? 0, row.high_pct ?? 0]).map((value) => Math.max(-100, Math.min(value, 100)));
    return rows.length > 0 && [
        html('p', {}, faint('Across: how much faster this code is made. Up: what the program gains, with its 95% interval.')),
        html('div', {class: 'cards'}, shown.map((curve) => causalChart(curve, scale))),
    ];
}

function sourceListing(file, wholeNs) {
    const cost = (ns) => html('td', ns ? {class: 'barred', style: `--share: ${share(ns, wholeNs)}`} : {}, ns > 0 && format(ns, 'ns'));
    const rows = file.lines.map(([line, selfNs, totalNs, text], index) =>
        html('tr', {class: index && file.lines[index - 1][0] + 1 < line ? 'gap' : undefined},
            cost(selfNs), cost(totalNs), html('td', {class: 'faint'}, line), html('td', {class: 'text'}, text)));
    const head = html('tr', {}, ['self', 'total', 'line'].map((name) => html('th', {}, name)), html('th', {class: 'text'}, file.path));
    return html('table', {class: 'source'}, html('thead', {}, head), html('tbody', {}, rows));
}

function traffic(data) {
    const view = data['view:traffic'];
    const cut = view?.count > view?.rows.length ? ` These are the largest ${view.rows.length} of ${view.count} pairs.` : '';
    return view && [html('p', {}, faint(`Bytes from the rank of each row to the rank of each column.${cut}`)), trafficChart(records(view))];
}

function viewTables(data) {
    const names = Object.keys(data).filter((key) => key.startsWith('view:')).map((key) => key.slice('view:'.length))
        .filter((name) => name !== 'findings' && name !== 'changes');
    const holder = html('div');
    const show = (index) => holder.replaceChildren(sortableTable(names[index], data[`view:${names[index]}`]));
    if (!names.length) return null;
    show(0);
    return [choice('View', names, show), holder];
}

export const SECTIONS = [
    ['findings', 'Findings', findings],
    ['changes', 'Changes', (data) => data['view:changes'] && sortableTable('changes', data['view:changes'])],
    ['causal', 'What a speed-up would gain', causalCurves],
    ['flame', 'Flame graph', (_, flame) => flame?.elements()],
    ['timeline', 'Over time', (data) => data.overview?.rows.length > 0 && activityChart(data.overview)],
    ['traffic', 'MPI traffic', traffic],
    ['tables', 'Tables', viewTables],
    ['source', 'Source', (data) => data.sources?.length > 0 && data.sources.map((file) => sourceListing(file, Math.max(data.cpu, data.wall)))],
    ['counters', 'Counters', (data) => data.overview?.counters.length > 0 && counterCharts(data.overview)],
];
