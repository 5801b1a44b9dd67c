// Uses a report in Chromium, and prints what it saw as JSON. Run it with no network:
//   unshare --net node drive-report.js SCENE PAGE [ARGUMENT]...
'use strict';
const fs = require('fs');
const path = require('path');
const {chromium} = require('playwright-core');

const FLAGS = ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking',
    '--disable-component-update', '--disable-sync', '--no-proxy-server', '--host-resolver-rules=MAP * ~NOTFOUND'];

const texts = (page, selector) => page.locator(selector).allTextContents();
const press = (page, name) => page.getByRole('button', {name, exact: true}).click();

// The share of the graph's width that each named frame has.
function frames(page) {
    return page.$$eval('.frame', (all) => Object.fromEntries(all.reverse().map((frame) => [frame.textContent, parseFloat(frame.style.width)])));
}

async function column(page, name) {
    const index = (await page.$$eval('#tables th button', (all) => all.map((button) => button.dataset.column))).indexOf(name);
    return texts(page, `#tables td:nth-child(${index + 1})`);
}

const SCENES = {
    async look(page, picture, theme) {
        const seen = {
            sections: await page.$$eval('section', (all) => all.map((section) => section.id)),
            shapes: await page.$$eval('section', (all) => Object.fromEntries(all.map((section) => [section.id, section.querySelectorAll('svg :is(path, polyline, polygon, rect)').length]))),
            frames: await frames(page),
            text: await page.locator('header, main').allTextContents().then((parts) => parts.join('\n')),
            overflows: await page.evaluate(() => document.documentElement.scrollWidth > innerWidth),
        };
        if (theme) await press(page, theme);
        if (picture) await page.screenshot({path: picture, fullPage: true});
        for (const button of await page.locator('#tables > .choice button').all()) {
            await button.click();
            seen.text += await page.locator('#tables').textContent();
        }
        return seen;
    },

    async explore(page, name) {
        const seen = {whole: await frames(page)};
        await page.keyboard.press('/');
        await page.keyboard.type(name);
        seen.matches = await texts(page, '.frame.match');
        seen.found = await page.locator('.found').textContent();
        await page.locator('.frame.match').first().click();
        seen.zoomed = await frames(page);
        await page.keyboard.press('Escape');
        seen.escaped = await frames(page);
        await page.keyboard.press('ArrowDown');
        seen.selected = await page.locator('.details code').textContent();
        await press(page, 'Bottom-up');
        seen.leaves = await page.$$eval('.frame', (all) => all.filter((frame) => frame.style.top === '19px').map((frame) => frame.textContent));
        await press(page, 'Blocked');
        seen.blocked = await frames(page);
        await page.locator('#tables th button[data-column=name]').click();
        seen.ascending = await column(page, 'name');
        await page.keyboard.press('Enter');
        seen.descending = await column(page, 'name');
        await page.locator('#tables input').fill(name);
        seen.filtered = await column(page, 'name');
        const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
        seen.light = await background();
        await press(page, 'Dark');
        seen.dark = await background();
        return seen;
    },

    // Files stand in for both servers. The UI is Perfetto's own.
    async perfetto(page, trace, uiFolder) {
        const report = new URL(page.url()).pathname;
        await page.context().route(() => true, (route) => {
            const url = new URL(route.request().url());
            const file = url.host === '127.0.0.1:8000' ? {'/': report, '/trace.pftrace': trace}[url.pathname]
                : url.host === 'ui.perfetto.dev' && path.join(uiFolder, url.pathname === '/' ? 'index.html' : url.pathname);
            return file && fs.existsSync(file) ? route.fulfill({path: file}) : route.abort();
        });
        await page.goto('http://127.0.0.1:8000/');
        const [viewer] = await Promise.all([page.waitForEvent('popup'), press(page, 'Open in Perfetto')]);
        await viewer.waitForSelector('.pan-and-zoom-content', {timeout: 100000});
        return {title: await viewer.title()};
    },
};

async function main([scene, file, ...rest]) {
    const browser = await chromium.launch({executablePath: process.env.CHROMIUM, args: FLAGS});
    try {
        const page = await browser.newPage({viewport: {width: 1366, height: 768}, serviceWorkers: 'block', colorScheme: 'light'});
        const errors = [], requests = [];
        page.on('console', (message) => errors.push(message.text()));
        page.on('pageerror', (error) => errors.push(error.stack));
        page.on('dialog', (dialog) => errors.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
        await page.goto(`file://${path.resolve(file)}`);
        page.on('request', (request) => requests.push(request.url()));
        await page.reload();
        const openMs = await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now())))));
        const seen = errors.length ? {} : await SCENES[scene](page, ...rest);
        console.log(JSON.stringify({...seen, openMs, errors, requests}));
    } finally {
        await browser.close();
    }
}

main(process.argv.slice(2)).catch((error) => {
    console.error(error);
    process.exit(1);
});
