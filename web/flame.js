// The flame graph, of one run or of the difference between two.
import {choice, faint, format, html, share, signed} from './dom.js';

const MEASURES = ['CPU', 'Blocked', 'Traced'];
const FIRST_MEASURE = 4; // after a node's parent, name, module and whether it is the user's own code
const ROW_PIXELS = 19;
const NARROWEST = 0.001;
const NS_PER_US = 1000;

function makeNode(parent, name, module, isOwn) {
    return {parent, name, module, isOwn, self: 0, total: 0, oldTotal: 0, children: new Map()};
}

function childOf(parent, flame, [, name, module, isOwn]) {
    const key = name * flame.names.length + module;
    if (!parent.children.has(key)) parent.children.set(key, makeNode(parent, flame.names[name], flame.names[module], isOwn));
    return parent.children.get(key);
}

// Stacks that only the old run has get no width, and show in the colour of their callers.
function buildTree(flame, measure, isBottomUp) {
    const root = makeNode(null, 'all', '', false);
    flame.nodes.forEach((leaf, index) => {
        const now = leaf[FIRST_MEASURE + measure] * NS_PER_US, before = leaf[FIRST_MEASURE + MEASURES.length + measure] * NS_PER_US;
        if (!now && !before) return;
        const stack = [];
        for (let at = index; at; at = flame.nodes[at][0]) stack.push(flame.nodes[at]);
        let node = root;
        for (const frame of [null, ...(isBottomUp ? stack : stack.reverse())]) {
            node = frame ? childOf(node, flame, frame) : root;
            node.total += now;
            node.oldTotal += before;
        }
        node.self += now;
    });
    return root;
}

function childrenOf(node) {
    node.sorted ??= [...node.children.values()].filter((child) => child.total).sort((a, b) => b.total - a.total);
    return node.sorted;
}

// The user's own code is warm and libraries are cool. A name keeps its shade wherever it appears.
function colourByName(node) {
    if (!node.module) return 'var(--frame-plain)';
    const hash = [...node.name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 7);
    return `hsl(${(node.isOwn ? 14 : 175) + (hash % 36)} ${node.isOwn ? 78 : 38}% var(--frame-light))`;
}

function colourByChange(node) {
    const change = (node.total - node.oldTotal) / Math.max(node.total, node.oldTotal);
    return `color-mix(in srgb, var(${change > 0 ? '--worse' : '--better'}) ${Math.round(Math.abs(change) * 60)}%, var(--frame-plain))`;
}

function matcher(text) {
    const lower = text.toLowerCase();
    let pattern = null;
    try {
        pattern = new RegExp(text, 'i');
    } catch {
        // Half a pattern, or a name such as operator(), is still found as text.
    }
    return (node) => Boolean(text && node.parent && (node.name.toLowerCase().includes(lower) || pattern?.test(node.name)));
}

// A match inside a match does not count twice.
function matchedTime(node, matches) {
    return matches(node) ? node.total : childrenOf(node).reduce((sum, child) => sum + matchedTime(child, matches), 0);
}

class FlameGraph {
    constructor(flame, isDifference) {
        const hasTime = (measure) => flame.nodes.some((node) => node[FIRST_MEASURE + measure]);
        this.measures = [...MEASURES.keys()].filter(hasTime);
        Object.assign(this, {flame, isDifference, measure: this.measures[0], isBottomUp: false, drawn: new Map()});
        this.search = html('input', {
            type: 'search', placeholder: 'Search functions (press /)', 'aria-label': 'Search functions', oninput: () => this.draw(),
        });
        this.found = html('span', {class: 'found', role: 'status'});
        this.details = html('div', {class: 'details', role: 'status'});
        this.graph = html('div', {
            class: 'flame', tabindex: 0, role: 'application', 'aria-label': 'Flame graph', onkeydown: (event) => this.press(event),
        });
    }

