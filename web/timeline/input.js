// The mouse, the touchpad and the keys, which are Perfetto's.
import {between} from '../selection.js';
import {store} from '../store.js';
import {MAP_HEIGHT} from './scene.js';

/** @typedef {import('./timeline.js').TimelineView} TimelineView */

// A pointer that has moved less has clicked.
const LEAST_DRAG_PIXELS = 4;
const PIXELS_FOR_LINE = 16;
// A pinch comes as many small turns of the wheel, and one notch of a real wheel must not jump.
const ZOOM_FOR_PIXEL = 0.012, MOST_ZOOM_PIXELS = 35;
// A press of a key does so much at once, and holding it does so much more each second, after a moment.
const KEY_ZOOM = Math.log(1.5), KEY_PAN = 0.1, HELD_STEPS_PER_SECOND = 12, HOLD_MS = 150;
/** @type {Record<string, [zoom: number, pan: number] | undefined>} */
const MOVES = {KeyW: [-1, 0], KeyS: [1, 0], KeyA: [0, -1], KeyD: [0, 1]};

/**
 * @param {MouseEvent} event
 * @param {TimelineView} timeline
 */
function pointOf({clientX, clientY}, {canvas, scroller}) {
    const {left, top} = canvas.getBoundingClientRect();
    return {x: clientX - left, y: clientY - top + scroller.scrollTop};
}

/**
 * @param {TimelineView} timeline
 * @param {WheelEvent} event
 */
function turnWheel(timeline, event) {
    const [across, down] = [event.deltaX, event.deltaY].map((delta) => (event.deltaMode ? delta * PIXELS_FOR_LINE : delta));
    const pans = event.shiftKey || Math.abs(across) > Math.abs(down);
    if (!pans && !event.ctrlKey && !event.metaKey && event.target !== timeline.ruler) return;
    event.preventDefault();
    if (pans) timeline.pan((across || down) / timeline.width);
    else timeline.zoom(Math.exp(ZOOM_FOR_PIXEL * Math.max(-MOST_ZOOM_PIXELS, Math.min(down, MOST_ZOOM_PIXELS))), pointOf(event, timeline).x);
}

// What a drag does is settled where it begins.
/**
 * @param {TimelineView} timeline
 * @param {PointerEvent} down
 * @returns {{move: (point: {x: number, y: number}) => void, end?: () => void, click?: () => void}}
 */
function gestureOf(timeline, down) {
    const start = pointOf(down, timeline), {view, bounds, width, layout} = timeline, length = view.to - view.from, isOnRuler = down.target === timeline.ruler;
    const startAt = (/** @type {number} */ from) => timeline.show({from, to: from + length});
    if (isOnRuler && down.offsetY < MAP_HEIGHT) {
        const move = (/** @type {{x: number}} */ {x}) => startAt(bounds.from + (x / width) * (bounds.to - bounds.from) - length / 2);
        return {move, click: () => move(start)};
    }
    const click = () => !isOnRuler && timeline.click(timeline.hitAt(start));
    if (down.shiftKey || down.button === 1 || down.pointerType === 'touch') return {move: ({x}) => startAt(view.from - ((x - start.x) / width) * length), click};
    const startTime = timeline.timeAt(start.x);
    return {
        click,
        move({x, y}) {
            const time = timeline.timeAt(x), [top, bottom] = isOnRuler ? [0, layout.height] : [Math.min(start.y, y), Math.max(start.y, y)];
            const rows = layout.between(top, bottom), first = rows[0], last = rows[rows.length - 1];
            timeline.drag = {
                from: Math.min(startTime, time), to: Math.max(startTime, time),
                top: !first || first.kind === 'heat' ? top : first.top, bottom: !last || last.kind === 'heat' ? bottom : last.top + last.height - 1,
            };
        },
        end() {
            const {drag, loader: {lanes}} = timeline;
            if (!drag || !lanes) return;
            // A drag straight down chooses only lanes.
            const isUpright = ((drag.to - drag.from) / length) * width < LEAST_DRAG_PIXELS;
            timeline.select({...isUpright ? {} : between(Math.floor(drag.from), Math.ceil(drag.to)), ...isOnRuler ? {} : layout.selectionBetween(drag.top, drag.bottom, lanes)});
        },
    };
}

