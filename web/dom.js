// Elements and numbers. Text from a run only ever becomes text nodes and attribute values.

const SVG_NAMESPACE = 'http://www.w3.org/2000/svg';

function filled(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
        if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
        else if (value !== undefined) element.setAttribute(name, value);
    }
    element.append(...children.flat().filter((child) => child || child === 0));
    return element;
}

export function html(tag, attributes = {}, ...children) {
    return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
    return filled(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

export function faint(...children) {
    return html('span', {class: 'faint'}, ...children);
}

// A row of buttons, of which one is pressed: the first, to begin with.
export function choice(label, names, choose) {
    const buttons = names.map((name, index) => html('button', {
        'aria-pressed': index === 0,
        onclick: () => {
            buttons.forEach((button, other) => button.setAttribute('aria-pressed', other === index));
            choose(index);
        },
    }, name));
    return html('div', {class: 'choice', role: 'group', 'aria-label': label}, buttons);
}

function scaled(value, suffixes) {
    let index = 0;
    for (; Math.abs(value) >= 999.5 && index + 1 < suffixes.length; index++) value /= 1000;
    const size = Math.abs(value);
    return value.toFixed(index === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2) + suffixes[index];
}

const FORMATS = {
    ns: (value) => (value ? scaled(value, [' ns', ' µs', ' ms', ' s']) : '0'),
    bytes: (value) => (value ? scaled(value, [' B', ' kB', ' MB', ' GB', ' TB']) : '0'),
    count: (value) => value.toLocaleString('en-US'),
    percent: (value) => `${value.toFixed(1)}%`,
    real: (value) => (Math.abs(value) >= 1000 ? scaled(value, ['', ' k', ' M', ' G', ' T']) : String(+value.toPrecision(3))),
    flag: (value) => (value ? 'yes' : 'no'),
};

export function format(value, unit) {
    return value === null ? '' : (FORMATS[unit] ?? String)(value);
}

export function signed(value, unit) {
    return (value > 0 ? '+' : '') + format(value, unit);
}

export function share(part, whole) {
    return format(whole ? (100 * part) / whole : 0, 'percent');
}
