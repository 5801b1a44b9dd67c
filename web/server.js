// Requests to kymo view.

const RECORD_SEPARATOR = '\x1e';

/**
 * @param {string} path
 * @param {State} parameters
 */
export function addressWith(path, parameters) {
    const query = String(new URLSearchParams(/** @type {string[][]} */ (Object.entries(parameters).filter(([, value]) => value))));
    return query ? `${path}?${query}` : path;
}

/**
 * @param {string} path
 * @param {State} parameters
 * @param {AbortSignal} [signal]
 */
export async function request(path, parameters, signal) {
    const response = await fetch(addressWith(path, parameters), {signal}).catch(() => {
        throw new Error('kymo view does not answer. It may have been stopped.');
    });
    if (!response.ok) throw new Error(await response.text());
    return response;
}

// The report on a selection comes in parts, the quickest first.
/**
 * @param {Chosen} selection
 * @param {AbortSignal} signal
 * @param {(part: Report) => void} take
 */
export async function streamReport(selection, signal, take) {
    const response = await request('api/report', selection, signal);
    const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = '', isDone = false; !isDone;) {
        const {value = RECORD_SEPARATOR, done} = await reader.read().catch(() => {
            throw new Error('The analysis ended early. A smaller selection takes less time and memory.');
        });
        const records = value.split(RECORD_SEPARATOR);
        records[0] = rest + records[0];
        rest = records.pop() ?? '';
        isDone = done;
        if (!signal.aborted && records.some(Boolean)) take(Object.assign({}, ...records.filter(Boolean).map((record) => JSON.parse(record))));
    }
}
