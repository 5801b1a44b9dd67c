// What is known of one lane or counter. Tiles lie over each other, the more exact on top, and are flattened into rows of boxes.

const LETTER_A = 'a'.charCodeAt(0), LEVELS = 25;
// While a window is refined, the events of the one before stay, unless they are so many times coarser.
const MOST_COARSER = 4;
/** @type {Timeline.Name} */
const BLOCKED = {id: -1, text: '[blocked]', style: 'blocked'};
// Deeper stacks fit on no screen.
const MOST_FRAMES = 96;

/**
 * @param {string} letters
 * @param {number} index
 */
export const shareAt = (letters, index) => (letters.charCodeAt(index) - LETTER_A) / LEVELS || 0;

/** @param {Timeline.Window} window */
export const columnNs = ({from, to, columns}) => (to - from) / columns;

/**
 * @param {Timeline.Window | undefined} a
 * @param {Timeline.Window} b
 */
export const isSameWindow = (a, b) => a?.from === b.from && a.to === b.to && a.columns === b.columns;

/**
 * @param {Timeline.CodedBoxes} coded
 * @param {(id: number) => Timeline.Name} nameOf
 * @returns {Timeline.Box[]}
 */
export function decodeBoxes(coded, nameOf) {
    const boxes = [];
    for (let at = 0, start = 0; at < coded.length; at += 4) {
        start += coded[at];
        const end = start + coded[at + 1];
        boxes.push({start, end, left: start, right: end, name: nameOf(coded[at + 2]), count: coded[at + 3]});
    }
    return boxes;
}

// The index of the first box that reaches that time.
/**
 * @param {Timeline.Box[]} boxes
 * @param {number} time
 */
export function firstReaching(boxes, time) {
    let low = 0;
    for (let high = boxes.length; low < high;) {
        const middle = (low + high) >> 1;
        if (boxes[middle].right < time) low = middle + 1;
        else high = middle;
    }
    return low;
}

// The names and stacks of one capture, as far as they have been needed.
export class Names {
    constructor() {
        /** @type {Map<number, Timeline.Name>} */
        this.names = new Map();
        /** @type {Map<number, number[]>} */
        this.stacks = new Map();
    }

    /** @param {Timeline.WindowAnswer} answer */
    learn({names, stacks}) {
        for (const [id, text, style] of names) if (!this.names.has(id)) this.names.set(id, {id, text, style});
        for (const [id, ...rest] of stacks) this.stacks.set(id, rest);
    }

    /** @param {number} id */
    of = (id) => this.names.get(id) ?? {id, text: '?', style: 'library'};

    // Outermost first.
    /** @param {number} stack */
    frames(stack) {
        const frames = [];
        for (let entry = this.stacks.get(stack); entry; entry = this.stacks.get(entry[0])) frames.push(...entry.slice(1).map(this.of));
        return frames.reverse();
    }
}

// The flame chart leaves out the start-up code above the program's own, and the inside of MPI.
/**
 * @param {Names} names
 * @param {number} key
 */
function chartedFrames(names, key) {
    const all = names.frames(key >> 1), first = Math.max(0, all.findIndex(({style}) => style === 'own'));
    const mpi = all.findIndex(({style}, index) => index >= first && style === 'mpi');
    return {first, frames: [...all.slice(first, mpi < 0 ? first + MOST_FRAMES : mpi + 1), ...(key & 1 ? [BLOCKED] : [])]};
}

// A frame goes on for as long as the samples that follow each other share it and its callers.
/**
 * @param {Timeline.Box[]} samples
 * @param {Names} names
 * @param {number} bridgedNs
 */
function flameChart(samples, names, bridgedNs) {
    /** @type {Timeline.Box[][]} */
    const rows = [];
    const known = new Map();
    /** @type {Timeline.Box | undefined} */
    let previous;
    let depth = 0;
    for (const sample of samples) {
        const key = sample.name.id, ns = sample.right - sample.left;
        if (!known.has(key)) known.set(key, chartedFrames(names, key));
        /** @type {ReturnType<typeof chartedFrames>} */
        const {first, frames} = known.get(key);
        let shared = previous && previous.isSummary === sample.isSummary && sample.left - previous.right <= bridgedNs ? depth : 0;
        frames.forEach((name, index) => {
            const row = rows[index] ??= [], last = row[row.length - 1];
            if (index < shared && last.name.text === name.text) {
                last.end = last.right = sample.right;
                if (ns > (last.stackNs ?? 0)) Object.assign(last, {stack: key >> 1, stackNs: ns, frame: first + index});
            } else {
                shared = 0;
                row.push({...sample, start: sample.left, end: sample.right, name, count: 1, stack: key >> 1, stackNs: ns, frame: first + index});
            }
        });
        previous = sample;
        depth = frames.length;
    }
    return rows;
}

/**
 * @param {Timeline.Layer[]} layers from the bottom up
 * @returns {Timeline.Piece[]}
 */
function visiblePieces(layers) {
    return layers.reduce((/** @type {Timeline.Piece[]} */ below, layer) => [
        ...below.filter(({from}) => from < layer.from).map((piece) => ({...piece, to: Math.min(piece.to, layer.from)})),
        {from: layer.from, to: layer.to, layer},
        ...below.filter(({to}) => to > layer.to).map((piece) => ({...piece, from: Math.max(piece.from, layer.to)})),
    ], []);
}

