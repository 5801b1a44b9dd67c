// Source lines with their times: the hot ones, those that findings name, and under kymo view any file of the run.
import {faint, format, html, remembered, replace, share} from './dom.js';
import {link} from './selection.js';
import {request} from './server.js';
import {records} from './views.js';

// False if this page cannot show that line.
/**
 * @param {Page} page
 * @param {string} file
 * @param {number} line
 * @returns {State | false}
 */
export function sourceLink({run, report}, file, line) {
    const source = report.sources?.find(({path}) => path === file);
    const isHere = source && (source.missing || line > source.length || source.lines.some(([number]) => number === line));
    return Boolean(file && (run.served || isHere)) && {tab: 'source', file, line: line ? String(line) : undefined};
}

/**
 * @param {Page} page
 * @param {SourceFile} file
 * @param {Child} action
 */
function listing(page, file, action) {
    const {state, report} = page, wholeNs = Math.max(report.cpu ?? 0, report.wall ?? 0), isChosen = state.file === file.path;
    const named = new Map(records(report, 'findings').map((finding, index) => [finding.file === file.path ? finding.line : null, index + 1]));
    const lacking = [...named.keys(), isChosen ? Number(state.line) : null].find((line) => line && line > file.length);
    /** @param {number} ns */
    const cost = (ns) => html('td', ns ? {class: 'barred', style: `--share: ${share(ns, wholeNs)}`} : {}, ns > 0 && format(ns, 'ns'));
    const rows = file.lines.map(([line, selfNs, totalNs, text], index) =>
        html('tr', {class: [index && file.lines[index - 1][0] + 1 < line && 'gap', isChosen && Number(state.line) === line && 'target'].filter(Boolean).join(' ')},
            cost(selfNs), cost(totalNs), html('td', {class: 'faint'}, line),
            html('td', {class: 'text'}, text, named.has(line) && html('span', {class: 'badge'}, link({tab: 'findings'}, `finding ${named.get(line)}`)))));
    const head = html('tr', {}, ['self', 'total', 'line'].map((name) => html('th', {}, name)), html('th'));
    return html('div', {class: isChosen && !file.lines.length ? 'listing target' : 'listing'},
        html('h3', {}, html('code', {}, file.path), ' ', action),
        file.missing && html('p', {class: 'note'}, file.missing),
        file.isNewer && html('p', {class: 'note'}, 'This file has changed since the run began, so its lines may have moved.'),
        !file.missing && Boolean(lacking) && html('p', {class: 'note'}, `There is no line ${lacking}: the file has ${file.length} lines. It is not the one that the program was made from.`),
        rows.length > 0 && html('table', {class: 'source'}, html('thead', {}, head), html('tbody', {}, rows)));
}

/**
 * @param {SourceFile} file
 * @param {Report} report
 * @returns {SourceFile}
 */
function withCosts(file, report) {
    const costs = new Map();
    for (const row of records(report, 'lines').filter((other) => other.file === file.path)) {
        // Functions that are inlined into each other may share a line, and its time.
        const [self, total] = costs.get(row.line) ?? [0, 0];
        costs.set(row.line, [self + (row.self_ns ?? 0), Math.max(total, (row.total_ns ?? 0) + (row.blocked_ns ?? 0))]);
    }
    report.sources?.find(({path}) => path === file.path)?.lines.forEach(([line, self, total]) => costs.set(line, [self, total]));
    return {...file, lines: file.lines.map(([line, , , text]) => [line, costs.get(line)?.[0] ?? 0, costs.get(line)?.[1] ?? 0, text])};
}

/** @returns {Section['show']} */
export function sourceSection() {
    const fetchFile = remembered((/** @type {State} */ {file, line}) => [file, line], ({file = '', line}) =>
        request('api/source', {file, line}).then((response) => response.json(), (error) => ({path: file, missing: error.message, lines: [], length: 0})));
    return remembered(({state, report}) => [report.sources, report['view:lines'], state.file, state.line], (page) => {
        const {run, state, report} = page;
        if (run.served && state.file) {
            const holder = html('div', {class: 'whole-file'}, faint('Reading…'));
            fetchFile(state).then((file) => {
                replace(holder, listing(page, withCosts(file, report), link({file: undefined, line: undefined}, 'Back to the hot lines')));
                const target = holder.querySelector('.target');
                if (target instanceof HTMLElement) holder.scrollTop = target.offsetTop - holder.clientHeight / 3;
            });
            return holder;
        }
        const wholeFile = (/** @type {SourceFile} */ {path, lines}) => run.served && lines.length > 0
            && link({tab: 'source', file: path, line: String(lines.reduce((most, line) => (line[2] > most[2] ? line : most))[0])}, 'Whole file');
        if (report.sources?.length) return report.sources.map((file) => listing(page, file, wholeFile(file)));
        return report.sources && report['view:lines'] && html('p', {}, faint('None of the code that took time here has source lines on this machine. Compiled code needs -g for them.'));
    });
}
