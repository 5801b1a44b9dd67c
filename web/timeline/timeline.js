// The timeline: its elements, its view, and what the user can do with it. All that lasts is kept in the address.
import {faint, format, html, replace} from '../dom.js';
import {NS_PER_S, parseRanks, seconds} from '../ranges.js';
import {between} from '../selection.js';
import {store} from '../store.js';
import {Details, pickText} from './details.js';
import {followInput} from './input.js';
import {firstReaching} from './lane.js';
import {Loader, keyOf} from './loader.js';
import {Painter, prepare} from './painter.js';
import {Palette} from './palette.js';
import {BOX_HEIGHT, Layout, heatIndex} from './rows.js';
import {RULER_HEIGHT, boxTop, boxesOf, paintRows, paintRuler, partOf} from './scene.js';
import {duration, ticksOf} from './times.js';
import {keyList, legend, mainShare, rowLabel, tooltip} from './words.js';

const SHORTEST_VIEW_NS = 100;
// Around what is zoomed to, as a share of its length.
const MARGIN = 0.15;
const REACH_PIXELS = 3;
// A lane's states, waits and first calls.
const REVEALED_PIXELS = 6 * BOX_HEIGHT;
const FIRST_THREADS = 256, MOST_THREADS = 16384;
// Of a heat map: so many of the selected ranks get lanes, and of the ranks that share a clicked row.
const MOST_SELECTED_RANKS = 32, MOST_CLICKED_RANKS = 16, MOST_RANKS = 512;
// Among the keys of what has been opened.
const RANK_KEY = /^r\d{1,9}$/;
// A capture, a track and maybe its rank.
const LANE = /^(\d{1,9}\.\d{1,9})(?:\.(\d{1,9}))?$/;
// At these ends of arrows a slice ends, and the next may begin at the same time.
const ENDING_ROLES = ['waited for', 'received by'];

/**
 * @param {string | undefined} from
 * @param {string | undefined} to
 * @param {Timeline.Span} bounds
 */
function spanOf(from, to, bounds) {
    const span = {from: from ? Math.round(Number(from) * NS_PER_S) : bounds.from, to: to ? Math.round(Number(to) * NS_PER_S) : bounds.to};
    return (from || to) && span.from < span.to && Number.isFinite(span.to - span.from) ? span : undefined;
}

/**
 * @param {Timeline.Span} span
 * @param {number} least
 */
function withMargin({from, to}, least = 0) {
    const margin = Math.max(MARGIN * (to - from), least);
    return {from: from - margin, to: to + margin};
}

export class TimelineView {
    /** @param {Timeline.Source} source */
    constructor(source) {
        this.source = source;
        this.loader = new Loader(source, () => this.changed());
        this.layout = new Layout();
        this.details = new Details(this);
        /** @type {Palette | undefined} */
        this.palette = undefined;
        this.width = 1;
        this.most = FIRST_THREADS;
        this.showsArrows = true;
        this.request = 0;
        this.labelsKey = this.legendKey = '';
        this.revealed = this.lead.key ?? '';
        /** @type {Timeline.Partner | undefined} */
        this.destination = undefined; // whose slice is chosen once its lane is loaded
        /** @type {number[] | undefined} */
        this.firstRanks = undefined;
        /** @type {(Timeline.Span & {top: number, bottom: number}) | undefined} */
        this.drag = undefined;
        /** @type {{x: number, y: number, clientX: number, clientY: number, showsTip: boolean} | undefined} */
        this.pointer = undefined;
        /** @type {Timeline.Hit | undefined} */
        this.hover = undefined;

        this.ruler = html('canvas', {class: 'ruler'});
        this.canvas = html('canvas', {role: 'img', 'aria-label': 'What each lane did over time'});
        this.base = html('div', {class: 'base'});
        this.labels = html('div', {class: 'labels'});
        this.plot = html('div', {class: 'plot'}, this.canvas);
        this.scroller = html('div', {class: 'rows', tabindex: -1, onscroll: () => this.point(), onwheel: () => this.revealed = ''}, this.labels, this.plot);
        this.status = html('span', {class: 'status faint'});
        this.legend = html('div', {class: 'legend'});
        this.tip = html('div', {class: 'tip', hidden: ''});
        this.help = html('div', {class: 'help', hidden: ''}, keyList());
        this.more = html('button', {hidden: '', onclick: () => {
            this.most = Math.min(4 * this.most, MOST_THREADS);
            this.changed();
        }});
        this.closer = html('button', {hidden: '', onclick: () => store.set({open: [...this.toggled].filter((key) => !RANK_KEY.test(key)).join(',')}, {replace: true})}, 'Close ranks');
        /** @type {HTMLElement} */
        this.element = html('div', {class: 'timeline', tabindex: 0}, this.toolbar(),
            html('div', {class: 'chart'}, html('div', {class: 'head'}, this.base, this.ruler), this.scroller, this.help), this.legend, this.details.element, this.tip);

        followInput(this);
        store.subscribe(() => this.changed());
        window.addEventListener('showtab', () => {
            if (store.get().tab === 'timeline') this.revealed = this.lead.key ?? '';
            this.changed();
        });
        new ResizeObserver(() => this.changed()).observe(this.scroller);
        window.addEventListener('runchange', () => this.loader.refresh());
        window.addEventListener('themechange', () => {
            this.palette = undefined;
            this.changed();
        });
        this.loader.refresh();
    }

