// The flame graph, of one selection or of the difference between two selections or runs.
import {choice, faint, format, html, legendEntry, remembered, replace, share, signed} from './dom.js';
import {inputsOfMeasures, measuresOf} from './measures.js';
import {Search} from './search.js';
import {bottomUp, noiseOf, topDown} from './stacks.js';
import {store} from './store.js';
import {records} from './views.js';

/** @typedef {import('./stacks.js').Frame} Frame */
/** @typedef {import('./measures.js').Measure} Measure */
/** @typedef {{frame: Frame, row: number, left: number, width: number}} Box */

const ROW_PIXELS = 19;
// Shares of the width: about two pixels, and about three letters.
const NARROWEST = 0.0015, NARROWEST_NAMED = 0.015;
// Only the rows in view have elements, and so many on either side.
const SPARE_ROWS = 12;
// The least colour that can be told from none.
const LEAST_TINT_PERCENT = 30;

/** @param {string} name */
const hashOf = (name) => [...name].reduce((sum, letter) => (sum * 31 + (letter.codePointAt(0) ?? 0)) % 1679609, 7);

// Names can be very long, so the address has four letters for each frame down to the one that is zoomed to.
/** @param {Frame} frame */
const wordOf = (frame) => hashOf(frame.name).toString(36);

/**
 * @param {Frame} root
 * @param {string} words
 */
function frameAt(root, words) {
    let frame = root;
    for (const word of words.split('.')) {
        const child = frame.children.find((other) => wordOf(other) === word);
        if (!child) break;
        frame = child;
    }
    return frame;
}

// The user's own code is warm and libraries are cool. A name keeps its shade wherever it appears.
/** @param {Frame} frame */
function colourByName({name, module, isOwn}) {
    return module ? `hsl(${(isOwn ? 14 : 175) + (hashOf(name) % 36)} ${isOwn ? 78 : 38}% var(--frame-light))` : 'var(--frame-plain)';
}

// Of two runs, a frame has changed only if the table of changes says so of it or of a callee.
/**
 * @param {Report} report
 * @param {Frame[]} frames
 */
function namesThatMayChange(report, frames) {
    const names = new Set(records(report, 'changes').filter((row) => row.significant).map((row) => row.name));
    const callers = new Set(frames.filter((frame) => names.has(frame.name)));
    for (const frame of callers) if (frame.parent) callers.add(frame.parent);
    return new Set([...callers].map((frame) => frame.name));
}

/**
 * @param {Page} page
 * @param {Measure} measure
 */
function treeOf({run, report}, measure) {
    const frames = topDown(measure.now, measure.before), {sampleNs} = measure;
    const changeable = run.difference && namesThatMayChange(report, frames);
    /** @param {Frame} frame */
    const hasChanged = ({name, total, oldTotal}) => Math.abs(total - oldTotal) > noiseOf(total, oldTotal, sampleNs ?? [], frames[0]) && (!changeable || changeable.has(name));
    return {measure, frames, hasChanged};
}

/** @param {Frame} zoomed */
function layOut(zoomed) {
    /** @type {Box[]} */
    const boxes = zoomed.path.map(({parent}, row) => ({frame: /** @type {Frame} */ (parent), row, left: 0, width: 1}));
    const first = boxes.push({frame: zoomed, row: boxes.length, left: 0, width: 1}) - 1;
    for (let index = first; index < boxes.length; index++) {
        let {left} = boxes[index];
        for (const frame of boxes[index].frame.children) {
            const width = frame.total / zoomed.total;
            if (width < NARROWEST) break;
            boxes.push({frame, row: boxes[index].row + 1, left, width});
            left += width;
        }
    }
    return boxes;
}

