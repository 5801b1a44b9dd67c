// Paints the ruler and the rows in view, with what lies across them: the critical path, arrows and the selection.
import {parseRanks} from '../ranges.js';
import {store} from '../store.js';
import {firstReaching} from './lane.js';
import {keyOf} from './loader.js';
import {BOX_HEIGHT, heatBand} from './rows.js';
import {PARTS} from './sources.js';
import {duration, ticksOf} from './times.js';

export const RULER_HEIGHT = 34, MAP_HEIGHT = 12;
// More would hide the lanes.
const MOST_ARROWS = 120, LEAST_ARROW_PIXELS = 10;

/** @typedef {import('./painter.js').Painter} Painter */
/** @typedef {import('./timeline.js').TimelineView} TimelineView */

/** @param {Timeline.Row} row */
export const partOf = ({kind}) => PARTS.find((part) => part === kind);

// The boxes of a row, by depth.
/**
 * @param {TimelineView} timeline
 * @param {Timeline.Row} row
 */
export function boxesOf({loader}, row) {
    const part = partOf(row);
    if (part) return loader.laneOf(row)?.rows[part].slice(0, row.depth) ?? [];
    return row.kind === 'steps' || row.kind === 'path' ? [loader.outline[row.kind] ?? []] : [];
}

/**
 * @param {Timeline.Row} row
 * @param {number} depth
 */
export const boxTop = ({top}, depth) => top + 2 + depth * BOX_HEIGHT;

// Above the ticks is the whole run, with the part that is in view.
/**
 * @param {TimelineView} timeline
 * @param {Painter} painter
 */
export function paintRuler({bounds, view, range}, painter) {
    const {context, colours, width} = painter;
    /** @type {(span: Timeline.Span, top: number, height: number) => void} */
    const fillOnMap = ({from, to}, top, height) => {
        const scale = width / (bounds.to - bounds.from), length = Math.max((to - from) * scale, 3);
        context.fillRect(Math.min((from - bounds.from) * scale, width - length), top, length, height);
    };
    context.fillStyle = colours.line;
    fillOnMap(bounds, 4, 4);
    context.fillStyle = colours.faint;
    fillOnMap(view, 2, 8);
    context.fillStyle = colours.accent;
    if (range) fillOnMap(range, 4, 4);
    if (range) painter.fill(range, MAP_HEIGHT, RULER_HEIGHT - MAP_HEIGHT, colours.accent, 0.18);
    context.fillStyle = colours.faint;
    for (const {time, label} of ticksOf(view, width).ticks) {
        const x = Math.round(painter.x(time));
        context.fillRect(x, RULER_HEIGHT - 16, 1, 16);
        if (x + context.measureText(label).width + 4 < width) context.fillText(label, x + 4, RULER_HEIGHT - 10);
    }
}

/**
 * @param {TimelineView} timeline
 * @param {Painter} painter
 * @param {Timeline.Row} row
 */
function paintRow(timeline, painter, row) {
    const {loader, view} = timeline, lane = loader.laneOf(row), {context, colours} = painter;
    if (row.kind === 'heading') {
        painter.fill(view, row.top, row.height, colours.panel);
        context.fillStyle = colours.faint;
        context.fillText(row.remark ?? '', 6, row.top + row.height / 2 + 0.5);
    } else if (row.heat) {
        const {heatMap, newestHeatMap} = loader;
        painter.heat(row, heatMap?.window);
        if (row.kind === 'heat' && newestHeatMap && newestHeatMap !== heatMap) painter.heat({...row, heat: newestHeatMap.rows}, newestHeatMap.window);
    } else if (row.kind === 'states') {
        for (const piece of lane?.pieces ?? []) painter.states(piece, row.top + 3, row.height - 7);
    } else if (row.counter) {
        if (lane) painter.counter(lane.readings(view), row);
    } else {
        boxesOf(timeline, row).forEach((boxes, depth) => painter[row.kind === 'marks' ? 'marks' : 'boxes'](boxes, boxTop(row, depth)));
    }
    if (row.kind === 'path') painter.hatchBetween(loader.outline.path ?? [], row);
    if (row.track) painter.absences(lane, row);
    if (row.startsGroup || row.kind === 'states' || row.counter) painter.fill(view, row.top, 1, colours.line, row.startsGroup ? 1 : 0.5);
}

// A line under each thread says when the path is on it.
/**
 * @param {TimelineView} timeline
 * @param {Painter} painter
 */
function paintPath({loader, layout, view}, painter) {
    const boxes = loader.outline.path ?? [];
    /** @type {Map<Timeline.Row, number>} */
    const drawn = new Map();
    painter.context.fillStyle = painter.colours.path;
    for (let index = firstReaching(boxes, view.from); index < boxes.length && boxes[index].left < view.to; index++) {
        const {place, left, right} = boxes[index], row = place && layout.byKey.get(keyOf({capture: place.capture, id: place.track}));
        if (!row || painter.x(right) < (drawn.get(row) ?? -Infinity)) continue;
        const width = Math.max(painter.x(right) - painter.x(left), 0.5);
        painter.context.fillRect(painter.x(left), row.top + row.height - 3.5, width, 2.5);
        drawn.set(row, painter.x(left) + width);
        painter.used.add('path');
    }
}

// Where an arrow meets a track: at that part of its lane if it is open.
/**
 * @param {TimelineView} timeline
 * @param {string} key
 * @param {number} time
 * @param {Timeline.Part} [part]
 */