    /** @returns {HTMLElement} */
    toolbar() {
        /** @type {(text: string, title: string, action: (button: HTMLElement) => unknown, isPressed?: boolean) => HTMLElement} */
        const button = (text, title, action, isPressed) => {
            const made = html('button', {title, 'aria-pressed': isPressed, onclick: () => {
                const result = action(made);
                if (isPressed !== undefined) made.setAttribute('aria-pressed', String(result));
                this.changed();
            }}, text);
            return made;
        };
        return html('div', {class: 'tools'},
            button('+', 'Zoom in (W)', () => this.zoom(0.5)), button('−', 'Zoom out (S)', () => this.zoom(2)), button('All', 'Show the whole run (0)', () => this.show(this.bounds)),
            button('Fit', 'Zoom to the slice or the selected range (F)', () => this.fit()), this.status, this.more, this.closer,
            button('Arrows', 'Show all arrows, where they are few', () => this.showsArrows = !this.showsArrows, true),
            button('Expand', 'Fill the window', () => this.element.classList.toggle('expanded'), false), button('?', 'Mouse and keys', () => this.toggleHelp()));
    }

    /** @returns {Timeline.Span} */
    get bounds() {
        return this.source.fixed ?? {from: 0, to: this.loader.lanes?.length ?? 1};
    }

    get range() {
        return spanOf(store.get().from, store.get().to, this.bounds);
    }

    // Without one of its own it follows the selection.
    get view() {
        const [from, to] = store.get().view?.split(',') ?? [], {range, bounds} = this;
        return this.inBounds(spanOf(from, to, bounds) ?? (range ? withMargin(range) : bounds));
    }

    /** @param {Timeline.Span} span */
    inBounds(span) {
        const {bounds} = this, length = Math.round(Math.min(Math.max(span.to - span.from, SHORTEST_VIEW_NS), bounds.to - bounds.from));
        const from = Math.round(Math.max(bounds.from, Math.min((span.from + span.to - length) / 2, bounds.to - length)));
        return {from, to: from + length};
    }

    /** @param {Timeline.Span} span */
    viewText(span) {
        const {from, to} = this.inBounds(span);
        return `${seconds(from)},${seconds(to)}`;
    }

    // The whole run needs no word in the address, and so keeps up with a running job.
    /** @param {Timeline.Span} span */
    show(span, replace = true) {
        const view = this.viewText(span);
        store.set({view: view === this.viewText(this.bounds) && !this.range ? undefined : view}, {replace});
    }

    /** @param {Timeline.Span} span */
    frame(span) {
        this.show(withMargin(span, span.to > span.from ? 0 : (this.view.to - this.view.from) / 8), false);
    }

    /** @param {number} x */
    timeAt(x) {
        const {from, to} = this.view;
        return from + Math.max(0, Math.min(x / this.width, 1)) * (to - from);
    }

    /**
     * @param {number} factor
     * @param {number} x the place that stays where it is
     */
    zoom(factor, x = this.width / 2) {
        const {from, to} = this.view, time = this.timeAt(x), scale = Math.max(factor, SHORTEST_VIEW_NS / (to - from));
        this.show({from: time - (time - from) * scale, to: time + (to - time) * scale});
    }

    /** @param {number} share of the view */
    pan(share) {
        const {from, to} = this.view;
        this.show({from: from + share * (to - from), to: to + share * (to - from)});
    }

    fit() {
        this.frame(this.details.span ?? this.range ?? this.bounds);
    }

    mark() {
        const {span} = this.details;
        if (span && span.from < span.to) this.select(between(span.from, span.to));
    }