class FlameGraph {
    constructor() {
        this.measures = choice('Measure', (measure) => store.set({measure, zoom: undefined}));
        this.directions = choice('Direction', (direction) => store.set({direction, zoom: undefined}));
        /** @type {HTMLInputElement} */
        this.input = html('input', {
            type: 'search', placeholder: 'Search functions (press /)', 'aria-label': 'Search functions',
            oninput: () => store.set({search: this.input.value}, {replace: true}), onkeydown: (event) => this.pressInSearch(event),
        });
        this.found = html('span', {class: 'found', role: 'status'});
        this.details = html('div', {class: 'details', role: 'status'});
        this.rows = html('div');
        this.graph = html('div', {
            class: 'flame', tabindex: 0, role: 'application', 'aria-label': 'Flame graph',
            onkeydown: (event) => this.press(event), onscroll: () => this.draw(), onmouseleave: () => this.describe(this.current),
        }, this.rows);
        this.legend = html('div', {class: 'controls faint'});
        this.element = html('div', {},
            html('div', {class: 'controls'}, this.measures.element, this.directions.element, this.input, this.found), this.details, this.graph, this.legend);

        this.tree = treeOf(/** @type {Page} */ ({run: {}}), {id: '', title: '', meaning: '', now: {flame: {names: [], nodes: []}, times: []}});
        this.root = this.zoomed = this.current = this.tree.frames[0];
        this.search = new Search('', []);
        /** @type {Box[]} */
        this.boxes = [];
        /** @type {Map<Frame, HTMLElement>} */
        this.drawn = new Map();

        this.measuresOf = remembered(inputsOfMeasures, measuresOf);
        this.treeOf = remembered(([, {now, before}]) => [now.flame, String(now.times), before?.flame, before?.scale],
            (/** @type {[Page, Measure]} */ [page, measure]) => treeOf(page, measure));
        this.rootOf = remembered((/** @type {boolean} */ isUp) => [this.tree, isUp], (isUp) => (isUp ? bottomUp(this.tree.frames) : this.tree.frames[0]));
        this.zoomTo = remembered((/** @type {string} */ words) => [this.root, words], (words) => this.layOut(frameAt(this.root, words)));
        this.searchFor = remembered((/** @type {string} */ text) => [this.tree, text], (text) => this.mark(text));
    }

    /** @param {Page} page */
    show(page) {
        const {state} = page, measures = this.measuresOf(page), measure = measures.find(({id}) => id === state.measure) ?? measures[0];
        if (!measure) return page.report.flame && page.canSelect && !page.report.error && this.empty();
        this.measures.show(measures.map(({id, title}) => [id, title]), measure.id);
        this.directions.show([['', 'Top-down'], ['up', 'Bottom-up']], state.direction === 'up' ? 'up' : '');
        this.tree = this.treeOf([page, measure]);
        this.root = this.rootOf(state.direction === 'up');
        this.searchFor(state.search ?? '');
        this.zoomTo(state.zoom ?? '');
        return this.element;
    }

    empty() {
        return html('p', {}, faint('There are no samples and no traced calls here.'));
    }

    /** @param {Frame} zoomed */
    layOut(zoomed) {
        const {measure} = this.tree;
        const isSamePlace = this.boxes.length > 0 && String(zoomed.path.map(wordOf)) === String(this.zoomed.path.map(wordOf));
        this.zoomed = this.current = zoomed;
        this.boxes = layOut(zoomed);
        this.drawn.clear();
        this.rows.replaceChildren();
        this.rows.style.height = `${(this.boxes[this.boxes.length - 1].row + 1) * ROW_PIXELS}px`;
        this.draw();
        this.describe(zoomed);
        if (!isSamePlace) this.select(zoomed);
        replace(this.legend, html('span', {}, `Widths are ${measure.meaning}.`),
            measure.before ? [['worse', 'grew'], ['better', 'shrank'], ['plain', 'within noise']].map(([colour, text]) => legendEntry(`var(--frame-${colour})`, text))
                : [legendEntry('hsl(30 78% var(--frame-light))', 'your code'), legendEntry('hsl(190 38% var(--frame-light))', 'libraries')],
            html('span', {}, 'Click or Enter zooms in, Escape goes out one level, and the arrows move.'));
    }

    /** @param {string} text */
    mark(text) {
        const {frames} = this.tree;
        this.search = new Search(text, frames);
        if (this.input.value !== text) this.input.value = text;
        this.drawn.forEach((element, frame) => element.classList.toggle('match', this.search.matches(frame)));
        this.found.textContent = text && (this.search.ns ? `${format(this.search.ns, 'ns')} (${share(this.search.ns, frames[0].total)}) matched` : 'No frame matches');
    }

