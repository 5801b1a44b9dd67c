// Draws the rows that are in view onto a canvas.
import {format} from '../dom.js';
import {columnNs, firstReaching, shareAt} from './lane.js';
import {STATES} from './palette.js';
import {BOX_HEIGHT, heatBand} from './rows.js';

export const FONT = '11px system-ui, sans-serif';
const LEAST_LABELLED_PIXELS = 22, HATCH_PIXELS = 9;

/**
 * @param {number | null} value
 * @param {string} unit
 */
export function counterText(value, unit) {
    const [, known = '', rest] = /^(bytes|ns|count)?(.*)$/s.exec(unit) ?? [];
    return value === null ? 'not a number' : `${format(value, known === 'bytes' || known === 'ns' ? known : 'real')}${known || rest === '%' ? '' : ' '}${rest}`.trim();
}

// Gives its context, cleared, and scaled to the screen's pixels.
/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function prepare(canvas, width, height) {
    const [across, down] = [width, height].map((pixels) => Math.max(1, Math.round(pixels * devicePixelRatio)));
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, {width: across, height: down});
    Object.assign(canvas.style, {width: `${width}px`, height: `${height}px`});
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, width, height);
    return Object.assign(context, {font: FONT, textBaseline: 'middle', textAlign: 'left'});
}

/** @type {WeakMap<Timeline.Name, number>} */
const labelWidths = new WeakMap();
/** @type {WeakMap<Timeline.HeatRow, {palette: object, image: HTMLCanvasElement}>} */
const heatImages = new WeakMap();

export class Painter {
    /**
     * @param {CanvasRenderingContext2D} context
     * @param {import('./palette.js').Palette} palette
     * @param {Timeline.Span} view
     * @param {number} width
     */
    constructor(context, palette, view, width) {
        this.context = context;
        this.palette = palette;
        this.colours = palette.colours;
        this.view = view;
        this.width = width;
        /** @type {Set<string>} */
        this.used = new Set(); // what the legend must explain
    }

    // Times far outside the view are drawn just outside it, since canvases lose precision with large numbers.
    /** @param {number} time */
    x(time) {
        return Math.max(-this.width, Math.min(2 * this.width, ((time - this.view.from) / (this.view.to - this.view.from)) * this.width));
    }

    /**
     * @param {Timeline.Span} span
     * @param {number} top
     * @param {number} height
     * @param {string} colour
     * @param {number} alpha
     */
    fill({from, to}, top, height, colour, alpha = 1) {
        Object.assign(this.context, {fillStyle: colour, globalAlpha: alpha});
        if (from < to) this.context.fillRect(this.x(from), top, this.x(to) - this.x(from), height);
        this.context.globalAlpha = 1;
    }

    /**
     * @param {string} text
     * @param {number} x
     * @param {number} y
     */
    note(text, x, y) {
        const {context} = this, width = context.measureText(text).width;
        Object.assign(context, {fillStyle: this.colours.page, globalAlpha: 0.8});
        context.fillRect(x - 2, y - 6, width + 4, 12);
        Object.assign(context, {fillStyle: this.colours.faint, globalAlpha: 1});
        context.fillText(text, x, y);
    }

    /**
     * @param {Timeline.Name} name
     * @param {number} left
     * @param {number} right
     * @param {number} y
     */
    label(name, left, right, y) {
        const {context} = this, room = right - left - 6;
        if (!labelWidths.has(name)) labelWidths.set(name, context.measureText(name.text).width);
        const needed = labelWidths.get(name) ?? 0, letters = Math.floor((name.text.length * (room - 8)) / needed);
        context.fillStyle = this.colours.text;
        if (needed <= room || letters > 1) context.fillText(needed <= room ? name.text : `${name.text.slice(0, letters)}…`, left + 3, y, room);
    }

    /**
     * @param {Timeline.Box[]} boxes
     * @param {number} top
     */
    boxes(boxes, top) {
        const {context} = this;
        for (let index = firstReaching(boxes, this.view.from), drawn = -1; index < boxes.length && boxes[index].left <= this.view.to; index++) {
            const box = boxes[index], left = Math.max(this.x(box.left), 0), right = Math.min(this.x(box.right), this.width);
            if (right < drawn && box.name.style !== 'worse') continue;
            const width = right - left > 4 && right < this.width ? right - left - 1 : Math.max(right - left, 1);
            context.fillStyle = this.palette.fillOf(box.name);
            context.globalAlpha = box.isSummary ? 0.6 : 1;
            context.fillRect(left, top, width, BOX_HEIGHT - 1);
            if (box.count > 1 && width > 4) {
                // A comb tells many short slices from one long one.
                Object.assign(context, {fillStyle: this.colours.page, globalAlpha: 0.8});
                for (let x = Math.ceil(left) + 1; x < right - 1; x += 3) context.fillRect(x, top + BOX_HEIGHT - 4, 1, 3);
                this.used.add('merged');
            }
            context.globalAlpha = 1;
            if (width >= LEAST_LABELLED_PIXELS) this.label(box.name, left, right, top + BOX_HEIGHT / 2);
            if (box.name.style in STATES || box.name.style === 'worse') this.used.add(box.name.style);
            drawn = left + width;
        }
    }

