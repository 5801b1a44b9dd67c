// The page's whole state, which is kept in the address after its "#". So reload, Back and a shared link work.

// Browsers refuse more than about a hundred changes of the address in ten seconds.
const REPLACE_DELAY_MS = 150;

/** @type {((state: State, changedKeys: string[]) => void)[]} */
const subscribers = [];
let timer = 0;

/** @returns {State} */
function readAddress() {
    return Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value));
}

let state = readAddress();

/** @param {State} change */
function changed(change) {
    return Object.fromEntries(Object.entries({...state, ...change}).filter(([, value]) => value));
}

/** @param {State} of */
function addressOf(of) {
    return `#${new URLSearchParams(/** @type {Record<string, string>} */ (of)).toString().replaceAll('%2C', ',').replaceAll('%2F', '/')}`;
}

/** @param {State} next */
function differingKeys(next) {
    return Object.keys({...state, ...next}).filter((key) => state[key] !== next[key]);
}

/** @param {State} next */
function announce(next) {
    const keys = differingKeys(next);
    state = next;
    if (keys.length) subscribers.forEach((subscriber) => subscriber(state, keys));
}

function cancelReplace() {
    clearTimeout(timer);
    timer = 0;
}

function replaceAddress() {
    cancelReplace();
    history.replaceState(null, '', addressOf(state));
}

window.addEventListener('popstate', () => {
    cancelReplace();
    announce(readAddress());
});

export const store = {
    get: () => state,

    // An empty or undefined value removes its key. With `replace`, Back does not undo the change.
    /**
     * @param {State} change
     * @param {{replace?: boolean}} options
     */
    set(change, {replace = false} = {}) {
        const next = changed(change);
        if (!differingKeys(next).length) return;
        if (replace) {
            timer ||= setTimeout(replaceAddress, REPLACE_DELAY_MS);
        } else {
            if (timer) replaceAddress();
            history.pushState(null, '', addressOf(next));
        }
        announce(next);
    },

    /** @param {(state: State, changedKeys: string[]) => void} subscriber */
    subscribe(subscriber) {
        subscribers.push(subscriber);
    },

    // Where that change would lead.
    /** @param {State} change */
    address: (change) => addressOf(changed(change)),
};
