// What the widths of the flame graph can stand for, and what they are compared with.
import {ranksOf} from './selection.js';
import {BLOCKED, CPU, TIMES, TRACED, hasTime} from './stacks.js';
import {records} from './views.js';

/** @typedef {import('./stacks.js').Source} Source */

/**
 * @typedef {object} Measure
 * @property {string} id
 * @property {string} title
 * @property {string} meaning
 * @property {Source} now
 * @property {Source} [before]
 * @property {number[]} [sampleNs]  what one sample stands for, in each of the two
 */

const SUMS = [
    {id: 'cpu', title: 'CPU', meaning: 'CPU time, by samples', times: [CPU]},
    {id: 'blocked', title: 'Blocked', meaning: 'time asleep', times: [BLOCKED]},
    {id: 'both', title: 'CPU + blocked', meaning: 'CPU time and time asleep together', times: [CPU, BLOCKED]},
    {id: 'traced', title: 'Traced', meaning: 'the time of traced calls and regions', times: [TRACED]},
];

/**
 * @param {Chosen} selection
 * @param {Report} report
 * @param {Run} run
 * @returns {[kind: string, count: number]}
 */
function membersOf(selection, report, run) {
    if (selection.tid && run.served) return ['thread', selection.tid.split(',').length];
    if (selection.pid && run.served) return ['process', selection.pid.split(',').length];
    return ['rank', ranksOf(report.narrowed ?? selection, run).length];
}

// What the baseline's times are multiplied by, and why.
/** @param {Page} page */
export function baselineScale({run, state, selection, report, baseline}) {
    if (!baseline) return {scale: 1, reasons: []};
    const [kind, count] = membersOf(selection, report, run), [otherKind, otherCount] = membersOf(baseline.selection, baseline.report, run);
    const byMembers = kind === otherKind && count && otherCount ? count / otherCount : 1;
    const byTime = state.scale === 'time' && report.wall && baseline.report.wall ? report.wall / baseline.report.wall : 1;
    const members = count > 1 ? `${count} ${kind}${kind === 'process' ? 'es' : 's'}` : `one ${kind}`;
    return {scale: byMembers * byTime, reasons: [byMembers !== 1 && members, byTime !== 1 && 'the length of the selection'].filter(Boolean)};
}

/**
 * @param {Page} page
 * @param {Flame} flame
 * @param {number[]} times
 * @returns {Pick<Measure, 'before' | 'sampleNs'>}
 */
function otherSide(page, flame, times) {
    const {run: {difference}, report, baseline} = page, isSampled = Number(!times.includes(TRACED));
    if (difference) {
        return {before: {flame, times: times.map((time) => time + TIMES)}, sampleNs: [difference.new.sample * isSampled, difference.old.sample * isSampled]};
    }
    if (!baseline?.report.flame) return {};
    const {scale} = baselineScale(page);
    return {
        before: {flame: baseline.report.flame, times, scale},
        sampleNs: [(report.sample ?? 0) * isSampled, (baseline.report.sample ?? 0) * scale * isSampled],
    };
}

/**
 * @param {Records['findings']} finding
 * @param {number} index
 */
export const findingMeasure = (finding, index) => `${finding.kind}.${index + 1}`;

// Those that have any time. The first is the default.
/**
 * @param {Page} page
 * @returns {Measure[]}
 */
export function measuresOf(page) {
    const {flame, pathFlame, deviceFlame, leads = []} = page.report;
    if (!flame) return [];
    const sums = SUMS.map(({times, ...rest}) => ({...rest, now: {flame, times}, ...otherSide(page, flame, times)}))
        .filter(({now, before}) => now.times.every((time, index) => hasTime({flame, times: [time]}) || (before && hasTime({...before, times: [before.times[index]]}))));
    // What makes one selection slower is as often a wait as it is work.
    if (page.baseline) return sums.sort((a, b) => Number(b.id === 'both') - Number(a.id === 'both'));
    const ofFindings = records(page.report, 'findings').slice(0, leads.length).map((finding, index) => ({
        id: findingMeasure(finding, index), title: `Finding ${index + 1}`, now: {flame: leads[index].flame, times: [CPU]},
        meaning: `the cost of finding ${index + 1}${page.report.unnarrowed ? ' in the whole run' : ''}, divided among the stacks that cause it`,
    }));
    const ofPath = pathFlame ? [{id: 'path', title: 'Critical path', meaning: 'time on the critical path', now: {flame: pathFlame, times: [CPU]}}] : [];
    const ofDevices = deviceFlame ? [{
        id: 'gpu', title: 'GPU', meaning: 'the time of kernels and copies, under the stacks that launched them', now: {flame: deviceFlame, times: [CPU]},
    }] : [];
    return [...sums, ...ofDevices, ...ofPath, ...ofFindings.filter(({id, now}) => id === page.state.measure && hasTime(now))];
}

/** @param {Page} page */
export function inputsOfMeasures({state, report, baseline}) {
    return [report.flame, report.pathFlame, report.deviceFlame, report.leads, baseline?.report.flame, Boolean(baseline), state.measure, state.scale];
}