    /**
     * @param {Timeline.Box[]} boxes
     * @param {number} top
     */
    marks(boxes, top) {
        const {context} = this;
        boxes.forEach((box, index) => {
            const left = this.x(box.left), right = this.x(box.right), next = Math.min(this.width, boxes[index + 1] ? this.x(boxes[index + 1].left) : Infinity);
            context.fillStyle = this.colours[box.name.style === 'loss' ? 'worse' : 'accent'];
            context.beginPath();
            [[left - 4, top + 12], [left, top + 3], [right, top + 3], [right + 4, top + 12]].forEach(([x, y]) => context.lineTo(x, y));
            context.fill();
            if (right >= 0 && next - right > LEAST_LABELLED_PIXELS + 8) this.label(box.name, right + 3, next - 4, top + BOX_HEIGHT / 2);
        });
    }

    /**
     * @param {Timeline.Piece} piece
     * @param {number} top
     * @param {number} height
     */
    states({from, to, layer}, top, height) {
        const {context} = this, step = columnNs(layer.window), origin = layer.window.from + layer.firstColumn * step;
        const first = Math.max(0, Math.floor((Math.max(from, this.view.from) - origin) / step)), end = Math.ceil((Math.min(to, this.view.to) - origin) / step);
        if (first >= end) return;
        const filled = new Float32Array(end - first), snap = (/** @type {number} */ column) => Math.round(this.x(Math.max(from, Math.min(to, origin + column * step))));
        for (const state of Object.keys(STATES)) {
            const letters = layer.lane?.states[state]?.[1];
            if (!letters) continue;
            context.fillStyle = this.colours[state];
            // Columns that look alike are drawn as one.
            for (let column = first, next; column < end; column = next) {
                const below = filled[column - first], share = Math.min(shareAt(letters, column), 1 - below);
                for (next = column; next < end && letters[next] === letters[column] && filled[next - first] === below; next++) filled[next - first] += share;
                if (share <= 0) continue;
                context.fillRect(snap(column), top + height * (1 - below - share), snap(next) - snap(column), height * share);
                this.used.add(state);
            }
        }
    }

    /**
     * @param {Timeline.Span} span
     * @param {number} top
     * @param {number} height
     */
    hatch({from, to}, top, height) {
        const {context} = this, left = Math.max(this.x(from), 0), right = Math.min(this.x(to), this.width);
        if (left >= right) return;
        this.fill({from, to}, top, height, this.colours.page, 0.25);
        context.save();
        context.beginPath();
        context.rect(left, top, right - left, height);
        context.clip();
        context.beginPath();
        for (let x = left - height - ((left + top) % HATCH_PIXELS); x < right; x += HATCH_PIXELS) {
            context.moveTo(x, top + height);
            context.lineTo(x + height, top);
        }
        Object.assign(context, {strokeStyle: this.colours.faint, globalAlpha: 0.35, lineWidth: 1});
        context.stroke();
        context.restore();
        this.used.add('gap');
    }

    // Of a long run, the critical path is known only in some stretches.
    /**
     * @param {Timeline.Box[]} boxes
     * @param {Timeline.Row} row
     */
    hatchBetween(boxes, {top, height}) {
        for (let index = Math.max(1, firstReaching(boxes, this.view.from)); index < boxes.length && boxes[index - 1].right < this.view.to; index++) {
            const gap = {from: boxes[index - 1].right, to: boxes[index].left};
            if (this.x(gap.to) - this.x(gap.from) > HATCH_PIXELS) this.hatch(gap, top, height);
        }
    }

    // Marks what is not there for want of detail, or not yet.
    /**
     * @param {import('./lane.js').Lane | undefined} lane
     * @param {Timeline.Row} row
     */
    absences(lane, {top, height, track, process, kind}) {
        const life = {from: Math.max(track?.start ?? 0, this.view.from), to: Math.min(track?.end ?? Infinity, this.view.to)};
        const within = (/** @type {number} */ from, /** @type {number} */ to) => ({from: Math.max(from, life.from), to: Math.min(to, life.to)});
        for (const gaps of [lane?.gaps ?? [], (kind === 'calls' && process?.rank !== undefined && lane?.mpiGaps) || []]) {
            for (let index = 0; index < gaps.length; index += 2) this.hatch(within(gaps[index], gaps[index + 1]), top, height);
        }
        let known = 0;
        for (const piece of [...lane?.pieces ?? [], {from: Infinity, to: Infinity, layer: undefined}]) {
            const missing = within(known, piece.from), own = within(piece.from, piece.to);
            if (kind === 'states' && this.x(missing.to) - this.x(missing.from) > 80) this.note('reading…', this.x(missing.from) + 6, top + height / 2);
            if (piece.layer?.isSummary && own.from < own.to) this.used.add('epochs');
            known = piece.to;
        }
        if (kind !== 'states' || this.x(life.to) - this.x(life.from) < this.width - 2) this.used.add('absent');
    }