    // The view stays where it is.
    /** @param {State} change */
    select(change) {
        /** @type {State} */
        const next = {...store.get(), ...change};
        const view = this.viewText(this.view);
        store.set({...change, view: next.from || next.to || view !== this.viewText(this.bounds) ? view : undefined});
    }

    // The lane that a finding has led to.
    /** @returns {{key?: string, ranks: number[]}} */
    get lead() {
        const [, key, rank] = LANE.exec(store.get().lane ?? '') ?? [];
        return {key, ranks: rank ? [Number(rank)] : []};
    }

    get toggled() {
        return new Set(store.get().open?.split(','));
    }

    /** @param {string} key */
    toggle(key) {
        const {toggled} = this;
        if (!toggled.delete(key)) toggled.add(key);
        store.set({open: [...toggled].join(',')}, {replace: true});
    }

    toggleHelp() {
        this.help.hidden = !this.help.hidden;
    }

    // Those that have lanes below a heat map: at first the odd ones, and one to compare them with.
    get ranks() {
        const {lanes, heatMap} = this.loader, selected = parseRanks(store.get().rank ?? ''), ranks = [];
        if (!lanes?.hasHeatMap) return [];
        if (heatMap?.done === 1) this.firstRanks ??= [...heatMap.odd, heatMap.rows[0]].map(([rank]) => rank);
        for (let rank = 0; store.get().rank && rank < lanes.ranks && ranks.length < MOST_SELECTED_RANKS; rank++) if (selected.has(rank)) ranks.push(rank);
        const opened = [...this.toggled].filter((key) => RANK_KEY.test(key)).map((key) => Number(key.slice(1)));
        return [...new Set([...this.lead.ranks, ...opened, ...ranks, ...this.firstRanks ?? []])].slice(0, MOST_RANKS).sort((a, b) => a - b);
    }

    // Scrolls to a rank or a track, and keeps it in view until all is loaded.
    /**
     * @param {number[]} ranks
     * @param {string} key
     */
    open(ranks, key = `r${ranks[0]}`) {
        const added = this.loader.lanes?.hasHeatMap && !this.source.fixed ? ranks.map((rank) => `r${rank}`) : [];
        store.set({open: [...new Set([...this.toggled, ...added])].join(',')}, {replace: true});
        this.revealed = key;
        this.changed();
    }

    /** @param {{capture: number, track: number, rank?: number, time: number}} place */
    reveal({capture, track, rank, time}) {
        const {from, to} = this.view;
        this.open(rank === undefined ? [] : [rank], keyOf({capture, id: track}));
        if (time < from || time > to) this.show(withMargin({from: Math.min(from, time), to: Math.max(to, time)}), false);
    }

    /** @param {boolean} goesBack */
    followArrow(goesBack) {
        const partner = this.details.slice?.partners?.find(({isCause}) => isCause === goesBack);
        if (partner) this.goTo(partner);
    }

    /** @param {Timeline.Partner} partner */
    goTo(partner) {
        this.reveal(partner);
        this.destination = partner;
    }

    // Each call does the next that it takes to choose the slice at the destination.
    arrive() {
        const {destination, layout, loader, view} = this, key = destination && keyOf({capture: destination.capture, id: destination.track}), lane = layout.byKey.get(key ?? '');
        if (!destination || !key || loader.isBusy) return;
        if (lane && !lane.isOpen) return this.toggle(key);
        const {time, role} = destination, lateness = ENDING_ROLES.includes(role) ? 0 : 1;
        const hit = ['samples', 'calls'].flatMap((part) => layout.byKey.get(key + part) ?? []).flatMap((row) => boxesOf(this, row).map((boxes, depth) => {
            const box = [boxes[firstReaching(boxes, time + lateness)], boxes[firstReaching(boxes, time)]].find((near) => near?.left <= time);
            return {row, depth, time, box};
        })).filter(({box}) => box).pop();
        const isUnclear = hit?.box && hit.row.kind === 'calls' && (hit.box.count > 1 || hit.box.isSummary), reach = (view.to - view.from) / 20;
        if (isUnclear && view.to - view.from > SHORTEST_VIEW_NS) return this.show({from: time - reach, to: time + reach});
        this.destination = undefined;
        if (hit) this.choose(hit);
    }

    /** @param {Timeline.Row} row */
    isLeftOut({process, track, counter}) {
        const {rank, pid, tid} = store.get(), lacks = (/** @type {string | undefined} */ list, /** @type {number | undefined} */ id) => Boolean(list) && !parseRanks(list ?? '').has(id ?? -1);
        return Boolean(process && !counter && (lacks(rank, process.rank) || lacks(pid, process.number) || (track?.kind === 'thread' && lacks(tid, track.number))));
    }

