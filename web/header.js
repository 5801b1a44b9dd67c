// The run's name, the selection's times, and what the reader should know about them.
import {faint, format, html, remembered, replace} from './dom.js';
import {adviceFor} from './findings.js';
import {perfettoButton} from './perfetto.js';
import {describe, describeRange, isWhole, link, rangeOf} from './selection.js';
import {addressWith} from './server.js';
import {store} from './store.js';
import {tableLink} from './tables.js';

// Nodes' clocks may differ by less than this, while an epoch is far longer.
const WIDENING_NS = 1e7;

function themeButton() {
    const preference = matchMedia('(prefers-color-scheme: dark)'), {dataset} = document.documentElement;
    const button = html('button', {onclick: () => store.set({theme: dataset.theme === 'dark' ? 'light' : 'dark'}, {replace: true})});
    const apply = () => {
        const isDark = (store.get().theme ?? (preference.matches ? 'dark' : 'light')) === 'dark';
        dataset.theme = isDark ? 'dark' : 'light';
        button.textContent = isDark ? 'Light' : 'Dark';
        window.dispatchEvent(new Event('themechange'));
    };
    preference.addEventListener('change', apply);
    store.subscribe((_, keys) => keys.includes('theme') && apply());
    apply();
    return button;
}

/** @param {Page} page */
function facts({run, state, fresh, selection}) {
    if (run.scaling) return faint(`${run.scaling} scaling`);
    if (run.difference) return faint(`${run.difference.old.path} (old) against ${run.difference.new.path} (new)`);
    const times = fresh.wall === undefined ? [] : [`${format(fresh.wall, 'ns')} wall`, `${format(fresh.cpu ?? 0, 'ns')} CPU`];
    const about = [
        (!isWhole(selection) || !times.length) && `${times.length ? 'selected from ' : ''}a run of ${format(run.duration, 'ns')}`,
        run.captures > 1 ? `${run.captures} captures` : run.host, run.date && new Date(run.date).toLocaleString(),
    ];
    return [
        html('span', {class: 'times'}, times.join(' · ')), faint(about.filter(Boolean).map((text, index) => (index || times.length ? ` · ${text}` : text))),
        run.served?.isRunning && html('span', {class: 'badge live'}, 'Still running. ',
            state.paused ? link({paused: undefined}, 'Follow it') : link({paused: '1'}, 'Stop following')),
    ];
}

/** @param {Page} page */
function notes(page) {
    const {run, report, selection, canSelect} = page, {notes: texts = [], noteCount = 0, narrowed, limits = []} = report;
    const isWidened = narrowed && !limits.length && describe(narrowed, run) !== describe(selection, run);
    const [fromNs, toNs] = rangeOf(selection, run), {range} = page.fresh;
    const lacksDetail = run.served && range && (selection.from || selection.to) && range[1] - range[0] > toNs - fromNs + WIDENING_NS;
    return [
        report.error && html('p', {class: 'note error', role: 'alert'}, report.error.replace(/; --view threads.*/, '.')),
        run.served && selection.from && fromNs >= run.duration && html('p', {class: 'note error'}, 'The selected time is not in this run.'),
        report.filter && html('p', {class: 'note'}, `Filter: ${report.filter}`),
        ...limits.map((text) => html('p', {class: 'note'}, text)),
        isWidened && html('p', {class: 'note'}, `This file holds the run in coarse parts, so the figures are of ${describe(narrowed, run)}. kymo view selects exactly.`),
        lacksDetail && html('p', {class: 'note'}, `Only totals were kept at an end of the selection, so the figures are of ${describeRange(...range)}.`),
        ...texts.map((note) => html('p', {class: 'note'}, 'Note: ', canSelect ? adviceFor(page, note) : note)),
        noteCount > texts.length && html('p', {}, faint(`These are ${texts.length} of ${noteCount} notes. `), canSelect && link(tableLink('health'), 'The health table has all.')),
    ];
}

/** @param {Run} run */
export function pageHeader(run) {
    const line = html('p'), remarks = html('div'), perfetto = run.served && perfettoButton(run.title);
    const save = run.served && html('a', {class: 'button', download: 'report.html', title: 'The report on the selection, as one file'}, 'Save');
    const element = html('header', {},
        html('div', {class: 'top'}, html('h1', {title: run.title}, run.title), html('div', {class: 'choice'}, perfetto?.button, save, themeButton())),
        line, perfetto?.status, remarks);
    /** @type {Section['show']} */
    const show = remembered((page) => [page.run, page.report, page.fresh, page.state.paused, JSON.stringify(page.selection)], (page) => {
        replace(line, facts(page));
        replace(remarks, notes(page));
        save?.setAttribute('href', addressWith('report.html', page.selection));
        return element;
    });
    return {element, show};
}