    /** @param {Frame} frame */
    colourOf(frame) {
        if (!this.tree.measure.before) return colourByName(frame);
        if (!this.tree.hasChanged(frame)) return 'var(--frame-plain)';
        const change = (frame.total - frame.oldTotal) / Math.max(frame.total, frame.oldTotal);
        const tint = Math.round(LEAST_TINT_PERCENT + Math.abs(change) * (100 - LEAST_TINT_PERCENT));
        return `color-mix(in srgb, var(--frame-${change > 0 ? 'worse' : 'better'}) ${tint}%, var(--frame-plain))`;
    }

    draw() {
        const first = this.graph.scrollTop / ROW_PIXELS - SPARE_ROWS, last = first + window.innerHeight / ROW_PIXELS + SPARE_ROWS;
        const depth = this.zoomed.path.length;
        for (const {frame, row, left, width} of this.boxes) {
            if (row < first || row > last || this.drawn.has(frame)) continue;
            const element = html('div', {
                class: ['frame', row < depth && 'above', this.search.matches(frame) && 'match', frame === this.current && 'current'].filter(Boolean).join(' '),
                style: `top: ${row * ROW_PIXELS}px; left: ${100 * left}%; width: ${100 * width}%; background: ${this.colourOf(frame)}`,
                onclick: () => this.zoom(frame), onmouseenter: () => this.describe(frame),
            }, width > NARROWEST_NAMED && frame.name);
            this.drawn.set(frame, this.rows.appendChild(element));
        }
    }

    /** @param {Frame | null} frame */
    zoom(frame) {
        if (frame) store.set({zoom: frame.path.map(wordOf).join('.')});
    }

    /** @param {Frame} frame */
    describe(frame) {
        const {total, oldTotal, self} = frame, own = self ? `, ${format(self, 'ns')} itself` : '';
        const change = this.tree.measure.before
            ? `; against ${format(oldTotal, 'ns')} (${signed(total - oldTotal, 'ns')}${this.tree.hasChanged(frame) ? '' : ', within noise'})` : '';
        replace(this.details, html('strong', {}, `${format(total, 'ns')} (${share(total, this.root.total)})${own}${change} `),
            html('code', {}, frame.name), faint(` ${frame.module}`));
    }

    /** @param {Frame | null | undefined} frame */
    select(frame) {
        const box = this.boxes.find((other) => other.frame === frame);
        if (!box) return;
        const top = box.row * ROW_PIXELS, {scrollTop, clientHeight} = this.graph;
        // A few of its callees should be in view too.
        if (clientHeight) this.graph.scrollTop = Math.min(top, Math.max(scrollTop, top + SPARE_ROWS * ROW_PIXELS - clientHeight));
        this.drawn.get(this.current)?.classList.remove('current');
        this.current = box.frame;
        this.draw();
        this.drawn.get(box.frame)?.classList.add('current');
        this.describe(box.frame);
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const {parent, children} = this.current, siblings = parent?.children ?? [], place = siblings.indexOf(this.current);
        /** @type {Record<string, Frame | null | undefined>} */
        const moves = {ArrowUp: parent, ArrowDown: children[0], ArrowLeft: siblings[place - 1], ArrowRight: siblings[place + 1]};
        if (event.key in moves) this.select(moves[event.key]);
        else if (event.key === 'Enter') this.zoom(this.current);
        else if (event.key === 'Escape') this.zoom(this.zoomed.parent);
        else return;
        event.preventDefault();
    }

    /** @param {KeyboardEvent} event */
    pressInSearch(event) {
        if (event.key === 'Escape') {
            event.preventDefault();
            if (this.zoomed.parent) this.zoom(this.zoomed.parent);
            else store.set({search: undefined});
        }
        const matches = event.key === 'Enter' ? this.search.widest(this.root) : [];
        if (!matches.length) return;
        const place = matches.indexOf(this.zoomed);
        const next = place < 0 ? 0 : (place + (event.shiftKey ? matches.length - 1 : 1)) % matches.length;
        this.zoom(matches[next]);
        this.details.prepend(faint(`Match ${next + 1} of ${matches.length}: `));
    }
}

/** @returns {Section['show']} */
export function flameSection() {
    const graph = new FlameGraph();
    document.addEventListener('keydown', (event) => {
        if (event.key !== '/' || !graph.element.isConnected || event.target instanceof HTMLInputElement) return;
        event.preventDefault();
        graph.input.focus();
    });
    return (page) => graph.show(page);
}
