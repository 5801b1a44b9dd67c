// Lays out the timeline's rows, from the run's tracks and what the user has opened.
import {formatRanks} from '../ranges.js';
import {firstReaching} from './lane.js';
import {keyOf} from './loader.js';

export const BOX_HEIGHT = 16;
const HEADING_HEIGHT = 22, STATES_HEIGHT = 22, COUNTER_HEIGHT = 38, ODD_HEIGHT = 15, HEAT_HEIGHT = 192, MOST_HEAT_ROW_HEIGHT = 8;
// With more threads, only the busiest begins open.
const MOST_OPEN_THREADS = 4;
// Of its process's CPU time. A worker that is starved still has more.
const HELPER_CPU_SHARE = 0.02;
// Beyond the first few, frames that so little of the sampled time in view reaches are folded, or a deep import would push
// all other lanes off the screen.
const UNFOLDED_FRAMES = 5, LEAST_SHARE_OF_FRAMES = 0.15;
/** @type {[Timeline.Part, string][]} */
const PART_LABELS = [['waits', 'waits'], ['marks', 'marks'], ['python', 'GC, event loop'], ['calls', 'calls'], ['samples', 'sampled stacks']];

// A thread that MPI keeps in each rank.
/** @type {(track: Timeline.Track, process: Timeline.Track) => boolean} */
const isHelper = ({kind, number, cpu}, process) => kind === 'thread' && process.rank !== undefined && number !== process.number && cpu < HELPER_CPU_SHARE * process.cpu;

/** @param {Timeline.Track} process */
const processName = ({rank, name, number}) => (rank === undefined ? `${name} ${number}` : `rank ${rank}`);

/** @param {Timeline.Track} track */
const trackName = ({kind, name, command, number}) => (kind === 'queue' ? [command, name].filter(Boolean).join(' ') : `${name} ${number}`);

/**
 * @param {Timeline.Track} track
 * @param {Timeline.Track | undefined} process
 */
export function fullName(track, process) {
    if (process?.rank === undefined) return trackName(track);
    return track.number === process.number && track.kind === 'thread' ? processName(process) : `${processName(process)}, ${trackName(track)}`;
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} keyFor
 */
function groupedBy(items, keyFor) {
    /** @type {Map<string, T[]>} */
    const groups = new Map();
    for (const item of items) groups.get(keyFor(item))?.push(item) ?? groups.set(keyFor(item), [item]);
    return groups;
}

/**
 * @param {Timeline.Box[][]} rows of a flame chart
 * @param {Timeline.Span} view
 */
function commonDepth(rows, {from, to}) {
    const coveredNs = (/** @type {Timeline.Box[]} */ boxes = []) => boxes.slice(firstReaching(boxes, from), firstReaching(boxes, to) + 1)
        .reduce((ns, {left, right}) => ns + Math.max(0, Math.min(right, to) - Math.max(left, from)), 0);
    const leastNs = LEAST_SHARE_OF_FRAMES * coveredNs(rows[0]), depth = rows.findIndex((boxes, index) => index >= UNFOLDED_FRAMES && coveredNs(boxes) <= leastNs);
    // The row that unfolds them takes room as well.
    return depth < 0 || depth + 2 >= rows.length ? rows.length : depth;
}

export class Layout {
    constructor() {
        /** @type {Timeline.Row[]} */
        this.rows = [];
        this.height = 0;
        this.view = {from: 0, to: 0};
        // A part of a lane keeps the most rows that it has had, so that the lanes stand still while the view moves.
        /** @type {Map<string, number>} */
        this.depths = new Map();
        /** @type {Set<string>} */
        this.toggled = new Set();
        /** @type {Map<string, Timeline.Track[]>} */
        this.children = new Map();
        /** @type {Map<string, Timeline.Counter[]>} */
        this.counters = new Map();
        /** @type {Map<string, Timeline.Row>} */
        this.byKey = new Map();
    }

