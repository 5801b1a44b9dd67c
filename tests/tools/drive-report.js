// Uses a report in a window of its own, and gives what it saw.
'use strict';
const path = require('path');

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
        for (const button of await page.locator('#tables [aria-label=View] button').all()) {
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
        for (let level = await page.locator('.frame.above').count(); level > 0; level--) await page.keyboard.press('Escape');
        seen.escaped = await frames(page);
        await page.keyboard.press('ArrowDown');
        seen.selected = await page.locator('#flame .details code').textContent();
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
};

async function drive(browser, scene, file, ...rest) {
    const page = await browser.newPage({viewport: {width: 1366, height: 768}, serviceWorkers: 'block', colorScheme: 'light'});
    try {
        const errors = [], requests = [];
        page.on('console', (message) => errors.push(message.text()));
        page.on('pageerror', (error) => errors.push(error.stack));
        page.on('dialog', (dialog) => errors.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
        page.on('request', (request) => requests.push(request.url()));
        await page.goto(`file://${path.resolve(file)}`);
        await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
        const seen = errors.length ? {} : await SCENES[scene](page, ...rest);
        return {...seen, errors, requests};
    } finally {
        await page.context().close();
    }
}

module.exports = {drive};
