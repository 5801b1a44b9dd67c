// Keeps the data of the rows on screen up with the view. Only one round of questions is under way at a time.
import {Lane, Names, decodeBoxes, isSameWindow} from './lane.js';

const MOST_COLUMNS = 4096, MOST_KEPT_LANES = 300;
const HEAT_ROWS = 96, PIXELS_FOR_HEAT_COLUMN = 4;

/** @param {{capture: number, id: number}} track */
export const keyOf = ({capture, id}) => `${capture}.${id}`;

/** @param {Timeline.Row} row */
const dataKey = ({counter, track}) => (counter ? `${keyOf(counter)}c` : track && keyOf(track));

export class Loader {
    /**
     * @param {Timeline.Source} source
     * @param {() => void} changed
     */
    constructor(source, changed) {
        this.source = source;
        this.changed = changed;
        /** @type {Timeline.Lanes | undefined} */
        this.lanes = undefined;
        this.lanesKey = '';
        /** @type {Map<string, Lane>} */
        this.kept = new Map();
        /** @type {Names[]} */
        this.names = [];
        /** @type {(Timeline.HeatMap & {window: Timeline.Window}) | undefined} */
        this.heatMap = undefined; // a complete one stays until the next is complete
        /** @type {Loader['heatMap']} */
        this.newestHeatMap = undefined;
        /** @type {{steps?: Timeline.Box[], path?: Timeline.Box[], stepName?: string, description?: string, isLoading: boolean}} */
        this.outline = {isLoading: false};
        this.shown = ''; // the last window for which all lanes on screen have something
        this.isBusy = false;
        this.isStale = false;
        this.error = '';
    }

    /** @param {Timeline.Row} row */
    laneOf(row) {
        return this.kept.get(dataKey(row) ?? '');
    }

    // What is there stays in view until it is replaced.
    refresh() {
        this.isStale = true;
        this.error = '';
        if (!this.outline.isLoading) this.loadOutline();
        this.changed();
    }

    async loadOutline() {
        this.outline.isLoading = true;
        try {
            const {path, steps} = await this.source.outline();
            const places = path?.places.map((place, id) => ({id, text: `${place.function} (${place.who})`, style: 'own'})) ?? [];
            this.outline = {
                isLoading: false, stepName: steps?.name, description: path?.description,
                path: path && decodeBoxes(path.boxes, (id) => places[id]).map((box) => ({...box, place: path.places[box.name.id]})),
                steps: steps && decodeBoxes(steps.boxes, (id) => ({id: id >> 1, text: `step ${id >> 1}`, style: id & 1 ? 'worse' : 'library'})),
            };
        } catch {
            // The lanes' own requests report what is wrong with the server.
            this.outline.isLoading = false;
        }
        this.changed();
    }

    /**
     * @param {number[]} ranks
     * @param {number} most
     */
    async loadLanes(ranks, most) {
        this.lanes = await this.source.lanes(ranks, most);
    }

    /**
     * @param {Timeline.Window} window
     * @param {Timeline.Row[]} rows of one capture, which all need the same
     * @param {number | undefined} resume
     */
    async loadWindow(window, rows, resume) {
        const {capture} = rows[0].counter ?? /** @type {Timeline.Track} */ (rows[0].track), names = this.names[capture] ??= new Names();
        const answer = await this.source.window(capture, window, rows.flatMap(({track, counter}) => (track && !counter ? [track.id] : [])),
            rows.flatMap(({counter}) => (counter ? [counter.id] : [])), resume);
        names.learn(answer);
        for (const row of rows) {
            const key = dataKey(row) ?? '', lane = this.kept.get(key) ?? new Lane(names);
            lane.take(window, answer.tiles.map(({lanes, counters, ...tile}) => ({
                ...tile, window,
                lane: row.counter ? undefined : lanes.find(({track}) => track === row.track?.id),
                readings: counters.find(({counter}) => counter === row.counter?.id)?.readings,
            })), answer);
            // A map keeps the order of insertion, so the first is the one that was out of view longest.
            this.kept.delete(key);
            this.kept.set(key, lane);
            if (this.kept.size > MOST_KEPT_LANES) this.kept.delete(this.kept.keys().next().value);
        }
        this.changed();
    }

    /** @param {Timeline.Window} window */
    async loadHeatMap(window) {
        this.newestHeatMap = {...await this.source.heatMap(window, HEAT_ROWS), window};
        if (this.newestHeatMap.done === 1 || this.heatMap?.done !== 1) this.heatMap = this.newestHeatMap;
    }

    /**
     * @param {Timeline.Window} window
     * @param {Timeline.Row[]} rows
     */
    questionsFor(window, rows) {
        /** @type {Map<string, {rows: Timeline.Row[], resume?: number}>} */
        const groups = new Map();
        for (const row of new Map(rows.filter(dataKey).map((each) => [dataKey(each), each])).values()) {
            const lane = this.laneOf(row), resume = isSameWindow(lane?.window, window) ? lane?.until : undefined;
            if (resume !== undefined && resume >= window.to) continue;
            const key = `${(row.counter ?? row.track)?.capture} ${resume}`, group = groups.get(key) ?? {rows: [], resume};
            group.rows.push(row);
            groups.set(key, group);
        }
        // Every lane shows something before any is refined, and then one capture is refined at a time.
        const first = [...groups.values()].filter(({resume}) => resume === undefined);
        if (!first.length && rows.some((row) => row.heat?.length || dataKey(row))) this.shown = `${window.from},${window.to}`;
        return (first.length ? first : [...groups.values()].slice(0, 1)).map((group) => () => this.loadWindow(window, group.rows, group.resume));
    }

    // Asks for whatever is missing. Its answers lead to the next call.
    /** @param {{view: Timeline.Span, width: number, rows: Timeline.Row[], ranks: number[], most: number}} wanted */
    update({view, width, rows, ranks, most}) {
        if (this.isBusy || this.error) return;
        if (this.isStale) {
            this.kept.forEach((lane) => lane.window = undefined);
            this.newestHeatMap = undefined;
            this.lanesKey = '';
            this.isStale = false;
        }
        const lanesKey = `${ranks} ${most}`, columns = Math.max(1, Math.min(Math.round(width), MOST_COLUMNS));
        const window = this.source.fixed ?? {from: Math.floor(view.from), to: Math.ceil(view.to), columns};
        const heatWindow = this.source.fixed ?? {...window, columns: Math.ceil(columns / PIXELS_FOR_HEAT_COLUMN)};
        const questions = lanesKey === this.lanesKey ? this.questionsFor(window, rows) : [() => this.loadLanes(ranks, most)];
        if (rows.some(({heat}) => heat) && !(this.newestHeatMap?.done === 1 && isSameWindow(this.newestHeatMap.window, heatWindow))) questions.push(() => this.loadHeatMap(heatWindow));
        this.lanesKey = lanesKey;
        if (!questions.length) return;
        this.isBusy = true;
        Promise.all(questions.map((question) => question())).catch((error) => this.error = error.message).finally(() => {
            this.isBusy = false;
            this.changed();
        });
    }
}