    /** @param {Omit<Timeline.Row, 'top'>} row */
    add(row) {
        const placed = {...row, top: this.height};
        this.rows.push(placed);
        this.byKey.set(row.key, placed);
        this.height += row.height;
        return placed;
    }

    /**
     * @param {string} key
     * @param {number} depth
     */
    mostDepth(key, depth) {
        const most = Math.max(this.depths.get(key) ?? 0, depth);
        this.depths.set(key, most);
        return most;
    }

    /** @param {Timeline.Track} process */
    workersOf(process) {
        return (this.children.get(keyOf(process)) ?? []).filter((track) => track.kind === 'thread' && !isHelper(track, process));
    }

    // Gives whether it is open.
    /**
     * @param {Omit<Timeline.Row, 'top' | 'kind' | 'height'> & Partial<Timeline.Row>} row
     * @param {boolean} beginsOpen
     */
    addFolding(row, beginsOpen) {
        return this.add({kind: 'heading', height: HEADING_HEIGHT, ...row, toggle: row.key, isOpen: beginsOpen !== this.toggled.has(row.key)}).isOpen;
    }

    // The user's own counters are always shown.
    /**
     * @param {Timeline.Track} track
     * @param {number} indent
     */
    addCounters(track, indent) {
        const all = this.counters.get(keyOf(track)) ?? [], measured = all.filter(({unit}) => unit);
        const addRow = (/** @type {Timeline.Counter} */ counter) =>
            this.add({key: `${keyOf(counter)}c`, kind: 'counter', height: COUNTER_HEIGHT, label: counter.name, indent: indent + (counter.unit ? 1 : 0), counter, track});
        all.filter(({unit}) => !unit).forEach(addRow);
        if (measured.length && this.addFolding({key: `${keyOf(track)}m`, label: `${track.kind} counters`, indent}, false)) measured.forEach(addRow);
    }

    /**
     * @param {import('./loader.js').Loader} loader
     * @param {Pick<Timeline.Row, 'label' | 'indent' | 'startsGroup' | 'select'> & {track: Timeline.Track, process: Timeline.Track}} lane
     * @param {boolean} beginsOpen
     */
    addLane(loader, lane, beginsOpen) {
        const {track, process, indent} = lane, key = keyOf(track);
        if (!this.addFolding({...lane, key, kind: 'states', height: STATES_HEIGHT}, beginsOpen)) return false;
        for (const [kind, label] of PART_LABELS) {
            const rows = loader.kept.get(key)?.rows[kind] ?? [], all = this.mostDepth(key + kind, rows.length), foldKey = `${key}d`;
            const common = kind === 'samples' ? this.mostDepth(foldKey, commonDepth(rows, this.view)) : all, depth = this.toggled.has(foldKey) ? all : common;
            if (depth) this.add({key: key + kind, kind, depth, height: depth * BOX_HEIGHT + 3, label: track.kind === 'queue' ? 'work' : label, indent: indent + 1, track, process});
            if (common < all) this.addFolding({key: foldKey, label: `rare frames (${all - common})`, indent: indent + 1}, false);
        }
        this.addCounters(track, indent + 1);
        return true;
    }