    elements() {
        this.rebuild({});
        const legend = this.isDifference ? 'Widths are the new run; red grew and blue shrank.' : 'Warm is your own code, cool is libraries.';
        return [
            html('div', {class: 'controls'},
                choice('Measure', this.measures.map((measure) => MEASURES[measure]), (index) => this.rebuild({measure: this.measures[index]})),
                choice('Direction', ['Top-down', 'Bottom-up'], (index) => this.rebuild({isBottomUp: index === 1})),
                this.search, this.found),
            this.details, this.graph,
            html('p', {}, faint(`${legend} Click or Enter zooms, the arrow keys move, Escape zooms out.`)),
        ];
    }

    rebuild(change) {
        Object.assign(this, change);
        this.root = buildTree(this.flame, this.measure, this.isBottomUp);
        this.zoom(this.root);
    }

    zoom(node) {
        this.zoomed = node;
        this.draw();
        this.select(node);
    }

    find(text) {
        this.search.value = text;
        this.zoom(this.root);
        this.search.closest('section').scrollIntoView();
    }

    describe(node) {
        const self = node.self && !this.isBottomUp ? `, ${format(node.self, 'ns')} itself` : '';
        const change = this.isDifference ? `; was ${format(node.oldTotal, 'ns')} (${signed(node.total - node.oldTotal, 'ns')})` : '';
        this.details.replaceChildren(
            html('strong', {}, `${format(node.total, 'ns')} (${share(node.total, this.root.total)})${self}${change} `),
            html('code', {}, node.name), faint(` ${node.module}`));
    }

    select(node) {
        if (!this.drawn.has(node)) return;
        this.drawn.get(this.current)?.classList.remove('current');
        this.current = node;
        this.drawn.get(node).classList.add('current');
        this.describe(node);
    }

    press(event) {
        const siblings = this.current.parent ? childrenOf(this.current.parent) : [];
        const place = siblings.indexOf(this.current);
        const moves = {
            ArrowUp: this.current.parent, ArrowDown: childrenOf(this.current)[0], ArrowLeft: siblings[place - 1], ArrowRight: siblings[place + 1],
        };
        if (event.key in moves) this.select(moves[event.key]);
        else if (event.key === 'Enter') this.zoom(this.current);
        else if (event.key === 'Escape') this.zoom(this.root);
        else return;
        event.preventDefault();
        this.drawn.get(this.current).scrollIntoView({block: 'nearest'});
    }

    draw() {
        const matches = matcher(this.search.value), colour = this.isDifference ? colourByChange : colourByName;
        let rows = 0;
        const place = (node, row, left, width, kind = '') => {
            rows = Math.max(rows, row + 1);
            this.drawn.set(node, html('div', {
                class: `frame ${kind} ${matches(node) ? 'match' : ''}`,
                style: `top: ${row * ROW_PIXELS}px; left: ${100 * left}%; width: ${100 * width}%; background: ${colour(node)}`,
                onclick: () => this.zoom(node),
                onmouseenter: () => this.describe(node),
            }, width > 0.015 && node.name));
        };
        const descend = (node, row, left) => {
            place(node, row, left, node.total / this.zoomed.total);
            for (const child of childrenOf(node)) {
                if (child.total / this.zoomed.total >= NARROWEST) descend(child, row + 1, left);
                left += child.total / this.zoomed.total;
            }
        };
        this.drawn.clear();
        const callers = [];
        for (let node = this.zoomed.parent; node; node = node.parent) callers.unshift(node);
        callers.forEach((node, row) => place(node, row, 0, 1, 'above'));
        descend(this.zoomed, callers.length, 0);
        this.graph.replaceChildren(...this.drawn.values());
        this.graph.style.height = `${rows * ROW_PIXELS}px`;
        const matched = matchedTime(this.root, matches);
        this.found.textContent = this.search.value && `${format(matched, 'ns')} (${share(matched, this.root.total)}) matched`;
    }
}

// Null where there are no stacks.
export function makeFlameGraph(flame, isDifference) {
    const graph = new FlameGraph(flame, isDifference);
    return graph.measures.length ? graph : null;
}
