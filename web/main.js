// Puts the page together.
import {faint, format, html} from './dom.js';
import {makeFlameGraph} from './flame.js';
import {perfettoButton} from './perfetto.js';
import {SECTIONS} from './sections.js';

function themeButton() {
    const button = html('button', {onclick: () => apply(document.documentElement.dataset.theme !== 'dark')});
    const apply = (isDark) => {
        document.documentElement.dataset.theme = isDark ? 'dark' : 'light';
        button.textContent = isDark ? 'Light' : 'Dark';
    };
    const preference = matchMedia('(prefers-color-scheme: dark)');
    preference.addEventListener('change', () => apply(preference.matches));
    apply(preference.matches);
    return button;
}

function pageHeader(data) {
    const facts = [
        `${format(data.wall, 'ns')} wall`, `${format(data.cpu, 'ns')} CPU`,
        data.captures > 1 ? `${data.captures} captures` : data.host, data.date && new Date(data.date).toLocaleString(),
        data.before !== undefined && `compared with ${data.before}`,
    ];
    return html('header', {}, html('h1', {}, data.title), faint(facts.filter(Boolean).join(' · ')),
        data.notes.map((note) => html('p', {class: 'note'}, `Note: ${note}`)));
}

function showReport(data) {
    const flame = makeFlameGraph(data.flame, data.before !== undefined);
    const sections = SECTIONS.map(([id, title, make]) => ({id, title, content: make(data, flame)})).filter(({content}) => content);
    document.title = `kymo: ${data.title}`;
    document.body.append(
        pageHeader(data),
        html('nav', {}, sections.map(({id, title}) => html('a', {href: `#${id}`}, title)), perfettoButton(data.title), themeButton()),
        html('main', {}, sections.map(({id, title, content}) => html('section', {id}, html('h2', {}, title), content))));
    document.addEventListener('keydown', (event) => {
        if (event.key !== '/' || !flame || event.target.matches('input')) return;
        event.preventDefault();
        flame.search.focus();
    });
}

showReport(JSON.parse(document.getElementById('data').textContent));