    /**
     * @param {import('./loader.js').Loader} loader
     * @param {Timeline.Track} process
     * @param {number} indent
     * @param {(track: Timeline.Track) => boolean} beginsOpen
     */
    addProcess(loader, process, indent, beginsOpen) {
        const tracks = this.children.get(keyOf(process)) ?? [], label = processName(process);
        const select = process.rank === undefined ? {pid: String(process.number)} : {rank: String(process.rank)};
        // A device's runtime brings many threads, which would push its queues off the screen.
        const order = (/** @type {Timeline.Track} */ {kind, number}) => (kind === 'queue' ? 1 : number === process.number ? 0 : 2);
        const helpers = tracks.filter((track) => isHelper(track, process)), others = tracks.filter((track) => !isHelper(track, process)).sort((a, b) => order(a) - order(b));
        /** @type {(track: Timeline.Track, depth: number) => void} */
        const addTrack = (track, depth) => {
            const own = track.kind === 'thread' ? {...select, tid: String(track.number)} : undefined;
            this.addLane(loader, {track, process, label: trackName(track), indent: indent + depth, select: own}, beginsOpen(track));
        };
        // A process with one lane needs no heading.
        const isOpen = others.length === 1
            ? this.addLane(loader, {track: others[0], process, label, indent, select, startsGroup: true}, beginsOpen(others[0]))
            : this.addFolding({key: keyOf(process), label, remark: process.command, indent, select, process, startsGroup: true}, true);
        if (!isOpen) return;
        if (others.length !== 1) others.forEach((track) => addTrack(track, 1));
        if (helpers.length && this.addFolding({key: `${keyOf(process)}h`, label: `idle threads (${helpers.length})`, indent: indent + 1}, false)) helpers.forEach((track) => addTrack(track, 2));
        this.addCounters(process, indent + 1);
    }

    /** @param {import('./loader.js').Loader} loader */
    addHeatMap({lanes, heatMap, source}) {
        const count = lanes?.ranks ?? 0, odd = heatMap?.odd ?? [], rows = heatMap?.rows ?? [];
        const covered = heatMap?.covered ?? 1, remark = heatMap?.done !== 1 ? '' : [
            odd.length ? 'the odd ones first' : 'none stands out', covered < 1 && `this file has only ${Math.floor(100 * covered)}% of the nodes`,
            `${source.fixed ? 'kymo view' : 'a click'} opens any rank's lanes`,
        ].filter(Boolean).join('; ');
        if (!this.addFolding({key: 'heat', label: `${count.toLocaleString('en-US')} ranks`, remark, indent: 0, startsGroup: true}, true)) return;
        for (const heat of odd) {
            this.add({key: `odd${heat[0]}`, kind: 'odd', height: ODD_HEIGHT, label: `rank ${heat[0]}`, indent: 1, heat: [heat], select: {rank: String(heat[0])}});
        }
        const height = rows.length ? rows.length * Math.min(MOST_HEAT_ROW_HEIGHT, Math.floor(HEAT_HEIGHT / rows.length)) : HEAT_HEIGHT;
        this.add({key: 'all', kind: 'heat', height: height + 6, label: 'all, in order', indent: 1, heat: rows});
    }

    /**
     * @param {import('./loader.js').Loader} loader
     * @param {{toggled: Set<string>, view: Timeline.Span, lead: string | undefined}} state `lead` is the lane that a finding has led to
     */
    update(loader, {toggled, view, lead}) {
        const {lanes, outline} = loader, tracks = lanes?.tracks ?? [];
        Object.assign(this, {rows: [], height: 0, toggled, view, byKey: new Map()});
        this.children = groupedBy(tracks, ({capture, parent}) => keyOf({capture, id: parent}));
        this.counters = groupedBy(lanes?.counters ?? [], ({capture, track}) => keyOf({capture, id: track}));
        if (outline.steps) this.add({key: 'steps', kind: 'steps', height: BOX_HEIGHT + 4, label: 'steps', remark: outline.stepName, indent: 0});
        if (outline.path) this.add({key: 'path', kind: 'path', height: BOX_HEIGHT + 4, label: 'critical path', indent: 0});
        if (lanes?.hasHeatMap) this.addHeatMap(loader);

        const nodes = tracks.filter(({kind}) => kind === 'node'), processes = tracks.filter(({kind}) => kind === 'process'), ranks = processes.filter(({rank}) => rank !== undefined);
        const threads = new Set((ranks.length ? ranks : processes).flatMap((process) => this.workersOf(process)));
        const busiest = [...threads].sort((a, b) => b.cpu - a.cpu)[0];
        const beginsOpen = (/** @type {Timeline.Track} */ track) => track.kind === 'queue' || (threads.size <= MOST_OPEN_THREADS && threads.has(track))
            || (lead ? keyOf(track) === lead : track === busiest && !lanes?.hasHeatMap);
        const rankOrder = (/** @type {Timeline.Track} */ {rank}) => rank ?? Number.MAX_SAFE_INTEGER;
        const processesOf = (/** @type {Timeline.Track} */ node) => (this.children.get(keyOf(node)) ?? []).sort((a, b) => rankOrder(a) - rankOrder(b));
        const hasNodes = nodes.length > 1;
        for (const node of nodes.sort((a, b) => rankOrder(processesOf(a)[0]) - rankOrder(processesOf(b)[0]))) {
            if (hasNodes && !this.addFolding({key: keyOf(node), label: node.name, remark: 'node', indent: 0, startsGroup: true}, true)) continue;
            for (const process of processesOf(node)) this.addProcess(loader, process, hasNodes ? 1 : 0, beginsOpen);
            this.addCounters(node, hasNodes ? 1 : 0);
        }
    }

