// Where the timeline's data comes from: kymo view, or the coarse answers inside report.html.
import {request} from '../server.js';

// In the order of `enum row_kind`; the last is the page's own.
/** @type {Timeline.Part[]} */
export const PARTS = ['calls', 'waits', 'python', 'marks', 'samples'];

/**
 * @param {string} path
 * @param {Record<string, number | number[] | string | undefined>} parameters
 */
async function ask(path, parameters) {
    const texts = Object.fromEntries(Object.entries(parameters).map(([name, value]) => [name, value?.toString()]));
    return (await request(`api/${path}`, texts)).json();
}

/** @returns {Timeline.Source} */
export function serverSource() {
    return {
        lanes: (ranks, most) => ask('timeline/lanes', {ranks, most}),
        window: (capture, window, tracks, counters, resume) => ask('timeline/window', {capture, ...window, tracks, counters, resume}),
        heatMap: (window, rows) => ask('timeline/heat-map', {...window, rows}),
        outline: () => ask('timeline/outline', {}),
        slice: (pick) => (pick.row === 'samples'
            ? ask('timeline/stack', {capture: pick.capture, stack: pick.name})
            : ask('timeline/slice', {...pick, row: PARTS.indexOf(pick.row)})),
        source: (file, line) => ask('source', {file, line}),
    };
}

/**
 * @param {Timeline.Coarse} coarse
 * @returns {Timeline.Source}
 */
export function embeddedSource({from, to, columns, lanes, windows, heatMap, outline}) {
    return {
        fixed: {from, to, columns},
        lanes: async () => lanes,
        window: async (capture) => windows.find((answer) => answer.capture === capture) ?? {tiles: [], until: to, gaps: [], mpiGaps: [], stacks: [], names: []},
        heatMap: async () => ({odd: [], rows: [], ...heatMap, done: 1, covered: heatMap?.done}),
        outline: async () => outline,
    };
}
