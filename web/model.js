// The reports on the selection and its baseline: from kymo view, or else from the file's own data.
import {narrowCoarsely} from './coarse.js';
import {baselineOf, isWhole, selectionOf} from './selection.js';
import {request, streamReport} from './server.js';
import {store} from './store.js';

const POLL_MS = 1000;
// Following a running job then takes a third of the time, on cores that the job may be using.
const REST_PER_WORK = 2;
// So that Back is quick. Each may take some megabytes.
const KEPT_REPORTS = 6;

/** @type {Map<string, Report>} */
const kept = new Map();

/** @param {number} ms */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// One report, which follows a selection.
class Slot {
    /** @param {Model} model */
    constructor(model) {
        this.model = model;
        this.key = '';
        this.controller = new AbortController();
        this.isLoading = false;
        this.growths = 0;
        // Until a report is complete, the parts that it still lacks are those of the one before.
        /** @type {Report} */
        this.shown = {};
        /** @type {Report} */
        this.fresh = {};
    }

    /** @param {Chosen | null} selection */
    follow(selection) {
        const {data, run, isFollowing} = this.model, key = selection ? JSON.stringify(selection) : '';
        const hasGrown = run.served && isFollowing && !this.isLoading && this.growths !== this.model.growths;
        if (key === this.key && !(selection && hasGrown)) return;
        const isRefresh = key === this.key;
        this.key = key;
        this.growths = this.model.growths;
        this.controller.abort();
        this.isLoading = false;
        const known = !selection ? {} : run.served ? kept.get(key) : narrowCoarsely(data, selection);
        if (known) this.shown = this.fresh = known;
        else if (selection) this.load(selection, isRefresh);
    }

    /**
     * @param {Chosen} selection
     * @param {boolean} isRefresh
     */
    async load(selection, isRefresh) {
        const {signal} = this.controller = new AbortController(), {growths} = this.model, startMs = performance.now();
        /** @type {Report} */
        let report = {};
        this.isLoading = true;
        this.fresh = isRefresh ? this.fresh : report;
        try {
            await streamReport(selection, signal, (part) => {
                report = {...report, ...part};
                if (isRefresh && !report.isComplete) return;
                this.shown = report.isComplete ? report : {...this.shown, error: undefined, ...part};
                this.fresh = report;
                this.model.changed();
            });
            if (growths === this.model.growths && !signal.aborted) kept.set(this.key, report);
            if (kept.size > KEPT_REPORTS) kept.delete([...kept.keys()][0]);
        } catch (error) {
            if (!signal.aborted) this.shown = this.fresh = {...(isRefresh ? this.shown : report), error: /** @type {Error} */ (error).message, isComplete: true};
            this.model.changed();
        }
        if (this.model.run.served?.isRunning) await pause(REST_PER_WORK * (performance.now() - startMs));
        if (signal.aborted) return;
        this.isLoading = false;
        this.model.changed();
    }
}

export class Model {
    /**
     * @param {PageData} data
     * @param {(page: Page) => void} show
     */
    constructor(data, show) {
        this.data = data;
        /** @type {Run} */
        this.run = data;
        this.show = show;
        this.growths = 0; // how often the run has been seen to change while it was recorded
        this.isFollowing = true;
        this.report = new Slot(this);
        this.baseline = new Slot(this);
        this.whole = new Slot(this);
        store.subscribe(() => this.changed());
    }

    start() {
        this.changed();
        this.poll();
    }

    changed() {
        const state = store.get(), canSelect = !this.data.difference && !this.data.scaling;
        const selection = canSelect ? selectionOf(state) : {}, baseline = canSelect ? baselineOf(state) : null;
        this.isFollowing = !state.paused;
        this.report.follow(selection);
        this.baseline.follow(baseline);
        // The steps of the whole run stay in view, to select another. They wait their turn.
        if (isWhole(selection)) this.whole.follow(null);
        else if (this.whole.key || kept.has('{}') || !this.report.isLoading) this.whole.follow({});
        this.show({
            run: this.run, state, canSelect, selection, report: this.report.shown, fresh: this.report.fresh,
            whole: isWhole(selection) ? this.report.shown : this.whole.shown,
            baseline: baseline && {selection: baseline, report: this.baseline.fresh},
        });
    }

    async poll() {
        for (let known = this.run.served; known && (known.isRunning || !known.isAligned);) {
            await pause(POLL_MS);
            /** @type {Run | null} */
            const run = this.isFollowing ? await request('api/run', {}).then((response) => response.json(), () => null) : null;
            if (!run?.served || run.served.opening === known.opening) continue;
            if (known.isRunning) {
                this.growths++;
                kept.clear();
            }
            known = run.served;
            this.run = {...this.run, ...run};
            window.dispatchEvent(new Event('runchange'));
            this.changed();
        }
    }
}
