// The panel for a clicked slice: its times and arguments, the other ends of its arrows, its stack and its source.
import {faint, html, replace} from '../dom.js';
import {link} from '../selection.js';
import {keyOf} from './loader.js';
import {fullName} from './rows.js';
import {PARTS} from './sources.js';
import {duration, moment} from './times.js';
import {boxFacts} from './words.js';

const CONTEXT_LINES = 4;

/** @param {Timeline.Pick} pick */
export const pickText = ({capture, track, row, depth, name, from, to}) => [capture, track, PARTS.indexOf(row), depth, name, from, to].join('.');

/**
 * @param {string} text
 * @returns {Timeline.Pick | undefined}
 */
function parsePick(text) {
    const [capture, track, row, depth, name, from, to] = text.split('.').map(Number);
    return /^\d+(\.\d+){6}$/.test(text) && PARTS[row] ? {capture, track, row: PARTS[row], depth, name, from, to} : undefined;
}

/** @param {Timeline.Partner} partner */
const partnerName = ({rank, name, tid}) => (rank === undefined ? `${name} ${tid || ''}` : tid ? `rank ${rank}` : `rank ${rank}, ${name}`);

export class Details {
    /** @param {import('./timeline.js').TimelineView} timeline */
    constructor(timeline) {
        this.timeline = timeline;
        this.element = html('div', {class: 'chosen', hidden: ''});
        this.text = '';
        /** @type {Timeline.Pick | undefined} */
        this.pick = undefined;
        /** @type {Timeline.Slice | undefined} */
        this.slice = undefined;
        /** @type {Timeline.Span | undefined} */
        this.span = undefined;
        this.error = '';
        this.shownKey = '';
    }

    /** @param {string} text as the address has it */
    async follow(text) {
        if (text === this.text) return;
        const pick = parsePick(text), {source} = this.timeline;
        Object.assign(this, {text, pick, span: pick, slice: undefined, error: ''});
        if (!pick || !source.slice) return;
        const slice = await source.slice(pick).catch((error) => ({frames: [], error: error.message}));
        if (text !== this.text) return;
        const {start = pick.from, end = pick.to} = /** @type {Timeline.Slice} */ (slice);
        Object.assign(this, {slice, span: {from: start, to: end}, error: 'error' in slice ? slice.error : ''});
        this.timeline.changed();
    }

    /**
     * @param {HTMLElement} holder
     * @param {Timeline.Frame} frame
     */
    async showSource(holder, {file = '', line = 0}) {
        const heading = html('h3', {}, 'Source ', link({tab: 'source', file, line: String(line)}, `${file.replace(/.*\//, '')}:${line}`));
        const found = await this.timeline.source.source?.(file, line).catch((error) => ({missing: error.message, lines: []}));
        const lines = (found?.lines ?? []).filter(([number]) => Math.abs(number - line) <= CONTEXT_LINES);
        const indent = Math.min(...lines.filter(([, , , text]) => text.trim()).map(([, , , text]) => text.search(/\S/)));
        replace(holder, heading, lines.length ? lines.map(([number, , , text]) => html('div', {class: number === line ? 'line here' : 'line'}, faint(number), text.slice(indent)))
            : faint(found?.missing ?? 'The file has no such line.'));
        const here = holder.querySelector('.here');
        if (here instanceof HTMLElement) holder.scrollTop = here.offsetTop + 2 * here.offsetHeight - holder.clientHeight;
    }

    /** @param {Timeline.Frame[]} frames */
    stackAndSource(frames) {
        const holder = html('div', {class: 'code'}), canShow = (/** @type {Timeline.Frame} */ {file, line}) => Boolean(file && line && this.timeline.source.source);
        const choose = (/** @type {number} */ chosen) => {
            entries.forEach((entry, index) => entry.classList.toggle('here', index === chosen));
            this.showSource(holder, frames[chosen]);
        };
        const entries = frames.map((frame, index) => html(canShow(frame) ? 'button' : 'div', {class: `entry ${frame.style}`, title: frame.name, onclick: () => canShow(frame) && choose(index)},
            frame.name, ' ', faint(frame.file && frame.line ? `${frame.file.replace(/.*\//, '')}:${frame.line}` : frame.module)));
        const first = [frames.findIndex((frame) => canShow(frame) && frame.style === 'own'), frames.findIndex(canShow)].find((index) => index >= 0);
        if (first !== undefined) choose(first);
        else holder.append(html('h3', {}, 'Source'), faint(this.timeline.source.source ? 'None of these functions has source lines. Compiled code needs -g for them.' : 'kymo view shows it.'));
        return frames.length ? [html('div', {class: 'stack'}, html('h3', {}, this.slice?.hasInnerStack ? 'A stack sampled in it' : 'Stack'), entries), holder] : [];
    }

    /** @param {Timeline.Pick} pick */
    facts({row}) {
        const {slice, span = {from: 0, to: 0}, timeline} = this, chosen = timeline.chosenBox(), isExact = slice?.start !== undefined;
        const length = isExact || !chosen ? `${slice?.isOpen ? 'more than ' : ''}${duration(span.to - span.from)}` : boxFacts(chosen.box, chosen.row);
        /** @type {Content[][]} */
        const facts = [['start', moment(span.from, Math.max(1, (span.to - span.from) / 1000))], ...row === 'marks' ? [] : [['length', length]],
            ...(slice?.partners ?? []).map((partner) => [partner.role, html('button', {class: 'link', onclick: () => timeline.goTo(partner)}, partnerName(partner))]), ...slice?.arguments ?? []];
        return html('div', {class: 'facts'}, html('dl', {}, facts.flatMap(([name, value]) => [html('dt', {}, name), html('dd', {}, value)])),
            slice?.hasAllPartners === false && html('p', {}, faint('Not all of its partners were looked for: there are too many.')),
            !timeline.source.slice && html('p', {}, faint('Arguments and arrows need kymo view.')), this.error && html('p', {class: 'note'}, this.error));
    }

    update() {
        const {pick, slice, timeline} = this, names = pick && timeline.loader.names[pick.capture];
        const row = pick && timeline.layout.byKey.get(keyOf({capture: pick.capture, id: pick.track})), key = `${this.text} ${Boolean(slice)} ${Boolean(names)} ${Boolean(row)}`;
        if (key === this.shownKey) return;
        this.shownKey = key;
        this.element.hidden = !pick;
        if (!pick) return;
        const known = pick.row === 'samples' ? (names?.frames(pick.name) ?? []).map(({text, style}) => ({name: text, style})).reverse() : [];
        const all = slice?.frames ?? known, frames = pick.row === 'samples' ? all.slice(Math.max(0, all.length - 1 - pick.depth)) : all;
        const title = pick.row === 'samples' ? frames[0]?.name : names?.names.get(pick.name)?.text ?? frames[0]?.name;
        replace(this.element,
            html('div', {class: 'title'}, html('strong', {}, title), faint(row?.track && fullName(row.track, row.process)),
                html('button', {title: 'F', onclick: () => timeline.fit()}, 'Zoom to it'), html('button', {title: 'M', onclick: () => timeline.mark()}, 'Select its time'),
                html('button', {'aria-label': 'Close', title: 'Esc', onclick: () => timeline.choose()}, '×')),
            html('div', {class: 'columns'}, this.facts(pick), this.stackAndSource(frames)));
    }
}
