// The line that says what is selected, and the form that changes it.
import {faint, html, remembered, replace} from './dom.js';
import {BASELINE, SELECTION_KEYS, baselineOf, comparing, describe, go, isWhole, link, otherRanks, selectionOf} from './selection.js';
import {store} from './store.js';

const SECONDS = '[0-9]*\\.?[0-9]+', IDS = '[0-9]+(,[0-9]+)*', RANKS = '[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*';

/** @param {Run} run */
function fieldsOf(run) {
    return [
        {key: 'from', label: 'From (s)', pattern: SECONDS, hint: '0'},
        {key: 'to', label: 'To (s)', pattern: SECONDS, hint: String(+(run.duration / 1e9).toPrecision(4))},
        run.ranks && {key: 'rank', label: 'Ranks', pattern: RANKS, hint: run.ranks},
        run.served && {key: 'pid', label: 'Processes', pattern: IDS, hint: 'pids', tracks: run.processes},
        run.served && {key: 'tid', label: 'Threads', pattern: IDS, hint: 'tids', tracks: run.threads},
    ].flatMap((field) => (field ? [field] : []));
}

/**
 * @param {Run} run
 * @param {() => void} close
 */
function selectionForm(run, close) {
    const fields = fieldsOf(run);
    /** @type {(prefix: string, title: string) => Child[]} */
    const row = (prefix, title) => [html('strong', {}, title), ...fields.map(({key, label, pattern, hint, tracks}) => html('input', {
        name: prefix + key, value: store.get()[prefix + key], pattern, placeholder: prefix ? undefined : hint, autocomplete: 'off',
        'aria-label': `${title}: ${label}`, list: tracks && `list-${key}`,
    }))];
    /** @type {HTMLFormElement} */
    const form = html('form', {
        class: 'selection-form',
        onkeydown: (event) => event.key === 'Escape' && close(),
        onsubmit: (event) => {
            event.preventDefault();
            const typed = Object.fromEntries([...form.querySelectorAll('input')].map((input) => [input.name, input.value]));
            go({...comparing(selectionOf(typed), baselineOf(typed)), view: undefined});
            close();
        },
    },
    html('div', {class: 'fields', style: `--fields: ${fields.length}`},
        html('span'), fields.map(({label}) => faint(label)), row('', 'Select'), row(BASELINE, 'Compare with')),
    fields.map(({key, tracks}) => tracks && html('datalist', {id: `list-${key}`}, tracks.listed.map(([id, name]) => html('option', {value: id}, name)))),
    html('div', {class: 'controls'}, html('button', {class: 'primary'}, 'Apply'),
        faint('An empty field selects all. You can also drag on the timeline, or click a rank, a thread or a step.')));
    return form;
}

// The threads or processes beside those in `ids`, if all of the run's are known.
/**
 * @param {string | undefined} ids
 * @param {Tracks} tracks
 */
function otherIds(ids, tracks) {
    const chosen = ids?.split(',').map(Number);
    return chosen && tracks.listed.length === tracks.count ? tracks.listed.map(([id]) => id).filter((id) => !chosen.includes(id)).join(',') : '';
}

/**
 * @param {Chosen} selection
 * @param {Run} run
 */
function comparisons(selection, run) {
    const {from, to, rank, pid, tid} = selection;
    const ranks = rank && otherRanks(rank, run), pids = otherIds(pid, run.processes), tids = otherIds(tid, run.threads);
    /** @type {(baseline: Chosen, text: string, scale?: string) => Child} */
    const offer = (baseline, text, scale) => link({...comparing(selection, baseline), scale, tab: 'comparison'}, text);
    return [
        ranks && offer({from, to, rank: ranks}, 'Compare with the other ranks'),
        !rank && !tid && pids && offer({from, to, pid: pids}, 'Compare with the other processes'),
        !rank && tids && offer({from, to, tid: tids}, 'Compare with the other threads'),
        (from || to) && offer({rank, pid, tid}, 'Compare with all of the time', 'time'),
    ];
}

export function selectionBar() {
    const summary = html('div', {class: 'summary', role: 'status'}), holder = html('div');
    /** @type {Run} */
    let shownRun;
    /** @param {boolean} isOpen */
    const open = (isOpen) => {
        button.setAttribute('aria-expanded', String(isOpen));
        replace(holder, isOpen && selectionForm(shownRun, () => open(false)));
        (holder.querySelector('input') ?? button).focus();
    };
    const button = html('button', {'aria-expanded': false, onclick: () => open(!holder.firstChild)}, 'Select…');
    const element = html('div', {class: 'selection'}, html('div', {class: 'line'}, button, summary), holder);
    /** @type {Section['show']} */
    const content = remembered(({run, state}) => [run, state.vs, ...SELECTION_KEYS.flatMap((key) => [state[key], state[BASELINE + key]])], ({run, state}) => {
        const selection = selectionOf(state), baseline = baselineOf(state), text = describe(selection, run);
        element.classList.toggle('narrowed', !isWhole(selection) || Boolean(baseline));
        replace(summary,
            html('span', {class: 'what', title: text}, 'Showing ', html('strong', {}, text), baseline && [' against ', html('strong', {}, describe(baseline, run))]),
            (baseline ? [link(comparing(baseline, selection), 'Swap'), link(comparing(selection, null), 'Stop comparing')] : comparisons(selection, run)),
            !isWhole(selection) && link({...comparing({}, null), view: undefined}, 'Clear'));
        return element;
    });
    return (/** @type {Page} */ page) => {
        shownRun = page.run;
        return content(page);
    };
}
