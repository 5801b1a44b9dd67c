// Pictures of efficiency, steps and scaling.
import {card, plot} from './charts.js';
import {faint, format, html, legendEntry, svg} from './dom.js';
import {between, comparing, go, link, rangeOf} from './selection.js';
import {grouped, records} from './views.js';

// POP takes an efficiency of 80% for acceptable.
const GOOD_EFFICIENCY = 0.8, POOR_EFFICIENCY = 0.6;
const MOST_LOSSES = 6;
const LOSS_HUES = [25, 265, 340, 190, 55, 120];

// The metrics as a tree of bars, in which each is the product of those below it.
/** @param {Report} report */
export function efficiencyBars(report) {
    const rows = records(report, 'efficiency'), indents = report['view:efficiency']?.indents ?? [];
    return rows.length > 0 && [
        html('p', {}, faint('Each figure is the product of those indented below it, so the shortest bar says where most is lost.')),
        html('div', {class: 'gauges'}, rows.flatMap(({name, value, lost_to: lostTo}, index) => [
            html('span', {class: indents[index] ? undefined : 'whole', style: `padding-left: ${(indents[index] ?? 0) * 18}px`}, name.replaceAll('_', ' ')),
            html('div', {class: 'gauge'}, value !== null
                && html('div', {class: value >= GOOD_EFFICIENCY ? 'good' : value >= POOR_EFFICIENCY ? 'fair' : 'poor', style: `width: ${100 * value}%`})),
            html('strong', {}, value === null ? 'unknown' : `${Math.round(100 * value)}%`), faint(`lost to ${lostTo}`),
        ])),
    ];
}

/** @param {Step} step */
const rangeOfStep = ([, start, duration]) => between(start, start + duration);

/** @param {Step} step */
function describeStep([number, , duration, , lateRank, cause]) {
    return [`Step ${number}: ${format(duration, 'ns')}`, lateRank !== null && `rank ${lateRank} is late`, cause && `longer in ${cause}`].filter(Boolean).join(', ');
}

// One bar for each step of the whole run, whatever is selected. A click selects a step.
/**
 * @param {Page} page
 * @param {Steps} steps
 */
export function stepBars({run, selection}, {bars, usual: [usual], marker, perBar, perItem}) {
    const most = Math.max(...bars.map(([, , duration]) => duration)), slowest = bars.slice(1).reduce((a, b) => (b[2] > a[2] ? b : a), bars[bars.length - 1]);
    const [fromNs, toNs] = rangeOf(selection, run), hasTime = selection.from || selection.to;
    const details = html('div', {class: 'details', role: 'status'}, faint(`A usual step of ${marker} takes ${format(usual[2] / perItem, 'ns')}. Click a step to select it.`));
    const columns = bars.map((step) => {
        const [, start, duration, isSlow] = step, isOutside = hasTime && (start + duration / 2 < fromNs || start + duration / 2 > toNs);
        return html('div', {
            class: isOutside ? 'step outside' : 'step', title: describeStep(step), onmouseenter: () => details.replaceChildren(html('strong', {}, describeStep(step))),
            onclick: () => go({...rangeOfStep(step), view: undefined}),
        }, html('div', {class: isSlow ? 'slow' : undefined, style: `height: ${(100 * duration) / most}%`}));
    });
    const chosen = bars.find(([, start, duration]) => start === fromNs && start + duration === toNs) ?? slowest;
    return [
        details,
        html('div', {class: 'steps', role: 'img', 'aria-label': 'The length of each step'},
            html('div', {class: 'axis upright'}, html('span', {}, format(most, 'ns')), html('span', {}, '0')),
            html('div', {class: bars.length > 200 ? 'bars dense' : 'bars'}, columns, html('div', {class: 'usual', style: `bottom: ${(100 * usual[2]) / most}%`})),
            html('span'), html('div', {class: 'axis'}, html('span', {}, `step ${bars[0][0]}`), html('span', {}, `step ${bars[bars.length - 1][0]}`))),
        html('div', {class: 'controls'}, legendEntry('var(--accent)', 'usual'), legendEntry('var(--mpi)', 'slow'),
            perItem > 1 && faint(`Steps are summed by ${perItem}.`), perBar > 1 && faint(`Each bar is the slowest of ${perBar}.`),
            chosen[0] !== usual[0] && Boolean(chosen[3] || hasTime) && link({...comparing(rangeOfStep(chosen), rangeOfStep(usual)), view: undefined, tab: 'comparison'}, `Compare step ${chosen[0]} with a usual one`)),
    ];
}

