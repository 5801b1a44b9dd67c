// The timeline's text around the canvas: the names of rows, the legend, tooltips and the list of keys.
import {faint, format, html, share} from '../dom.js';
import {shareAt} from './lane.js';
import {counterText} from './painter.js';
import {STATES} from './palette.js';
import {fullName, heatBand} from './rows.js';
import {duration, moment} from './times.js';

/** @typedef {import('./timeline.js').TimelineView} TimelineView */

const INDENT_PIXELS = 10, RANK_LABEL_PIXELS = 32;
const OTHER_LEGENDS = {
    heat: 'a rank computes 0 to 100% of the time', path: 'on the critical path', worse: 'slow step', arrow: 'ends a wait, sends or launches',
    merged: 'many short slices', epochs: 'pale: what took longest in each epoch', gap: 'no detail', absent: 'not alive, or no call or sample',
};
const KEYS = [
    ['W, S', 'zoom in and out; also pinch, or Ctrl and the wheel'], ['A, D', 'pan; also scroll sideways, or Shift and drag'],
    ['drag', 'select a time range and lanes; on the ruler, only the time'], ['click', 'show a slice; a double click zooms to it'],
    ['F', 'zoom to the slice or the selected range'], ['M', 'select the time of the slice'], [', .', 'go to the slice before or after'],
    ['[ ]', 'follow an arrow back or forward'], ['0', 'show the whole run'], ['Esc', 'close the slice, or else clear the selection'], ['?', 'show or hide this list'],
];

/** @param {string} name */
const swatch = (name) => html('span', {class: `swatch ${name}`, style: name in STATES ? `background: var(--${name})` : undefined});

/** @param {Set<string>} used */
export function legend(used) {
    return Object.entries({...STATES, ...OTHER_LEGENDS}).filter(([name]) => used.has(name)).map(([name, text]) => html('span', {}, swatch(name), text));
}

export function keyList() {
    return html('dl', {}, KEYS.flatMap(([keys, text]) => [html('dt', {}, html('kbd', {}, keys)), html('dd', {}, text)]));
}

/** @param {string} state */
const stateName = (state) => STATES[/** @type {keyof STATES} */ (state)];

// Beside a lane's name stands what it did most in the view, apart from running, or else how much it ran.
/**
 * @param {TimelineView} timeline
 * @param {Timeline.Row} row
 */
export function mainShare({loader, view}, row) {
    const shares = (row.kind === 'states' && loader.laneOf(row)?.shares(view)) || [];
    const [state, part] = shares.find(([name, amount]) => name !== 'running' && name !== 'idle' && amount >= 0.05) ?? shares[0] ?? [];
    return state ? {state, text: `${Math.round(100 * part)}%`, title: shares.map(([name, amount]) => `${stateName(name)} ${share(amount, 1)}`).join(', ')} : undefined;
}

/** @param {Timeline.Row} row */
function rankLabels(row) {
    const rows = row.heat ?? [], {top, height} = heatBand(row), each = height / rows.length, step = Math.ceil(RANK_LABEL_PIXELS / each);
    return rows.flatMap(([rank], index) => (index % step || (index + 1) * each > height - 10 ? [] : [html('span', {class: 'rank', style: `top: ${top - row.top + index * each}px`}, rank)]));
}

/**
 * @param {TimelineView} timeline
 * @param {Timeline.Row} row
 */
export function rowLabel(timeline, row) {
    const {toggle, select, label} = row, main = mainShare(timeline, row), title = row.kind === 'steps' ? `steps of ${row.remark}` : label;
    const name = toggle
        ? html('button', {class: 'name', title, 'aria-expanded': row.isOpen, onclick: () => timeline.toggle(toggle)}, label)
        : html('span', {class: 'name', title}, label);
    const classes = ['label', `of-${row.kind}`, row.startsGroup && 'first', timeline.isLeftOut(row) && 'left-out'].filter(Boolean).join(' ');
    return html('div', {class: classes, 'data-key': row.key, style: `top: ${row.top}px; height: ${row.height}px; padding-left: ${4 + row.indent * INDENT_PIXELS}px`},
        name, row.kind === 'heat' && rankLabels(row),
        select && html('button', {class: 'only', title: `Select only ${label}`, onclick: () => timeline.select({rank: undefined, pid: undefined, tid: undefined, ...select})}, 'select'),
        main && html('span', {class: 'share', title: main.title}, main.text, swatch(main.state)));
}

/**
 * @param {Timeline.Box} box
 * @param {Timeline.Row} row
 */
export function boxFacts({start, end, count, isSummary}, {kind}) {
    const time = duration(end - start);
    if (isSummary) return `took longest in these ${time}`;
    if (kind === 'samples') return `about ${time}, by samples`;
    if (count > 1) return `${format(count, 'count')} ${kind === 'steps' ? 'steps' : kind === 'marks' ? 'marks' : 'slices'} in ${time}${kind === 'steps' ? '' : ', mostly of this name'}`;
    return kind === 'marks' ? '' : count ? time : `more than ${time}`;
}

/**
 * @param {TimelineView} timeline
 * @param {Timeline.Hit} hit
 * @returns {Child[]}
 */
export function tooltip({loader, view, width}, {row, time, box, heat}) {
    const pixelNs = (view.to - view.from) / width, lane = loader.laneOf(row), line = (/** @type {Content[]} */ ...parts) => html('div', {}, ...parts);
    const at = line(faint(`${row.track && !row.counter ? `${fullName(row.track, row.process)} ` : ''}at ${moment(time, pixelNs)}`));
    if (box) return [line(html('strong', {}, box.name.text)), line(boxFacts(box, row)), at];
    if (heat && loader.heatMap) {
        const [first, last, letters] = heat, {from, to} = loader.heatMap.window, letter = letters[Math.floor(((time - from) / (to - from)) * letters.length)] ?? ' ';
        return [line(html('strong', {}, first === last ? `rank ${first}` : `ranks ${first} to ${last}`)), line(letter === ' ' ? 'not recorded' : `computing ${Math.round(100 * shareAt(letter, 0))}%`), at];
    }
    if (row.counter) {
        const [, value, least, most] = lane?.readings({from: time, to: time + pixelNs})[0] ?? [], {name, unit} = row.counter;
        return value === undefined ? [] : [line(html('strong', {}, name)), line(counterText(value, unit), most !== undefined && faint(` (${counterText(least ?? 0, unit)} to ${counterText(most, unit)})`)), at];
    }
    if (!row.track) return row.kind === 'path' ? [line(loader.outline.description)] : [];
    const isInGap = (lane?.gaps.filter((edge) => edge <= time).length ?? 0) % 2 === 1, isAlive = time >= row.track.start && time <= row.track.end;
    const shares = row.kind === 'states' ? lane?.shares({from: time - pixelNs / 2, to: time + pixelNs / 2}) ?? [] : [];
    const lines = [...shares.map(([state, part]) => line(swatch(state), `${stateName(state)} ${Math.round(100 * part)}%`)), ...isAlive ? [] : [line('not alive')], ...isAlive && isInGap ? [line('no detail was kept here')] : []];
    return lines.length ? [...lines, at] : [];
}
