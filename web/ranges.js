// Times and lists of ranks, as the address spells them.

export const NS_PER_S = 1e9;

/** @param {number} ns */
export function seconds(ns) {
    return (ns / NS_PER_S).toFixed(9).replace(/\.?0+$/, '');
}

/** @param {string} text */
function rangesOf(text) {
    return text.split(',').map((item) => /^(\d+)(?:-(\d+))?$/.exec(item)).flatMap((match) => (match ? [[+match[1], +(match[2] ?? match[1])]] : []));
}

// Takes a list such as "0-7,16". What is malformed has no ranks.
/** @param {string} text */
export function parseRanks(text) {
    const ranges = rangesOf(text);
    const overlaps = (/** @type {number} */ from, /** @type {number} */ to) => ranges.some(([first, last]) => first <= to && from <= last);
    return {has: (/** @type {number} */ rank) => overlaps(rank, rank), overlaps};
}

/** @param {Iterable<number>} ranks */
export function formatRanks(ranks) {
    /** @type {number[][]} */
    const ranges = [];
    for (const rank of [...new Set(ranks)].sort((a, b) => a - b)) {
        const last = ranges[ranges.length - 1];
        if (last?.[1] === rank - 1) last[1] = rank;
        else ranges.push([rank, rank]);
    }
    return ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(',');
}

// Only for the lists that kymo writes: one from the address may be of any length.
/** @param {string} text */
export function listRanks(text) {
    return rangesOf(text).flatMap(([first, last]) => Array.from({length: last - first + 1}, (_, index) => first + index));
}
