// Lets a test use a page in Chromium. Each line of input is [METHOD, ARGUMENT...] and gets a line with the result.
// A method is one of those below, or of Playwright's page. Run it in a network namespace that has only its loopback.
'use strict';
const {spawn} = require('child_process');
const {once} = require('events');
const fs = require('fs');
const readline = require('readline');
const {chromium} = require('playwright-core');
const {FLAGS} = require('./chromium-flags.js');
const {drive} = require('./drive-report.js');

const PATIENCE_MS = 120000, POLL_MS = 20;

async function main() {
    const browser = await chromium.launch({executablePath: process.env.CHROMIUM, args: FLAGS});
    const errors = [], servers = [];
    let page;
    const methods = {
        async open(width, height, colorScheme) {
            await page?.context().close();
            page = await browser.newPage({viewport: {width, height}, colorScheme, serviceWorkers: 'block'});
            page.setDefaultTimeout(PATIENCE_MS);
            page.on('pageerror', (error) => errors.push(error.stack));
            page.on('dialog', (dialog) => errors.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
        },
        drive: (...words) => drive(browser, ...words),
        // Starts a server in this namespace, and gives its first line.
        async serve(program, ...words) {
            const server = spawn(program, words, {stdio: ['ignore', 'pipe', 'inherit']});
            servers.push(server);
            return (await once(readline.createInterface({input: server.stdout}), 'line'))[0];
        },
        // Leaves nothing at work for the next test.
        async reset() {
            await page?.context().close();
            page = undefined;
            await Promise.all(servers.splice(0).map((server) => server.kill() && once(server, 'exit')));
        },
        // Files stand in for another site.
        standIn: (origin, folder) => page.context().route(`${origin}/**`, (route) => {
            const path = folder + new URL(route.request().url()).pathname.replace(/\/$/, '/index.html');
            return fs.existsSync(path) ? route.fulfill({path}) : route.abort();
        }).then(() => null),
        // Clicks, and gives the title of the window that opens, once that has such an element.
        async popup(selector, awaited) {
            const [other] = await Promise.all([page.waitForEvent('popup'), page.click(selector)]);
            await other.waitForSelector(awaited, {timeout: PATIENCE_MS});
            return other.title();
        },
        // The page's policy forbids the eval that waitForFunction needs.
        async until(condition) {
            for (const end = Date.now() + PATIENCE_MS; !await page.evaluate(`Boolean(${condition})`); await page.waitForTimeout(POLL_MS)) {
                if (Date.now() > end) throw new Error(`never true: ${condition}`);
            }
        },
        keys: (key) => page.keyboard.press(key),
        // Such as ["mouse", "move", 10, 20] or ["keyboard", "down", "w"].
        input: (device, action, ...rest) => page[device][action](...rest),
        async download(selector, path) {
            const [download] = await Promise.all([page.waitForEvent('download'), page.click(selector)]);
            await download.saveAs(path);
        },
    };
    for await (const line of readline.createInterface({input: process.stdin})) {
        const [method, ...rest] = JSON.parse(line);
        const result = await (methods[method] ? methods[method](...rest) : page[method](...rest)).catch((error) => errors.push(error.message));
        console.log(JSON.stringify({result: result?.constructor.name.match(/Response|Handle/) ? null : result, errors: errors.splice(0)}));
    }
    await methods.reset();
    await browser.close();
}

main().catch((error) => {
    console.error(error);
    process.exit(1);
});
