// The findings, each with its ways into the rest of the page.
import {faint, format, html, remembered} from './dom.js';
import {findingMeasure} from './measures.js';
import {between, comparing, describeRange, link, otherRanks} from './selection.js';
import {sourceLink} from './source.js';
import {hasRowWith, tableLink} from './tables.js';
import {records} from './views.js';

// For each kind, the tables that have its figures, the best first. Others have `functions`.
/** @type {Record<string, string[] | undefined>} */
const TABLES = {
    crash: ['processes'], deadlock: ['waits'], hang: ['waits'], stall: ['waits'], late_rank: ['ranks'], rank_imbalance: ['imbalance', 'ranks'],
    serialized_ranks: ['path'], communication: ['mpi'], contended_lock: ['locks', 'waits'], starved_consumer: ['waits'],
    thread_imbalance: ['openmp', 'threads'], serial_section: ['path'], runtime_overhead: ['openmp', 'waits'], oversubscription: ['threads'],
    slow_steps: ['steps'], file_reread: ['files'], tiny_reads: ['files'], tiny_writes: ['files'], metadata_storm: ['folders', 'files'],
    slow_io: ['files'], idle_gpu: ['gpu'], launch_bound: ['gpu'], copy_bound: ['gpu'], growing_memory: ['heap', 'processes'],
    pageable_copy: ['launches'], synchronous_copy: ['launches'], needless_sync: ['gpu'], unused_gpu: ['gpu'],
    page_faults: ['processes'], gil_contention: ['gil'], garbage_collection: ['gc'], blocked_event_loop: ['asyncio'],
    hot_function: ['path'], sleeping: ['waits'], startup: ['startup'],
};

// Advice is written for the terminal. Here its flags become the parts of the page that do the same; flags for recording stay.
/**
 * @param {Page} page
 * @param {string} advice
 */
export function adviceFor({report}, advice) {
    return advice.split(/(--view \w+|--from|--heap(?= shows))/).map((part, index, parts) => {
        if (index % 2 === 0) return part;
        const name = part === '--heap' ? 'heap' : part.slice('--view '.length), opensSentence = /(^|\. )$/.test(parts[index - 1]);
        if (part === '--heap' && !report['view:heap']) return `${opensSentence ? 'A' : 'a'} recording with --heap`;
        if (part === '--from') return link({tab: 'timeline'}, `${opensSentence ? 'A' : 'a'} later range on the timeline`);
        return link(tableLink(name), `${opensSentence ? 'The' : 'the'} ${name} table`);
    });
}

/**
 * @param {Page} page
 * @param {Records['findings']} finding
 */
function tableOf({report}, finding) {
    const name = [...(TABLES[finding.kind] ?? []), 'functions'].find((other) => report[`view:${other}`]), view = name && report[`view:${name}`];
    // A late rank stands out only beside the others.
    const filter = view && finding.kind !== 'late_rank' && [finding.subject, finding.function].find((text) => text && hasRowWith(view, text));
    return name && link(tableLink(name, filter || undefined), `Table: ${name}`);
}

/**
 * @param {Page} page
 * @param {Records['findings']} finding
 * @param {number} index
 */
function linksOf(page, finding, index) {
    const {run, report, selection} = page, {from = 0, to, rank, tid, lane, flame} = report.leads?.[index] ?? {};
    const search = finding.function && [flame, report.flame].some((one) => one?.names.includes(finding.function ?? '')) ? `"${finding.function}"` : undefined, hasFrames = flame && flame.nodes.length > 1;
    const source = finding.file && sourceLink(page, finding.file, finding.line ?? 0), time = {from: selection.from, to: selection.to};
    const others = rank !== undefined && otherRanks(String(rank), run);
    return [
        link({tab: 'timeline', view: undefined, open: undefined, at: undefined, lane: lane?.join('.'), ...(to && between(from, to))}, to ? `Timeline: ${describeRange(from, to)}` : 'Timeline'),
        (hasFrames || search) && link({...comparing(selection, null), tab: 'flame', direction: undefined, search, measure: hasFrames ? findingMeasure(finding, index) : undefined},
            hasFrames ? `Frames: ${format(finding.cost_ns, 'ns')}` : 'Frames'),
        source && link(source, `Source: ${finding.file?.split('/').pop()}${finding.line ? `:${finding.line}` : ''}`),
        report.groups && ['deadlock', 'hang'].includes(finding.kind) && link({tab: 'groups'}, 'Where each thread is'),
        tableOf(page, finding),
        others && link({...comparing({...time, rank: String(rank)}, {...time, rank: others}), tab: 'comparison'}, `Rank ${rank} against the others`),
        tid !== undefined && run.served && run.threads.count > 1 && !selection.tid && link({tid: String(tid)}, `Only thread ${tid}`),
    ];
}

/**
 * @param {Page} page
 * @param {Records['findings']} finding
 * @param {number} index
 */
function findingItem(page, finding, index) {
    return html('li', {class: finding.cost_ns ? undefined : 'costless'},
        html('div', {class: 'cost'}, html('strong', {}, finding.cost_ns ? `${Math.round(finding.wall_pct ?? 0)}%` : '!'),
            Boolean(finding.cost_ns) && faint(format(finding.cost_ns, 'ns')), Boolean(finding.whole_run) && faint(' of the whole run')),
        html('div', {},
            html('p', {}, html('strong', {}, finding.message)), html('p', {}, adviceFor(page, finding.advice ?? '')),
            html('div', {class: 'ways'}, linksOf(page, finding, index))));
}

/** @returns {Section['show']} */
export function findingsSection() {
    return remembered(({report}) => [report.leads, report.sources, report.isComplete && report], (page) => {
        if (!page.canSelect || page.report.error) return null;
        const rows = records(page.report, 'findings');
        if (rows.length) return html('ol', {class: 'findings'}, rows.map((row, index) => findingItem(page, row, index)));
        return html('p', {}, page.report.leads ? 'Nothing stands out.' : faint('Looking for causes…'));
    });
}
