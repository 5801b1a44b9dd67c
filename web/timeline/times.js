// The time axis: its ticks, and times as text.
import {format} from '../dom.js';

const SECOND = 1e9, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const TICK_STEPS = [
    ...[...Array(9).keys()].flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power)),
    ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
    ...[1, 2, 3, 6, 12].map((count) => count * HOUR), ...[1, 2, 7, 14].map((count) => count * DAY),
];
const LEAST_TICK_PIXELS = 90;
/** @type {[number, string][]} */
const SHORT_UNITS = [[1e6, 'ms'], [1e3, 'µs'], [1, 'ns']];

// A moment, such as "1.25 s" or "2d 03:10:07.5", down to the digit of `precision`.
/**
 * @param {number} ns
 * @param {number} precision
 */
export function moment(ns, precision) {
    const digits = Math.max(0, Math.min(9, 9 - Math.floor(Math.log10(Math.max(precision, 1)))));
    const fraction = digits ? `.${String(Math.floor(ns % SECOND)).padStart(9, '0').slice(0, digits)}` : '';
    if (ns < 10 * MINUTE) return `${Math.floor(ns / SECOND)}${fraction} s`;
    const clock = [(ns % DAY) / HOUR, (ns % HOUR) / MINUTE, (ns % MINUTE) / SECOND].map((count) => String(Math.floor(count)).padStart(2, '0')).slice(0, precision < MINUTE ? 3 : 2).join(':');
    return `${ns >= DAY ? `${Math.floor(ns / DAY)}d ` : ''}${clock}${fraction}`;
}

/** @param {number} ns */
export function duration(ns) {
    if (ns < 10 * MINUTE) return String(format(Math.round(ns), 'ns'));
    const [unit, name] = ns < 2 * HOUR ? [MINUTE, 'min'] : ns < 2 * DAY ? [HOUR, 'h'] : [DAY, 'days'];
    return `${(ns / unit).toPrecision(3)} ${name}`;
}

// Close up, the labels count from `base`, which keeps them short.
/**
 * @param {Timeline.Span} view
 * @param {number} width
 */
export function ticksOf({from, to}, width) {
    const step = TICK_STEPS.find((ns) => (ns * width) / (to - from) >= LEAST_TICK_PIXELS) ?? TICK_STEPS[TICK_STEPS.length - 1];
    const [unit, name] = (step < 1e7 && SHORT_UNITS.find(([ns]) => ns <= step)) || [0, ''];
    const base = unit && Math.floor(from / (1000 * unit)) * 1000 * unit, ticks = [];
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
        ticks.push({time, label: unit ? `${base ? '+' : ''}${(time - base) / unit} ${name}` : moment(time, step)});
    }
    return {ticks, base: base ? moment(base, 1000 * unit) : ''};
}
