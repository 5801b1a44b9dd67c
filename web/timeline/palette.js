// The timeline's colours, which come from the style sheet, and what they mean.

// In the order in which they are stacked, from the bottom.
export const STATES = {
    running: 'running', device: 'device busy', mpi: 'in MPI', io: 'file I/O', deviceWait: 'waits for a device', lock: 'waits for a lock',
    threads: 'waits for a thread or process', peer: 'waits for a pipe or socket', sleep: 'sleeps', blocked: 'blocked',
    idle: 'device idle', unseen: 'no core, or not sampled', paused: 'recording off',
};
const OTHERS = ['page', 'panel', 'line', 'text', 'faint', 'accent', 'worse', 'frame-plain', 'own-light', 'heat-low', 'heat-high', 'path'];
const HEAT_LEVELS = 26;

/** @param {string} text */
function hueOf(text) {
    let hash = 7;
    for (let index = 0; index < text.length; index++) hash = (Math.imul(hash, 31) + text.charCodeAt(index)) | 0;
    return (Math.imul(hash, 0x9e3779b1) >>> 8) % 360;
}

/** @param {string} colour such as #abc or #aabbcc */
function channels(colour) {
    const digits = colour.length === 4 ? colour.replace(/\w/g, '$&$&') : colour;
    return [1, 3, 5].map((at) => parseInt(digits.slice(at, at + 2), 16));
}

/**
 * @param {string} from
 * @param {string} to
 * @param {number} share
 */
function mixed(from, to, share) {
    const target = channels(to);
    return channels(from).map((value, index) => Math.round(value + share * (target[index] - value)));
}

export class Palette {
    /** @param {Element} element */
    constructor(element) {
        const style = getComputedStyle(element);
        /** @type {Record<string, string>} */
        this.colours = Object.fromEntries([...Object.keys(STATES), ...OTHERS].map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
        this.heat = Array.from({length: HEAT_LEVELS}, (_, level) => mixed(this.colours['heat-low'], this.colours['heat-high'], level / (HEAT_LEVELS - 1)));
        /** @type {WeakMap<Timeline.Name, string>} */
        this.fills = new WeakMap();
    }

    // Every hue looks equally light in OKLCH, so all stand out from the page, and text from all.
    /** @param {Timeline.Name} name */
    fillOf(name) {
        let fill = this.fills.get(name);
        if (fill) return fill;
        if (name.style === 'own') fill = `oklch(${this.colours['own-light']} 0.085 ${hueOf(name.text)})`;
        else if (name.style === 'library') fill = this.colours['frame-plain'];
        else fill = `rgb(${mixed(this.colours.page, this.colours[name.style], 0.5)})`;
        this.fills.set(name, fill);
        return fill;
    }
}