    /**
     * @param {{x: number, y: number}} point
     * @returns {Timeline.Hit | undefined}
     */
    hitAt({x, y}) {
        const [row] = this.layout.between(y, y), time = this.timeAt(x), reach = (REACH_PIXELS * (this.view.to - this.view.from)) / this.width;
        if (!row) return undefined;
        const depth = Math.max(0, Math.floor((y - boxTop(row, 0)) / BOX_HEIGHT)), boxes = boxesOf(this, row)[depth] ?? [], index = firstReaching(boxes, time);
        const distance = (/** @type {Timeline.Box} */ {left, right}) => Math.max(left - time, time - right, 0);
        const [box] = boxes.slice(Math.max(0, index - 1), index + 1).filter((near) => distance(near) <= reach).sort((a, b) => distance(a) - distance(b));
        return {row, time, depth, box, heat: row.heat?.[heatIndex(row, y)]};
    }

    /** @param {Timeline.Hit} [hit] */
    choose(hit) {
        const {row, box, depth = 0, time = 0} = hit ?? {}, part = row && partOf(row);
        if (!part || !box || !row.track) return store.set({at: undefined}, {replace: true});
        // Of many short slices, the longest near the pointer is meant.
        const reach = (REACH_PIXELS * (this.view.to - this.view.from)) / this.width, isNarrowed = box.count > 1 && this.source.slice;
        const span = isNarrowed ? {from: Math.max(box.start, Math.floor(time - reach)), to: Math.min(box.end, Math.ceil(time + reach))} : {from: box.start, to: box.end};
        // Its neighbours may touch its ends.
        const inset = part !== 'samples' && !isNarrowed && span.to - span.from > 2 ? 1 : 0;
        const pick = {capture: row.track.capture, track: row.track.id, row: part, depth: box.frame ?? depth, name: box.stack ?? box.name.id};
        return store.set({at: pickText({...pick, from: span.from + inset, to: Math.max(span.from, span.to - inset)})}, {replace: true});
    }

    /** @param {Timeline.Hit | undefined} hit */
    click(hit) {
        const {box, heat, row} = hit ?? {};
        if (heat) this.open(Array.from({length: Math.min(heat[1] - heat[0] + 1, MOST_CLICKED_RANKS)}, (_, index) => heat[0] + index));
        else if (box && row?.kind === 'steps') this.select(between(box.start, box.end));
        else if (box?.place) this.reveal({...box.place, time: hit?.time ?? box.start});
        else if (box?.isSummary && row?.kind === 'calls' && hit) this.zoom(0.1, ((hit.time - this.view.from) / (this.view.to - this.view.from)) * this.width);
        else if (row?.toggle) this.toggle(row.toggle);
        else this.choose(hit);
    }

    // The box of the clicked slice, if it is loaded.
    chosenBox() {
        const {pick, span} = this.details, row = pick && this.layout.byKey.get(keyOf({capture: pick.capture, id: pick.track}) + pick.row);
        if (!pick || !span || !row) return undefined;
        const time = Math.max(this.view.from, Math.min((span.from + span.to) / 2, this.view.to));
        const frames = pick.row === 'samples' ? this.loader.names[pick.capture]?.frames(pick.name) : undefined;
        for (const [depth, boxes] of boxesOf(this, row).entries()) {
            const index = firstReaching(boxes, time), box = boxes[index];
            if (box && (frames ? box.frame === pick.depth && box.left <= time : depth === pick.depth)) return {row, depth, box, boxes, index};
        }
        return undefined;
    }

    /** @param {number} direction */
    step(direction) {
        const chosen = this.chosenBox(), box = chosen?.boxes[chosen.index + direction], {from, to} = this.view;
        if (!chosen || !box) return;
        const time = direction > 0 ? box.left : box.right;
        this.choose({row: chosen.row, depth: chosen.depth, box, time});
        if (box.end > to || box.start < from) this.pan((time - (from + to) / 2) / (to - from));
    }

    /** @param {TimelineView['pointer']} [pointer] */
    point(pointer) {
        this.pointer = pointer;
        this.changed();
    }

    changed() {
        this.element?.setAttribute('aria-busy', 'true');
        this.request ||= requestAnimationFrame(() => this.render());
    }

    scrollToRevealed() {
        const row = this.layout.rows.find(({key, process}) => key === this.revealed || `r${process?.rank}` === this.revealed), {scroller} = this;
        if (!row) return;
        if (row.top < scroller.scrollTop || row.top + REVEALED_PIXELS > scroller.scrollTop + scroller.clientHeight) scroller.scrollTop = row.top - scroller.clientHeight / 4;
        this.labels.dataset.revealed = row.key;
    }