/**
 * @param {TimelineView} timeline
 * @param {HTMLCanvasElement} canvas
 */
function followPointer(timeline, canvas) {
    /** @type {(ReturnType<typeof gestureOf> & {down: PointerEvent, hasMoved: boolean}) | undefined} */
    let gesture;
    const finish = () => {
        gesture = timeline.drag = undefined;
        timeline.changed();
    };
    canvas.addEventListener('pointerdown', (down) => {
        if (down.button > 1) return;
        down.preventDefault();
        timeline.element.focus({preventScroll: true});
        canvas.setPointerCapture(down.pointerId);
        gesture = {...gestureOf(timeline, down), down, hasMoved: false};
    });
    canvas.addEventListener('pointermove', (event) => {
        const point = pointOf(event, timeline);
        if (gesture) gesture.hasMoved ||= Math.hypot(event.clientX - gesture.down.clientX, event.clientY - gesture.down.clientY) >= LEAST_DRAG_PIXELS;
        if (gesture?.hasMoved) gesture.move(point);
        timeline.point({...point, clientX: event.clientX, clientY: event.clientY, showsTip: !gesture && canvas !== timeline.ruler});
    });
    canvas.addEventListener('pointerup', () => {
        (gesture?.hasMoved ? gesture.end : gesture?.click)?.();
        finish();
    });
    canvas.addEventListener('pointercancel', finish);
    canvas.addEventListener('pointerleave', () => timeline.point());
    canvas.addEventListener('dblclick', (event) => {
        const box = canvas === timeline.ruler ? undefined : timeline.hitAt(pointOf(event, timeline))?.box;
        if (box) timeline.frame({from: box.start, to: box.end});
    });
}

/** @param {TimelineView} timeline */
function followKeys(timeline) {
    /** @type {Map<string, number>} */
    const held = new Map(); // since when
    let lastMs = 0, request = 0;
    /** @type {(code: string, steps: number) => void} */
    const move = (code, steps) => {
        const [zoom, pan] = MOVES[code] ?? [0, 0];
        if (zoom) timeline.zoom(Math.exp(zoom * steps * KEY_ZOOM), timeline.pointer?.x);
        else timeline.pan(pan * steps * KEY_PAN);
    };
    const repeat = () => {
        const ms = performance.now();
        held.forEach((since, code) => ms > since + HOLD_MS && move(code, (HELD_STEPS_PER_SECOND * Math.min(ms - lastMs, 50)) / 1000));
        lastMs = ms;
        request = held.size && requestAnimationFrame(repeat);
    };
    /** @type {Record<string, (() => unknown) | undefined>} */
    const actions = {
        f: () => timeline.fit(), m: () => timeline.mark(), 0: () => timeline.show(timeline.bounds), '?': () => timeline.toggleHelp(),
        ',': () => timeline.step(-1), '.': () => timeline.step(1), '[': () => timeline.followArrow(true), ']': () => timeline.followArrow(false),
        escape() {
            if (!timeline.help.hidden) timeline.toggleHelp();
            else if (store.get().at) timeline.choose();
            else timeline.select({from: undefined, to: undefined, rank: undefined, pid: undefined, tid: undefined});
        },
    };
    document.addEventListener('keydown', (event) => {
        const action = actions[event.key.toLowerCase()], isOurs = timeline.element.matches(':hover, :focus-within');
        if (!isOurs || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement || !(action || MOVES[event.code])) return;
        event.preventDefault();
        if (!MOVES[event.code]) {
            action?.();
        } else if (!held.has(event.code)) {
            held.set(event.code, lastMs = performance.now());
            move(event.code, 1);
            request ||= requestAnimationFrame(repeat);
        }
    });
    document.addEventListener('keyup', ({code}) => held.delete(code));
    window.addEventListener('blur', () => held.clear());
}

/** @param {TimelineView} timeline */
export function followInput(timeline) {
    for (const canvas of [timeline.ruler, timeline.canvas]) {
        canvas.addEventListener('wheel', (event) => turnWheel(timeline, event), {passive: false});
        followPointer(timeline, canvas);
    }
    followKeys(timeline);
}
