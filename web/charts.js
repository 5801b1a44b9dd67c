// Axes and cards, the traffic matrix and causal curves.
import {faint, format, html, svg} from './dom.js';

/** @typedef {(x: number, y: number) => number[]} Placer */

const PLOT = {width: 300, height: 130, left: 52, right: 14, top: 8, bottom: 18};
const MOST_MATRIX_CELLS = 64; // along a side; beyond that, neighbouring ranks share one

// Axes from zero, with three labels each. `draw` gets the function that places a point.
/**
 * @param {string} label
 * @param {number} xMost
 * @param {number[]} yValues
 * @param {(value: number) => string} formatX
 * @param {(value: number) => string} formatY
 * @param {(at: Placer) => Child[]} draw
 */
export function plot(label, xMost, yValues, formatX, formatY, draw) {
    const yLeast = Math.min(0, ...yValues), yMost = Math.max(...yValues, yLeast + 1e-9, 0);
    /** @param {number} value */
    const x = (value) => PLOT.left + (value / xMost) * (PLOT.width - PLOT.left - PLOT.right);
    /** @param {number} value */
    const y = (value) => PLOT.top + ((yMost - value) / (yMost - yLeast)) * (PLOT.height - PLOT.top - PLOT.bottom);
    const marks = [0, 0.5, 1].flatMap((step) => {
        const level = yLeast + step * (yMost - yLeast);
        return [
            svg('line', {class: 'grid', x1: x(0), x2: x(xMost), y1: y(level), y2: y(level)}),
            svg('text', {x: PLOT.left - 5, y: y(level) + 3, 'text-anchor': 'end'}, formatY(level)),
            svg('text', {x: x(step * xMost), y: PLOT.height - 3, 'text-anchor': step === 1 ? 'end' : 'middle'}, formatX(step * xMost)),
        ];
    });
    return svg('svg', {viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: 'img', 'aria-label': label}, marks, draw((a, b) => [x(a), y(b)]));
}

/**
 * @param {string} title
 * @param {string} remark
 * @param {Element} chart
 */
export function card(title, remark, chart) {
    return html('figure', {class: 'card'}, html('h3', {}, title, ' ', faint(remark)), chart);
}

// `rows` are the predictions for one location and progress point.
/**
 * @param {Prediction[]} rows
 * @param {number[]} yValues
 */
export function causalChart(rows, yValues) {
    rows.sort((a, b) => a.speedup_pct - b.speedup_pct);
    /** @param {number} value */
    const percent = (value) => `${Math.round(value)}%`, bounded = rows.filter((row) => row.low_pct !== null);
    const chart = plot(rows[0].location, 100, yValues, percent, percent, (at) => {
        /** @type {(some: Prediction[], column: 'low_pct' | 'predicted_pct' | 'high_pct') => number[][]} */
        const line = (some, column) => some.map((row) => at(row.speedup_pct, row[column] ?? 0));
        return [
            svg('polygon', {class: 'band', points: [at(0, 0), ...line(bounded, 'high_pct'), ...line(bounded, 'low_pct').reverse()].join(' ')}),
            svg('polyline', {class: 'curve', points: [at(0, 0), ...line(rows, 'predicted_pct')].join(' ')}),
            ...rows.map((row) => {
                const [cx, cy] = at(row.speedup_pct, row.predicted_pct);
                const interval = row.low_pct === null ? '' : ` (${format(row.low_pct, 'percent')} to ${format(row.high_pct, 'percent')})`;
                return svg('circle', {class: 'point', cx, cy, r: 2.5},
                    svg('title', {}, `${percent(row.speedup_pct)} faster gains ${format(row.predicted_pct, 'percent')}${interval}`));
            }),
        ];
    });
    return card(rows[0].location, `${rows[0].measure} of ${rows[0].progress_point}`, chart);
}

/** @param {Records['traffic'][]} transfers */
export function trafficChart(transfers) {
    const ranks = 1 + Math.max(...transfers.flatMap((row) => [row.from, row.to]));
    const group = Math.ceil(ranks / MOST_MATRIX_CELLS), side = Math.ceil(ranks / group), cells = new Map();
    for (const row of transfers) {
        const key = Math.floor(row.from / group) * side + Math.floor(row.to / group);
        cells.set(key, (cells.get(key) ?? 0) + row.bytes);
    }
    const size = Math.min(70, 640 / side), margin = 36, most = Math.max(...cells.values(), 1), extent = margin + side * size;
    /** @param {number} index */
    const name = (index) => (group > 1 ? `${index * group}–${Math.min((index + 1) * group, ranks) - 1}` : index);
    const labels = [...Array(side).keys()].filter((index) => index % Math.ceil(side / 16) === 0).flatMap((index) => [
        svg('text', {x: margin + (index + 0.5) * size, y: margin - 6, 'text-anchor': 'middle'}, String(index * group)),
        svg('text', {x: margin - 6, y: margin + (index + 0.5) * size + 3, 'text-anchor': 'end'}, String(index * group)),
    ]);
    const boxes = [...cells].flatMap(([key, bytes]) => {
        const from = Math.floor(key / side), to = key % side, x = margin + to * size, y = margin + from * size;
        return [
            svg('rect', {x, y, width: size, height: size, fill: 'var(--mpi)', 'fill-opacity': 0.12 + (0.68 * bytes) / most},
                svg('title', {}, `from ${name(from)} to ${name(to)}: ${format(bytes, 'bytes')}`)),
            size >= 56 && svg('text', {x: x + size / 2, y: y + size / 2 + 3, 'text-anchor': 'middle', style: 'fill: var(--text)'}, format(bytes, 'bytes')),
        ];
    });
    return svg('svg', {class: 'matrix', viewBox: `0 0 ${extent} ${extent}`, style: `--size: ${extent * 1.15}px`, role: 'img', 'aria-label': 'Bytes between ranks'},
        svg('rect', {x: margin, y: margin, width: side * size, height: side * size, fill: 'var(--panel)'}), labels, boxes);
}
