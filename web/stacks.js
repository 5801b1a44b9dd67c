// The trees that flame graphs draw, of one profile or of two.

// A node's times follow its parent, name, module and whether it is the user's own code: three for the new profile, and three for the old.
export const FIRST_TIME = 4, TIMES = 3;
export const CPU = 0, BLOCKED = 1, TRACED = 2;

// These are the limits of kymo diff. Three deviations, since many frames are compared at once.
const NOISE_DEVIATIONS = 3, LEAST_NOISE_SHARE = 0.05, LEAST_NOTABLE_SHARE = 0.005;

/**
 * @typedef {object} Source  Which times of a flame to add up.
 * @property {Flame} flame
 * @property {number[]} times
 * @property {number} [scale]
 */

/** @typedef {{at: Frame, now: number, before: number}} Tail  A stack, of which the part from `at` outwards is still to be drawn. */

export class Frame {
    /**
     * @param {Frame | null} parent
     * @param {{name: string, module: string, isOwn: boolean}} code
     */
    constructor(parent, {name, module, isOwn}) {
        this.parent = parent;
        this.name = name;
        this.module = module;
        this.isOwn = isOwn;
        this.self = 0;
        this.oldSelf = 0;
        this.total = 0;
        this.oldTotal = 0;
        /** @type {Map<string, Frame>} */
        this.byName = new Map();
        // A bottom-up tree has many times the frames of its top-down one, so its frames are made only when they are looked at.
        /** @type {Tail[]} */
        this.tails = [];
        /** @type {Frame[] | undefined} */
        this.sorted = undefined;
    }

    /** @param {{name: string, module: string, isOwn: boolean}} code */
    child(code) {
        const child = this.byName.get(code.name) ?? new Frame(this, code);
        this.byName.set(code.name, child);
        return child;
    }

    // The widest first. Stacks that only the old profile has get no width, and show in the colour of their callers.
    get children() {
        if (this.sorted) return this.sorted;
        for (const {at, now, before} of this.tails) {
            if (!at.parent) continue;
            const child = this.child(at);
            child.total += now;
            child.oldTotal += before;
            child.tails.push({at: at.parent, now, before});
        }
        return this.sorted = [...this.byName.values()].filter((child) => child.total).sort((a, b) => b.total - a.total);
    }

    // From the root's child down to this frame.
    get path() {
        const path = [];
        for (let frame = /** @type {Frame} */ (this); frame.parent; frame = frame.parent) path.push(frame);
        return path.reverse();
    }
}

const makeRoot = () => new Frame(null, {name: 'all', module: '', isOwn: false});

/**
 * @param {Flame['nodes'][number]} node
 * @param {number[]} times
 */
const timeOf = (node, times) => times.reduce((sum, time) => sum + (node[FIRST_TIME + time] ?? 0), 0);

/** @param {Source} source */
export const hasTime = ({flame, times}) => flame.nodes.some((node) => timeOf(node, times));

// All frames of the top-down tree: the root first, and callers before their callees.
/**
 * @param {Source} now
 * @param {Source} [before]
 */
export function topDown(now, before) {
    const root = makeRoot(), frames = new Set([root]);
    for (const source of before ? [now, before] : [now]) {
        const {names, nodes} = source.flame, places = [root];
        nodes.slice(1).forEach((node) => {
            const frame = places[node[0]].child({name: names[node[1]], module: names[node[2]], isOwn: Boolean(node[3])});
            frame[source === now ? 'self' : 'oldSelf'] += timeOf(node, source.times) * (source.scale ?? 1);
            places.push(frame);
            frames.add(frame);
        });
    }
    for (const frame of [...frames].reverse()) {
        frame.total += frame.self;
        frame.oldTotal += frame.oldSelf;
        if (!frame.parent) continue;
        frame.parent.total += frame.total;
        frame.parent.oldTotal += frame.oldTotal;
    }
    return [...frames];
}

/** @param {Frame[]} frames */
export function bottomUp(frames) {
    const {total, oldTotal} = frames[0];
    const tails = frames.filter((at) => at.self || at.oldSelf).map((at) => ({at, now: at.self, before: at.oldSelf}));
    return Object.assign(makeRoot(), {total, oldTotal, tails});
}

// The times of each function. One that calls itself counts once.
/** @param {Frame[]} frames */
export function byFunction(frames) {
    const sums = makeRoot(), depths = new Map(), pending = [...frames[0].byName.values()].map((frame) => ({frame, step: 1}));
    for (let next; (next = pending.pop());) {
        const {frame, step} = next, depth = depths.get(frame.name) ?? 0, sum = sums.child(frame);
        depths.set(frame.name, depth + step);
        if (step < 0) continue;
        sum.self += frame.self;
        sum.oldSelf += frame.oldSelf;
        sum.total += depth ? 0 : frame.total;
        sum.oldTotal += depth ? 0 : frame.oldTotal;
        pending.push({frame, step: -1});
        frame.byName.forEach((child) => pending.push({frame: child, step: 1}));
    }
    return sums.byName;
}

// How much two times may differ by chance. A count of samples varies as Poisson's does, and even none may stand for one.
/**
 * @param {number} now
 * @param {number} before
 * @param {number[]} sampleNs
 * @param {Frame} root
 */
export function noiseOf(now, before, sampleNs, root) {
    const variance = sampleNs.reduce((sum, ns) => sum + ns * ((now + before) / 2 + ns), 0);
    return Math.max(NOISE_DEVIATIONS * Math.sqrt(variance), LEAST_NOISE_SHARE * Math.min(now, before), LEAST_NOTABLE_SHARE * Math.max(root.total, root.oldTotal));
}
