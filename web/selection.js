// The selection and its baseline, as the address has them, and links that change the address.
import {format, html} from './dom.js';
import {NS_PER_S, formatRanks, listRanks, parseRanks, seconds} from './ranges.js';
import {store} from './store.js';

export const SELECTION_KEYS = /** @type {const} */ (['from', 'to', 'rank', 'pid', 'tid']);
export const BASELINE = 'vs_';

// The keys of a selection, as a change of the address: those that it lacks are removed.
/**
 * @param {Chosen} selection
 * @returns {State}
 */
export function asChange(selection, prefix = '') {
    return Object.fromEntries(SELECTION_KEYS.map((key) => [prefix + key, selection[key]]));
}

/**
 * @param {State} state
 * @returns {Chosen}
 */
export function selectionOf(state, prefix = '') {
    return Object.fromEntries(SELECTION_KEYS.map((key) => [key, state[prefix + key]]).filter(([, value]) => value));
}

/** @param {Chosen} selection */
export const isWhole = (selection) => !SELECTION_KEYS.some((key) => selection[key]);

// Null unless two selections are compared. "vs=run" stands for a baseline that is the whole run.
/** @param {State} state */
export function baselineOf(state) {
    const baseline = selectionOf(state, BASELINE);
    return state.vs || !isWhole(baseline) ? baseline : null;
}

/**
 * @param {Chosen} selection
 * @param {Chosen | null} baseline
 * @returns {State}
 */
export function comparing(selection, baseline) {
    return {
        ...asChange(selection), ...asChange(baseline ?? {}, BASELINE),
        vs: baseline && isWhole(baseline) ? 'run' : undefined, scale: undefined, measure: undefined, zoom: undefined,
    };
}

/**
 * @param {number} fromNs
 * @param {number} toNs
 */
export const between = (fromNs, toNs) => ({from: seconds(fromNs), to: seconds(toNs)});

/**
 * @param {Chosen} selection
 * @param {Run} run
 */
export function rangeOf({from, to}, run) {
    return [Math.round(Number(from ?? 0) * NS_PER_S), to ? Math.round(Number(to) * NS_PER_S) : run.duration];
}

/**
 * @param {Chosen} selection
 * @param {Run} run
 */
export function ranksOf({rank}, run) {
    const chosen = parseRanks(rank ?? run.ranks);
    return listRanks(run.ranks).filter(chosen.has);
}

/**
 * @param {string} rank
 * @param {Run} run
 */
export function otherRanks(rank, run) {
    const chosen = parseRanks(rank);
    return formatRanks(listRanks(run.ranks).filter((other) => !chosen.has(other)));
}

// With digits enough to tell the two ends apart.
/**
 * @param {number} fromNs
 * @param {number} toNs
 */
export function describeRange(fromNs, toNs) {
    const digits = Math.max(0, Math.min(9, 11 - Math.floor(Math.log10(Math.max(toNs - fromNs, 1)))));
    return `${(fromNs / NS_PER_S).toFixed(digits)} to ${(toNs / NS_PER_S).toFixed(digits)} s`;
}

/**
 * @param {string | undefined} ids
 * @param {string} one
 * @param {string} several
 * @param {Tracks} [tracks]
 */
function describeIds(ids, one, several, tracks) {
    const name = tracks?.listed.find(([id]) => String(id) === ids)?.[1];
    return ids && `${/[,-]/.test(ids) ? several : one} ${ids.replaceAll(',', ', ')}${name ? ` (${name})` : ''}`;
}

/**
 * @param {Chosen} selection
 * @param {Run} run
 */
export function describe(selection, run) {
    const [fromNs, toNs] = rangeOf(selection, run);
    const time = fromNs < toNs ? `${describeRange(fromNs, toNs)} (${format(toNs - fromNs, 'ns')})` : `from ${selection.from ?? 0} to ${selection.to ?? 'the end'}`;
    return [
        describeIds(selection.rank, 'rank', 'ranks'), describeIds(selection.pid, 'process', 'processes', run.processes),
        describeIds(selection.tid, 'thread', 'threads', run.threads), (selection.from || selection.to) && time,
    ].filter(Boolean).join(', ') || 'the whole run';
}

// A link that keeps the rest of the state. With `tab` in the change, it scrolls to that section.
/**
 * @param {State} change
 * @param {Content[]} children
 */
export function link(change, ...children) {
    const refresh = () => anchor.setAttribute('href', store.address(change));
    /** @type {HTMLAnchorElement} */
    const anchor = html('a', {
        href: '#', onpointerenter: refresh, onfocus: refresh,
        onclick: (event) => {
            if (event.ctrlKey || event.metaKey || event.shiftKey) return;
            event.preventDefault();
            go(change);
        },
    }, ...children);
    refresh();
    return anchor;
}

/** @param {State} change */
export function go(change) {
    store.set(change);
    if (change.tab) window.dispatchEvent(new Event('showtab'));
}