    /** @param {Timeline.Row[]} rows */
    renderLabels(rows) {
        const {revealed} = this.labels.dataset;
        const key = JSON.stringify([revealed, rows.map((row) => [row.key, row.top, row.height, row.isOpen, this.isLeftOut(row), mainShare(this, row)?.title])]);
        if (key === this.labelsKey) return;
        const focused = this.labels.contains(document.activeElement) ? document.activeElement?.parentElement?.dataset.key : undefined;
        const labels = rows.map((row) => rowLabel(this, row));
        this.labelsKey = key;
        replace(this.labels, labels);
        labels.find(({dataset}) => dataset.key === revealed)?.classList.add('revealed');
        labels.find(({dataset}) => focused && dataset.key === focused)?.querySelector('button')?.focus({preventScroll: true});
    }

    renderTip() {
        const {pointer, hover, tip} = this, content = hover ? tooltip(this, hover) : [];
        this.canvas.style.cursor = hover?.box || hover?.heat ? 'pointer' : '';
        tip.hidden = !content.length;
        if (!pointer || tip.hidden) return;
        replace(tip, content);
        const top = pointer.clientY + 18 + tip.offsetHeight > window.innerHeight ? pointer.clientY - 8 - tip.offsetHeight : pointer.clientY + 18;
        Object.assign(tip.style, {left: `${Math.max(0, Math.min(pointer.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`, top: `${top}px`});
    }

    /** @param {boolean} hidesArrows */
    renderStatus(hidesArrows) {
        const {loader: {error, isBusy, lanes, outline, newestHeatMap: heatMap}, view, source: {fixed}, bounds} = this, length = view.to - view.from;
        replace(this.status, error ? html('span', {class: 'worse'}, error) : [
            lanes && `${duration(length)}${length < bounds.to - bounds.from ? ` of ${duration(bounds.to - bounds.from)}` : ''}`,
            fixed && length < (fixed.to - fixed.from) / 2 && 'this file has no finer detail, but kymo view has',
            lanes && !lanes.tracks.length && !lanes.hasHeatMap && 'no thread was recorded', hidesArrows && 'zoom in for arrows',
            heatMap && heatMap.done < 1 ? `reading ranks, ${Math.floor(100 * heatMap.done)}%` : isBusy ? 'reading…' : outline.isLoading && 'finding the critical path…',
        ].filter(Boolean).join(' · '));
        this.closer.hidden = ![...this.toggled].some((key) => RANK_KEY.test(key));
        this.more.hidden = !lanes?.tracksLeftOut;
        this.more.disabled = Boolean(fixed) || this.most === MOST_THREADS;
        replace(this.more, `${format(lanes?.tracksLeftOut ?? 0, 'count')} less busy threads`, this.more.disabled && faint(' are left out'));
    }

    render() {
        this.request = 0;
        if (!this.element.isConnected) return;
        const {loader, layout, scroller} = this, palette = this.palette ??= new Palette(this.element);
        layout.update(loader, {toggled: this.toggled, view: this.view, lead: this.lead.key});
        this.labels.style.height = this.plot.style.height = `${layout.height}px`;
        this.details.follow(store.get().at ?? '');
        this.details.update();
        this.scrollToRevealed();
        const {view} = this, width = this.width = Math.max(1, this.plot.clientWidth), {scrollTop, clientHeight} = scroller;
        const rows = layout.between(scrollTop, scrollTop + clientHeight);
        loader.update({view, width, rows, ranks: this.ranks, most: this.most});
        this.hover = this.pointer?.showsTip ? this.hitAt(this.pointer) : undefined;

        paintRuler(this, new Painter(prepare(this.ruler, width, RULER_HEIGHT), palette, view, width));
        const painter = new Painter(prepare(this.canvas, width, Math.min(clientHeight, layout.height)), palette, view, width);
        painter.context.translate(0, -scrollTop);
        this.renderStatus(paintRows(this, painter, rows));
        this.base.textContent = ticksOf(view, width).base;
        this.renderLabels(rows);
        this.renderTip();
        if (this.legendKey !== (this.legendKey = [...painter.used].sort().join())) replace(this.legend, legend(painter.used));
        if (loader.shown) this.element.dataset.shown = loader.shown;
        this.element.setAttribute('aria-busy', String(loader.isBusy));
        // Lanes grow as they are loaded, which moves those below them.
        if (!loader.isBusy && !this.destination) this.revealed = '';
        this.arrive();
    }
}
