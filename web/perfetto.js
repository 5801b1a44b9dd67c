// Hands the trace of the selection to the Perfetto UI. It goes from window to window, and is not uploaded.
import {html, replace} from './dom.js';
import {selectionOf} from './selection.js';
import {addressWith, request} from './server.js';
import {store} from './store.js';

const PERFETTO_ORIGIN = 'https://ui.perfetto.dev';
const PING_MS = 100;
// A page cannot see why another site's window stays empty. The UI loads in about two seconds.
const PATIENCE_MS = 5000;

// The UI answers once it has loaded.
/**
 * @param {Window} viewer
 * @returns {Promise<void>}
 */
function untilReady(viewer) {
    return new Promise((resolve, reject) => {
        const timer = setInterval(() => {
            if (!viewer.closed) return viewer.postMessage('PING', PERFETTO_ORIGIN);
            clearInterval(timer);
            reject(new Error('Its window was closed before ui.perfetto.dev had answered.'));
        }, PING_MS);
        window.addEventListener('message', (event) => {
            if (event.source !== viewer || event.data !== 'PONG') return;
            clearInterval(timer);
            resolve();
        });
    });
}

/** @param {string} title */
export function perfettoButton(title) {
    const status = html('p', {class: 'note', role: 'status'});
    const open = async () => {
        const selection = selectionOf(store.get());
        /** @param {string} reason */
        const offerFile = (reason) => replace(status, `${reason} You can `,
            html('a', {href: addressWith('trace.pftrace', selection), download: 'trace.pftrace'}, 'save the trace'),
            ' and open it in Perfetto on a machine that can reach it. The timeline here needs no network.');
        const timer = setTimeout(() => offerFile('ui.perfetto.dev does not answer, so this browser may be offline.'), PATIENCE_MS);
        try {
            const viewer = window.open(PERFETTO_ORIGIN);
            if (!viewer) throw new Error('The browser blocked the window of ui.perfetto.dev.');
            replace(status, 'Waiting for ui.perfetto.dev…');
            await untilReady(viewer);
            clearTimeout(timer);
            replace(status, 'Making the trace…');
            const buffer = await (await request('trace.pftrace', selection)).arrayBuffer();
            viewer.postMessage({perfetto: {buffer, title}}, PERFETTO_ORIGIN, [buffer]);
            replace(status);
        } catch (error) {
            clearTimeout(timer);
            offerFile(/** @type {Error} */ (error).message);
        }
    };
    return {button: html('button', {onclick: open}, 'Open in Perfetto'), status};
}