    // A value holds until the next, so the line has steps. A bar shows the range of the readings in one column.
    /**
     * @param {Timeline.Reading[]} readings
     * @param {Timeline.Row} row
     */
    counter(readings, {top, height, track, counter}) {
        const {context} = this, values = readings.flatMap((reading) => reading.slice(1)).filter((value) => value !== null).map(Number);
        if (!values.length) return this.note('no readings here', 6, top + height / 2);
        const least = values.reduce((a, b) => Math.min(a, b), 0), most = values.reduce((a, b) => Math.max(a, b), 0);
        const y = (/** @type {number} */ value) => top + height - 3 - ((value - least) / (most - least || 1)) * (height - 7);
        context.fillStyle = this.colours.accent;
        readings.forEach(([time, value, low, high], index) => {
            if (value === null) return;
            const left = this.x(time), right = this.x(readings[index + 1]?.[0] ?? Math.max(time, track?.end ?? time)), before = readings[index - 1]?.[1] ?? value;
            const [lowest, highest] = [Math.min(low ?? value, before), Math.max(high ?? value, before, value)];
            context.globalAlpha = 0.18;
            context.fillRect(Math.round(left), y(value), Math.round(right) - Math.round(left), y(0) - y(value));
            context.globalAlpha = 1;
            context.fillRect(left, y(value) - 0.5, Math.max(right - left, 1), 1.25);
            context.fillRect(left, y(highest), 1, y(Math.min(lowest, value)) - y(highest));
        });
        return this.note(`${least ? `${counterText(least, counter?.unit ?? '')} to` : 'up to'} ${counterText(most, counter?.unit ?? '')}`, 6, top + 9);
    }

    /** @param {Timeline.HeatRow[]} rows */
    heatImage(rows) {
        const known = heatImages.get(rows[0]);
        if (known?.palette === this.palette) return known.image;
        const image = Object.assign(document.createElement('canvas'), {width: rows[0][2].length, height: rows.length});
        const context = /** @type {CanvasRenderingContext2D} */ (image.getContext('2d')), pixels = context.createImageData(image.width, image.height);
        rows.forEach(([, , letters], row) => [...letters].forEach((letter, column) => {
            if (letter !== ' ') pixels.data.set([...this.palette.heat[Math.round(shareAt(letter, 0) * (this.palette.heat.length - 1))], 255], 4 * (row * image.width + column));
        }));
        context.putImageData(pixels, 0, 0);
        heatImages.set(rows[0], {palette: this.palette, image});
        return image;
    }

    /**
     * @param {Timeline.Row} row
     * @param {Timeline.Span | undefined} window
     */
    heat(row, window) {
        const {top, height} = heatBand(row);
        if (!window || !row.heat?.length) return this.note('reading…', 6, top + 10);
        const image = this.heatImage(row.heat), from = Math.max(window.from, this.view.from), to = Math.min(window.to, this.view.to);
        const columnOf = (/** @type {number} */ time) => ((time - window.from) / (window.to - window.from)) * image.width;
        this.context.imageSmoothingEnabled = false;
        if (from < to) this.context.drawImage(image, columnOf(from), 0, columnOf(to) - columnOf(from), image.height, this.x(from), top, this.x(to) - this.x(from), height);
        if (row.heat.some(([, , letters]) => letters.includes(' '))) this.used.add('absent');
        return this.used.add('heat');
    }

    /**
     * @param {{time: number, y: number}} tail
     * @param {{time: number, y: number}} head
     * @param {boolean} isChosen
     */
    arrow(tail, head, isChosen) {
        const {context} = this, [left, right] = [this.x(tail.time), this.x(head.time)], angle = Math.atan2(head.y - tail.y, right - left), size = isChosen ? 8 : 5;
        Object.assign(context, {strokeStyle: this.colours.text, fillStyle: this.colours.text, lineWidth: isChosen ? 1.75 : 0.75, globalAlpha: isChosen ? 1 : 0.55});
        context.beginPath();
        context.moveTo(left, tail.y);
        context.lineTo(right, head.y);
        context.stroke();
        context.beginPath();
        context.moveTo(right, head.y);
        for (const side of [-0.45, 0.45]) context.lineTo(right - size * Math.cos(angle + side), head.y - size * Math.sin(angle + side));
        context.fill();
        context.globalAlpha = 1;
        this.used.add('arrow');
    }

    /**
     * @param {Timeline.Span} span
     * @param {number} top
     * @param {number} height
     * @param {number} lineWidth
     */
    outline({from, to}, top, height, lineWidth) {
        Object.assign(this.context, {strokeStyle: this.colours.text, lineWidth});
        this.context.strokeRect(this.x(from), top, Math.max(this.x(to) - this.x(from), 1), height);
    }
}
