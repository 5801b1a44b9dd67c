// Hands the whole trace to the Perfetto UI. It goes from window to window, and is not uploaded.
import {html} from './dom.js';

const PERFETTO_ORIGIN = 'https://ui.perfetto.dev';
const PING_MS = 100;

// The UI answers once it has loaded.
function untilReady(viewer) {
    return new Promise((resolve, reject) => {
        const timer = setInterval(() => {
            if (!viewer.closed) return viewer.postMessage('PING', PERFETTO_ORIGIN);
            clearInterval(timer);
            reject(new Error('its window was closed'));
        }, PING_MS);
        window.addEventListener('message', (event) => {
            if (event.source !== viewer || event.data !== 'PONG') return;
            clearInterval(timer);
            resolve();
        });
    });
}

async function fetchTrace() {
    const response = await fetch('trace.pftrace');
    if (!response.ok) throw new Error(await response.text());
    return response.arrayBuffer();
}

// Only a page from `kymo view` has a trace to ask for.
export function perfettoButton(title) {
    const label = 'Open in Perfetto';
    const button = html('button', {
        onclick: async () => {
            button.textContent = 'Making the trace…';
            try {
                const viewer = window.open(PERFETTO_ORIGIN);
                if (!viewer) throw new Error('the browser blocked its window');
                const [buffer] = await Promise.all([fetchTrace(), untilReady(viewer)]);
                viewer.postMessage({perfetto: {buffer, title}}, PERFETTO_ORIGIN, [buffer]);
                button.textContent = label;
            } catch (error) {
                button.textContent = `${label} (failed: ${error.message})`;
            }
        },
    }, label);
    return location.protocol === 'http:' && location.pathname === '/' ? button : null;
}