export class Lane {
    /** @param {Names} names */
    constructor(names) {
        this.names = names;
        /** @type {Timeline.Window | undefined} */
        this.window = undefined; // the last that was asked for
        this.until = 0; // how far that is refined
        /** @type {Timeline.Layer[]} */
        this.widest = []; // fills in around the window, until a pan's answer comes
        /** @type {Timeline.Layer[]} */
        this.earlier = [];
        /** @type {Timeline.Layer[]} */
        this.layers = [];
        /** @type {number[]} */
        this.gaps = [];
        /** @type {number[]} */
        this.mpiGaps = [];
        /** @type {Timeline.Piece[]} */
        this.pieces = [];
        /** @type {Record<Timeline.Part, Timeline.Box[][]> | undefined} */
        this.flattened = undefined;
    }

    /**
     * @param {Timeline.Window} window
     * @param {Timeline.Layer[]} layers
     * @param {Timeline.WindowAnswer} answer
     */
    take(window, layers, {until, gaps, mpiGaps}) {
        if (!isSameWindow(this.window, window)) {
            const spanOf = (/** @type {Timeline.Layer[]} */ [layer]) => (layer ? layer.window.to - layer.window.from : 0);
            if (spanOf(this.layers) >= spanOf(this.widest)) this.widest = this.layers;
            this.earlier = this.layers.filter((layer) => !layer.isSummary && columnNs(layer.window) <= MOST_COARSER * columnNs(window));
            this.layers = [];
        }
        Object.assign(this, {window, until, gaps, mpiGaps, flattened: undefined, layers: [...this.layers, ...layers]});
        if (until >= window.to) this.earlier = [];
        const nothing = {from: window.from, to: until, window, firstColumn: 0, isSummary: false};
        this.pieces = visiblePieces([...this.widest, nothing, ...this.layers.filter(({isSummary}) => isSummary), ...this.earlier,
            ...this.layers.filter(({isSummary}) => !isSummary)]).filter(({from, to}) => from < to);
    }

    /**
     * @param {(lane: Timeline.LaneTile) => Timeline.CodedBoxes | undefined} choose
     * @param {(id: number) => Timeline.Name} nameOf
     */
    flatten(choose, nameOf = this.names.of) {
        /** @type {Timeline.Box[]} */
        const row = [];
        for (const {from, to, layer: {lane, isSummary}} of this.pieces) {
            for (const box of decodeBoxes((lane && choose(lane)) ?? [], nameOf)) {
                if (box.start >= to || box.end < from || (box.end === from && box.start < from)) continue;
                Object.assign(box, {left: Math.max(box.start, from), right: Math.min(box.end, to), isSummary});
                const last = row[row.length - 1];
                if (last?.right === from && last.start === box.start && last.name === box.name && last.isSummary === isSummary) Object.assign(last, {...box, left: last.left});
                else row.push(box);
            }
        }
        return row;
    }

    // For each part, its rows by depth.
    get rows() {
        if (this.flattened) return this.flattened;
        const depth = Math.max(0, ...this.pieces.map(({layer}) => layer.lane?.calls.length ?? 0));
        const single = (/** @type {'waits' | 'python' | 'marks'} */ part) => [this.flatten((lane) => lane[part])].filter((row) => row.length);
        const samples = this.flatten((lane) => lane.samples, (id) => ({id, text: '', style: ''}));
        return this.flattened = {
            calls: Array.from({length: depth}, (_, index) => this.flatten((lane) => lane.calls[index])),
            waits: single('waits'), python: single('python'), marks: single('marks'),
            samples: flameChart(samples, this.names, this.window ? columnNs(this.window) : 0),
        };
    }

    // The first holds from before the view.
    /** @param {Timeline.Span} view */
    readings(view) {
        const all = this.pieces.flatMap(({from, to, layer: {readings = []}}) => {
            const before = readings.filter(([time]) => time < from).pop();
            /** @type {Timeline.Reading[]} */
            const held = before ? [[from, before[1]]] : [];
            return [...held, ...readings.filter(([time]) => time >= from && time < to)];
        });
        return all.slice(Math.max(0, all.findLastIndex(([time]) => time <= view.from))).filter(([time]) => time < view.to);
    }

    // The states between two times, the longest first, as shares of what is known of the track's life there.
    /**
     * @param {Timeline.Span} span
     * @returns {[string, number][]}
     */
    shares(span) {
        /** @type {Map<string, number>} */
        const sums = new Map();
        for (const {layer, ...piece} of this.pieces) {
            const from = Math.max(span.from, piece.from), to = Math.min(span.to, piece.to), step = columnNs(layer.window);
            for (const [state, [total, letters]] of Object.entries((from < to && layer.lane?.states) || {})) {
                const isWhole = from === layer.from && to === layer.to;
                let ns = isWhole ? total : 0;
                for (let column = Math.floor((from - layer.window.from) / step); !isWhole && layer.window.from + column * step < to; column++) {
                    const start = layer.window.from + column * step;
                    ns += shareAt(letters, column - layer.firstColumn) * (Math.min(to, start + step) - Math.max(from, start));
                }
                if (ns > 0) sums.set(state, (sums.get(state) ?? 0) + ns);
            }
        }
        const whole = [...sums.values()].reduce((sum, ns) => sum + ns, 0);
        return [...sums].sort((a, b) => b[1] - a[1]).map(([state, ns]) => [state, ns / whole]);
    }
}
