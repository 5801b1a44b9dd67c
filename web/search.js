// Finds the frames of a flame graph whose names match.

/** @typedef {import('./stacks.js').Frame} Frame */

// Nobody presses Enter more often than this.
const MOST_MATCHES = 100;

// Text in quotes is a whole name. Other text is a part of one, or a regular expression.
/**
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
function nameTest(text) {
    const whole = /^"(.+)"$/s.exec(text)?.[1], lower = text.toLowerCase();
    if (whole) return (name) => name === whole;
    /** @type {RegExp | null} */
    let pattern = null;
    try {
        pattern = new RegExp(text, 'i');
    } catch {
        // Half a pattern, or a name such as operator(), is still found as text.
    }
    return (name) => Boolean(text && (name.toLowerCase().includes(lower) || pattern?.test(name)));
}

// It works on the top-down frames, however many more the tree that is drawn has.
export class Search {
    /**
     * @param {string} text
     * @param {Frame[]} frames
     */
    constructor(text, frames) {
        this.test = nameTest(text);
        /** @type {Map<string, boolean>} */
        this.answers = new Map();
        /** @type {Set<Frame | null>} */
        this.inside = new Set(); // the frames that match, or have a caller that does
        this.ns = 0;
        for (const frame of text ? frames : []) {
            if (!this.inside.has(frame.parent) && !this.matches(frame)) continue;
            this.inside.add(frame);
            this.ns += frame.self;
        }
    }

    /** @param {Frame} frame */
    matches({name, parent}) {
        if (!this.answers.has(name)) this.answers.set(name, this.test(name));
        return Boolean(parent && this.answers.get(name));
    }

    // Those that are not inside another, the widest first.
    /** @param {Frame} root */
    widest(root) {
        const found = [];
        for (let frame, pending = [root]; found.length < MOST_MATCHES && (frame = pending.pop());) {
            if (this.matches(frame)) found.push(frame);
            else if (!frame.tails.length || frame.tails.some(({at}) => this.inside.has(at))) [...frame.children].reverse().forEach((child) => pending.push(child));
        }
        return found.sort((a, b) => b.total - a.total);
    }
}
