// The groups of a job that is stuck or still running: which ranks are in each, and where it is.
import {faint, format, html} from './dom.js';
import {listRanks} from './ranges.js';
import {go, link} from './selection.js';
import {sourceLink} from './source.js';

// The odd groups come first, and get the warm colours.
const HUES = [4, 32, 290, 55, 330, 150, 180, 260, 90, 15, 310, 120];
// Beyond this, neighbouring ranks share a cell, which takes the colour of the oddest.
const MOST_CELLS = 1024, MOST_NUMBERED_CELLS = 64;
const INNER_FRAMES = 8;

/**
 * @param {Group[]} groups
 * @param {Run} run
 * @param {(index: number) => string} colourOf
 */
function rankMap(groups, run, colourOf) {
    const groupOf = new Map(groups.flatMap(({ranks}, index) => listRanks(ranks).map((rank) => /** @type {const} */ ([rank, index]))));
    const ranks = listRanks(run.ranks), perCell = Math.ceil(ranks.length / MOST_CELLS), cells = [];
    for (let first = 0; first < ranks.length; first += perCell) {
        const own = ranks.slice(first, first + perCell), rank = perCell > 1 ? `${own[0]}-${own[own.length - 1]}` : String(own[0]);
        const index = Math.min(...own.map((one) => groupOf.get(one) ?? Infinity)), group = groups[index];
        cells.push(html('div', {
            style: group && `background: ${colourOf(index)}`, onclick: () => go({rank}),
            title: `rank ${rank}${group ? `: ${group.call || group.state}` : ''}`,
        }, ranks.length <= MOST_NUMBERED_CELLS && rank));
    }
    return ranks.length > 1 && html('div', {class: ranks.length > MOST_NUMBERED_CELLS ? 'rank-map dense' : 'rank-map', role: 'img', 'aria-label': 'The group of each rank'}, cells);
}

// The innermost frame comes first. The user's own is always among those shown.
/**
 * @param {Page} page
 * @param {Group['frames']} frames
 */
function stackOf(page, frames) {
    const inward = [...frames].reverse(), count = Math.max(INNER_FRAMES, inward.findIndex(([, , , isSite]) => isSite) + 1);
    return html('ol', {class: 'stack'}, inward.slice(0, count).map(([name, file, line, isSite]) => {
        const place = file && `${file.split('/').pop()}:${line}`, target = sourceLink(page, file, line);
        return html('li', {title: name}, html(isSite ? 'strong' : 'span', {}, name), ' ', target ? link(target, place) : faint(place));
    }), inward.length > count && html('li', {}, faint(`and ${inward.length - count} callers`)));
}

/** @param {Page} page */
export function groupCards(page) {
    const {groups} = page.report;
    if (!groups?.shown.length) return null;
    const {shown, count, isLive} = groups, sizes = shown.map(({ranks}) => listRanks(ranks).length), usual = sizes.indexOf(Math.max(...sizes, 2));
    const colourOf = (/** @type {number} */ index) => `hsl(${index === usual ? 214 : HUES[index % HUES.length]} 70% var(--group-light))`;
    return [
        html('p', {}, faint(`What the threads ${isLive ? 'are doing now' : 'were doing at the end'}. Those in the same place are one group, and the odd ones come first.`,
            count > shown.length && ` These are ${shown.length} of ${count} groups; kymo status has all.`)),
        rankMap(shown, page.run, colourOf),
        html('div', {class: 'cards'}, shown.map(({who, ranks, state, call, waitsFor, waited, isAwaited, frames}, index) =>
            html('div', {class: 'card group', style: `border-color: ${colourOf(index)}`},
                html('h3', {}, ranks ? link({rank: ranks}, who) : who, isAwaited && html('span', {class: 'badge'}, 'others wait for it')),
                html('p', {}, state, call && [' in ', html('code', {}, call)], waited > 0 && ` for ${format(waited, 'ns')}`),
                waitsFor && html('p', {}, 'waits for ', html('strong', {}, waitsFor)),
                stackOf(page, frames)))),
    ];
}