function anchor({layout}, key, time, part, depth = 0) {
    const inner = part && layout.byKey.get(key + part), lane = layout.byKey.get(key);
    return inner ? {time, y: boxTop(inner, depth) + BOX_HEIGHT / 2} : lane && {time, y: lane.top + lane.height / 2};
}

/**
 * @param {TimelineView} timeline
 * @param {Timeline.Row[]} rows
 */
function arrowsOf(timeline, rows) {
    const {loader, view} = timeline, pairs = [], ends = [new Map(), new Map()];
    for (const track of new Set(rows.flatMap((row) => (row.counter ? [] : row.track ?? [])))) {
        const key = keyOf(track);
        for (const {from, to, layer: {lane, isSummary}} of loader.kept.get(key)?.pieces ?? []) {
            if (to <= view.from || from >= view.to || isSummary) continue;
            if (lane?.hasMoreArrows) return null;
            for (const [id, tail, head, isLaunch] of lane?.arrows ?? []) {
                pairs.push([anchor(timeline, keyOf({capture: track.capture, id}), tail), anchor(timeline, key, head, isLaunch ? 'calls' : 'waits')]);
            }
            for (const [id, time, depth, isHead] of lane?.arrowEnds ?? []) ends[isHead].set(id, anchor(timeline, key, time, 'calls', depth));
        }
    }
    ends[1].forEach((head, id) => pairs.push([ends[0].get(id), head]));
    const inView = pairs.filter(([tail, head]) => tail && head && head.time >= view.from && tail.time <= view.to);
    const cellOf = (/** @type {{time: number, y: number} | undefined} */ end) => end && [end.y, Math.floor((end.time * timeline.width) / (view.to - view.from) / LEAST_ARROW_PIXELS)];
    // Those that would lie on top of each other are drawn as one.
    return inView.length > MOST_ARROWS ? null : [...new Map(inView.map((pair) => [String(pair.map(cellOf)), pair])).values()];
}

/**
 * @param {TimelineView} timeline
 * @param {Painter} painter
 */
function paintChosen(timeline, painter) {
    const {pick, slice, span} = timeline.details, key = pick && keyOf({capture: pick.capture, id: pick.track}), row = timeline.layout.byKey.get(`${key}${pick?.row}`);
    if (!pick || !key || !span) return;
    const depth = pick.row === 'samples' ? timeline.chosenBox()?.depth : pick.depth;
    if (row && depth !== undefined) painter.outline(span, boxTop(row, depth), BOX_HEIGHT - 1, 2);
    for (const {capture, track, time, isCause} of slice?.partners ?? []) {
        const ownTime = isCause && row?.track?.kind !== 'queue' ? span.to : span.from;
        const own = anchor(timeline, key, ownTime, pick.row, pick.depth), other = anchor(timeline, keyOf({capture, id: track}), time);
        if (own && other) painter.arrow(isCause ? other : own, isCause ? own : other, true);
    }
}

/**
 * @param {TimelineView} timeline
 * @param {Painter} painter
 * @param {Timeline.Row[]} rows
 */
function paintSelection(timeline, painter, rows) {
    const {view, range, drag, layout} = timeline, {colours} = painter;
    if (drag) {
        painter.fill(drag, drag.top, drag.bottom - drag.top, colours.accent, 0.2);
        painter.outline(drag, drag.top, drag.bottom - drag.top, 1);
        painter.note(duration(drag.to - drag.from), Math.max(painter.x(drag.from), 0) + 6, Math.max(drag.top, timeline.scroller.scrollTop) + 10);
        return;
    }
    for (const row of rows.filter((each) => timeline.isLeftOut(each))) painter.fill(range ?? view, row.top, row.height, colours.page, 0.55);
    const ranks = store.get().rank && parseRanks(store.get().rank ?? '');
    for (const row of rows) {
        const {top, height} = heatBand(row), each = height / (row.heat?.length ?? 1);
        row.heat?.forEach(([first, last], index) => {
            if (ranks && !ranks.overlaps(first, last)) painter.fill(range ?? view, top + index * each, each, colours.page, 0.55);
        });
    }
    if (!range) return;
    for (const outside of [{from: view.from, to: range.from}, {from: range.to, to: view.to}]) painter.fill(outside, 0, layout.height, colours.page, 0.55);
    painter.context.fillStyle = colours.accent;
    for (const time of [range.from, range.to]) painter.context.fillRect(Math.round(painter.x(time)) - 0.5, 0, 1, layout.height);
}

// Gives whether arrows were left out, for being too many.
/**
 * @param {TimelineView} timeline
 * @param {Painter} painter
 * @param {Timeline.Row[]} rows
 */
export function paintRows(timeline, painter, rows) {
    const {context, colours} = painter, {hover, layout, view} = timeline;
    Object.assign(context, {fillStyle: colours.line, globalAlpha: 0.5});
    for (const {time} of ticksOf(view, painter.width).ticks) context.fillRect(Math.round(painter.x(time)), 0, 1, layout.height);
    context.globalAlpha = 1;
    for (const row of rows) paintRow(timeline, painter, row);
    paintPath(timeline, painter);
    const arrows = timeline.showsArrows ? arrowsOf(timeline, rows) : [];
    for (const [tail, head] of arrows ?? []) if (tail && head) painter.arrow(tail, head, false);
    paintSelection(timeline, painter, rows);
    if (hover?.box) painter.outline({from: hover.box.left, to: hover.box.right}, boxTop(hover.row, hover.depth), BOX_HEIGHT - 1, 1);
    paintChosen(timeline, painter);
    return !arrows;
}
