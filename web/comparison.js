// What differs between the selection and its baseline, or between two runs.
import {choice, faint, format, html, remembered, replace, signed} from './dom.js';
import {baselineScale, inputsOfMeasures, measuresOf} from './measures.js';
import {describe} from './selection.js';
import {byFunction, noiseOf, topDown} from './stacks.js';
import {store} from './store.js';
import {Table} from './tables.js';
import {makeView} from './views.js';

/**
 * @param {string} role
 * @param {string} name
 * @param {{wall?: number, cpu?: number}} times
 * @param {Content[]} details
 */
function sideCard(role, name, {wall, cpu}, ...details) {
    return html('div', {class: 'card side'}, faint(role), html('h3', {}, name), ...details,
        html('p', {}, wall === undefined ? faint('Summing…') : `${format(wall, 'ns')} wall · ${format(cpu ?? 0, 'ns')} CPU`));
}

/** @param {Difference} difference */
export function verdict(difference) {
    /** @type {(role: string, side: Side) => Child} */
    const card = (role, side) => sideCard(role, side.path, side,
        html('p', {}, html('code', {}, side.command)), html('p', {}, faint([side.host, side.date && new Date(side.date).toLocaleString()].filter(Boolean).join(' · '))));
    return [
        html('p', {}, html('strong', {}, difference.verdict)),
        html('div', {class: 'sides'}, card('Old run', difference.old), card('New run', difference.new)),
        difference.unlike.length > 0 && html('div', {}, 'The recordings are not alike:', html('ul', {}, difference.unlike.map((text) => html('li', {}, text)))),
    ];
}

// Each function's own time, the real changes first. Null until both sides have their stacks.
/** @param {Page} page */
function changesOf(page) {
    const measures = measuresOf(page), measure = measures.find(({id}) => id === page.state.measure) ?? measures[0];
    if (!measure?.before) return null;
    const frames = topDown(measure.now, measure.before);
    const changes = [...byFunction(frames).values()].filter((sum) => sum.self || sum.oldSelf).map((sum) => {
        const change = sum.self - sum.oldSelf, noise = noiseOf(sum.self, sum.oldSelf, measure.sampleNs ?? [], frames[0]);
        return {sum, change, noise, isReal: Math.abs(change) > noise};
    }).sort((a, b) => Number(b.isReal) - Number(a.isReal) || Math.abs(b.change) - Math.abs(a.change));
    const view = makeView(`each function's own ${measure.title.toLowerCase().replace('cpu', 'CPU')} time`,
        {name: 'text', selected_ns: 'ns', baseline_ns: 'ns', change_ns: 'ns', noise_ns: 'ns', significant: 'flag', module: 'text'},
        changes.map(({sum, change, noise, isReal}) => [sum.name, sum.self, sum.oldSelf, change, noise, Number(isReal), sum.module]));
    const [grown, shrunk] = [1, -1].map((sign) => changes.find(({change, isReal}) => isReal && sign * change > 0));
    const sentence = [grown && ['more', grown], shrunk && ['less', shrunk]].flatMap((pair) => (pair ? [pair] : [])).map(([word, found]) => {
        const {sum, change} = /** @type {typeof changes[number]} */ (found);
        return `${word} in ${sum.name} (${signed(change, 'ns')})`;
    }).join(', and ');
    return {view, sentence: sentence ? `The selection spends ${sentence}.` : 'No function differs by more than noise.'};
}

/** @returns {Section['show']} */
export function comparisonSection() {
    const table = new Table('changes_'), scales = choice('Scale', (scale) => store.set({scale})), top = html('div'), scaled = faint();
    const element = html('div', {}, top, html('div', {class: 'controls'}, scales.element, scaled), table.element);
    const changes = remembered(inputsOfMeasures, changesOf);
    return remembered((page) => [...inputsOfMeasures(page), page.baseline?.report.error, page.state], (page) => {
        const {run, state, selection, report, baseline} = page;
        if (!baseline) return null;
        const found = changes(page), {scale, reasons} = baselineScale(page);
        replace(top, found && html('p', {}, html('strong', {}, found.sentence)),
            html('div', {class: 'sides'}, sideCard('Selection', describe(report.narrowed ?? selection, run), report),
                sideCard('Baseline', describe(baseline.report.narrowed ?? baseline.selection, run), baseline.report)),
            baseline.report.error && html('p', {class: 'note error'}, baseline.report.error));
        scales.show([['', 'Times as they are'], ['time', 'For the same length']], state.scale === 'time' ? 'time' : '');
        replace(scaled, reasons.length > 0 && `The baseline's times are scaled to ${reasons.join(' and to ')} (× ${format(scale, 'real')}).`);
        table.element.hidden = !found;
        if (found) table.show(page, 'comparison', found.view);
        return element;
    });
}
