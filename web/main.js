// Puts the page together, and keeps the section in view and the address's `tab` in step.
import {faint, html, replace} from './dom.js';
import {pageHeader} from './header.js';
import {Model} from './model.js';
import {makeSections} from './sections.js';
import {selectionBar} from './selection-bar.js';
import {link} from './selection.js';
import {store} from './store.js';

/** @type {PageData} */
const data = JSON.parse(document.getElementById('data')?.textContent ?? '');
const header = pageHeader(data), showSelection = selectionBar(), main = html('main'), nav = html('nav'), bar = html('div', {class: 'bar'}, nav);
const sections = makeSections().map((section) => {
    const body = html('div', {class: 'body'}), badge = html('span', {class: 'badge'}), entry = link({tab: section.id}, section.label ?? section.title);
    nav.append(entry);
    return {...section, body, badge, entry, content: /** @type {Content} */ (null), element: html('section', {id: section.id}, html('h2', {}, section.title, badge), body)};
});

// Sections arrive and change their height after a link was followed, so the page returns to it until the user moves.
let isHeld = true;

function showTab() {
    const section = sections.find(({id}) => id === store.get().tab)?.element;
    if (!isHeld || !section?.isConnected) return;
    const target = section.querySelector(':not(.whole-file) > .listing .target, .body > .target');
    window.scrollBy(0, (target ?? section).getBoundingClientRect().top - bar.offsetHeight - (target ? window.innerHeight / 4 : 0));
}

function holdTab() {
    isHeld = true;
    if (store.get().tab) showTab();
    else window.scrollTo(0, 0);
}

function noteTab() {
    if (isHeld) return;
    const above = sections.filter(({element}) => element.isConnected && element.getBoundingClientRect().top < bar.offsetHeight + window.innerHeight / 4);
    store.set({tab: window.scrollY ? above.pop()?.id : undefined}, {replace: true});
}

/** @param {Page} page */
function show(page) {
    const {report, fresh, state} = page;
    header.show(page);
    if (page.canSelect) {
        const selection = /** @type {HTMLElement} */ (showSelection(page));
        if (!selection.isConnected) bar.append(selection);
    }
    bar.classList.toggle('busy', !fresh.isComplete || Boolean(page.baseline && !page.baseline.report.isComplete));
    /** @type {Element | null} */
    let previous = null;
    for (const section of sections) {
        const {element, entry, key} = section, content = section.show(page);
        if (content !== section.content) replace(section.body, section.content = content);
        if (!content) element.remove();
        else if (!element.isConnected) main.insertBefore(element, previous ? previous.nextSibling : main.firstChild);
        previous = content ? element : previous;
        entry.hidden = !content;
        entry.setAttribute('aria-current', String(section.id === state.tab));
        element.setAttribute('aria-busy', String(Boolean(key && !fresh.isComplete && !(key in fresh))));
        section.badge.textContent = (key && report.unnarrowed?.get(key)) ?? '';
    }
    showTab();
}

history.scrollRestoration = 'manual';
document.title = `kymo: ${data.title}`;
document.body.append(header.element, bar, main);
if (!data.served && !data.difference && !data.scaling) {
    document.body.append(html('footer', {}, faint('This file selects by rank and by coarse time. To zoom into the timeline, to select exactly or by thread, '
        + 'and for findings on a selection, run ', html('code', {}, 'kymo view'), ' on the run\'s folder.')));
}
let shownTab = store.get().tab;
store.subscribe((state) => setTimeout(() => shownTab = state.tab));
for (const name of ['wheel', 'pointerdown', 'keydown', 'touchstart']) window.addEventListener(name, () => isHeld = false, {capture: true, passive: true});
window.addEventListener('scroll', noteTab, {passive: true});
window.addEventListener('showtab', holdTab);
window.addEventListener('popstate', () => store.get().tab !== shownTab && holdTab());
new ResizeObserver(showTab).observe(main);
new Model(data, show).start();