/**
 * @param {Records['scaling'][]} sizes
 * @param {'speedup' | 'efficiency'} column
 * @param {(size: number) => number} ideal
 * @param {(value: number) => string} formatY
 */
function sizeChart(sizes, column, ideal, formatY) {
    const values = sizes.flatMap((row) => [row[column] ?? 0, ideal(row.size)]);
    return plot(column, sizes[sizes.length - 1].size, values, (size) => format(size, 'real'), formatY, (at) => [
        svg('polyline', {class: 'curve ideal', points: sizes.map(({size}) => at(size, ideal(size))).join(' ')}),
        svg('polyline', {class: 'curve', points: sizes.map((row) => at(row.size, row[column] ?? 0)).join(' ')}),
        ...sizes.map((row) => {
            const [cx, cy] = at(row.size, row[column] ?? 0);
            return svg('circle', {class: 'point', cx, cy, r: 2.5}, svg('title', {}, `size ${row.size}: ${formatY(row[column] ?? 0)}`));
        }),
    ]);
}

// Each size's time as a bar of its ideal time and of what each part of the critical path loses.
/**
 * @param {Records['scaling'][]} sizes
 * @param {Records['scaling'][]} losses
 */
function lossBars(sizes, losses) {
    const named = grouped(losses, (row) => row.name ?? '').slice(0, MOST_LOSSES).map((rows, index) => ({rows, colour: `hsl(${LOSS_HUES[index]} 62% 55%)`}));
    /** @type {(name: string, ns: number, whole: number, colour: string) => Child} */
    const piece = (name, ns, whole, colour) => ns > 0 && html('div', {title: `${name}: ${format(ns, 'ns')}`, style: `flex: ${ns / whole} 1 0; background: ${colour}`});
    return [
        html('div', {class: 'controls'}, legendEntry('var(--running)', 'ideal time'), named.map(({rows, colour}) => legendEntry(colour, rows[0].name ?? '')),
            legendEntry('var(--blocked)', 'other losses')),
        html('div', {class: 'gauges'}, sizes.flatMap(({size, time_ns: time, ideal_ns: ideal, lost_ns: lost}) => {
            const own = named.map(({rows}) => rows.find((row) => row.size === size)?.lost_ns ?? 0);
            return [
                html('span', {class: 'whole'}, `size ${size}`),
                html('div', {class: 'gauge'}, piece('ideal time', Math.min(ideal, time), time, 'var(--running)'),
                    named.map(({rows, colour}, index) => piece(rows[0].name ?? '', own[index], time, colour)),
                    piece('other losses', lost - own.reduce((sum, ns) => sum + ns, 0), time, 'var(--blocked)')),
                html('strong', {}, format(time, 'ns')), faint(lost > 0 && `${format(lost, 'ns')} lost`),
            ];
        })),
    ];
}

/** @param {Page} page */
export function scalingPictures({run, report}) {
    const rows = records(report, 'scaling'), sizes = rows.filter((row) => row.kind === 'run');
    if (!sizes.length) return null;
    const first = sizes[0].size, last = sizes[sizes.length - 1], word = run.scaling === 'weak' ? 'Scaled speed-up' : 'Speed-up';
    return [
        html('p', {}, html('strong', {}, `From size ${first} to ${last.size}, the ${word.toLowerCase()} is ${last.speedup?.toFixed(2)} of an ideal ${format(last.size / first, 'real')}.`)),
        html('div', {class: 'sides'}, card(word, 'by size; the dashes are ideal', sizeChart(sizes, 'speedup', (size) => size / first, (value) => format(value, 'real'))),
            card('Efficiency', 'by size', sizeChart(sizes, 'efficiency', () => 1, (value) => `${Math.round(100 * value)}%`))),
        html('h3', {}, 'Where the time goes at each size'),
        ...lossBars(sizes, rows.filter((row) => row.kind !== 'run' && row.kind !== 'wait')),
    ];
}