    /**
     * @param {number} top
     * @param {number} bottom
     */
    between(top, bottom) {
        return this.rows.filter((row) => row.top + row.height > top && row.top <= bottom);
    }

    // The ranks, processes or threads of the rows between two heights. Nothing, if those are all that there are.
    /**
     * @param {number} top
     * @param {number} bottom
     * @param {Timeline.Lanes} lanes
     * @returns {State}
     */
    selectionBetween(top, bottom, lanes) {
        const rows = this.between(top, bottom), none = {rank: undefined, pid: undefined, tid: undefined};
        const ranks = rows.flatMap((row) => (row.heat ?? []).filter((_, index, all) => index >= heatIndex(row, top) && index <= Math.min(heatIndex(row, bottom), all.length - 1)))
            .flatMap(([first, last]) => Array.from({length: last - first + 1}, (_, index) => first + index));
        const chosen = new Set(rows.flatMap(({track, process, isOpen}) => (!process ? [] : track ? [track] : isOpen ? [] : this.children.get(keyOf(process)) ?? [])));
        const processes = [...new Set(rows.flatMap(({process}) => process ?? []))].filter((process) => this.children.get(keyOf(process))?.some((track) => chosen.has(track)));
        const isCut = (/** @type {Timeline.Track} */ process) => this.workersOf(process).some((track) => !chosen.has(track));
        if (!lanes.hasHeatMap && !lanes.tracksLeftOut && !lanes.tracks.some((track) => track.kind === 'process' && isCut(track))) return none;
        const areRanks = processes.every(({rank}) => rank !== undefined), numbers = (/** @type {Timeline.Track[]} */ tracks) => tracks.map(({number}) => number).join(',');
        const areWhole = ranks.length > 0 || !processes.some(isCut);
        const allRanks = new Set([...ranks, ...processes.flatMap(({rank}) => rank ?? [])]);
        return {
            rank: (areRanks || ranks.length) && (allRanks.size < lanes.ranks || !areWhole) ? formatRanks(allRanks) : undefined,
            pid: areRanks || ranks.length || !areWhole ? undefined : numbers(processes),
            tid: areWhole ? undefined : numbers([...chosen].filter(({kind}) => kind === 'thread')),
        };
    }
}

// The part of its row that a heat map fills.
/** @param {Timeline.Row} row */
export const heatBand = ({kind, top, height}) => (kind === 'heat' ? {top: top + 4, height: height - 6} : {top: top + 1, height: height - 1});

/**
 * @param {Timeline.Row} row
 * @param {number} y
 */
export function heatIndex(row, y) {
    const {top, height} = heatBand(row), count = row.heat?.length ?? 0;
    return Math.max(0, Math.min(count - 1, Math.floor(((y - top) / height) * count)));
}
