// Elements and numbers. Text from a run only ever becomes text nodes and attribute values.

const SVG_NAMESPACE = 'http://www.w3.org/2000/svg';

/**
 * @template {Element} Made
 * @param {Made} element
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
function filled(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
        if (name.startsWith('on')) element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
        else if (value !== undefined) element.setAttribute(name, String(value));
    }
    for (const child of children.flat()) {
        if (child || child === 0) element.append(child instanceof Node ? child : String(child));
    }
    return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
export function html(tag, attributes = {}, ...children) {
    return filled(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Content[]} children
 */
export function svg(tag, attributes = {}, ...children) {
    return filled(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

/** @param {Content[]} children */
export function faint(...children) {
    return html('span', {class: 'faint'}, ...children);
}

/**
 * @param {Element} element
 * @param {Content[]} children
 */
export function replace(element, ...children) {
    element.replaceChildren();
    filled(element, {}, children);
}

// A function that gives its last result again, until one of its inputs is another.
/**
 * @template Argument, Result
 * @param {(argument: Argument) => unknown[]} inputsOf
 * @param {(argument: Argument) => Result} make
 * @returns {(argument: Argument) => Result}
 */
export function remembered(inputsOf, make) {
    /** @type {{inputs: unknown[], result: Result} | undefined} */
    let last;
    return (argument) => {
        const inputs = inputsOf(argument);
        if (!last || inputs.length !== last.inputs.length || inputs.some((input, index) => input !== last?.inputs[index])) last = {inputs, result: make(argument)};
        return last.result;
    };
}

// A row of buttons, of which one is pressed. It keeps the focus when that changes.
/**
 * @param {string} label
 * @param {(value: string) => void} choose
 */
export function choice(label, choose) {
    const element = html('div', {class: 'choice', role: 'group', 'aria-label': label});
    const buttons = remembered((/** @type {string[][]} */ options) => options.flat(), (options) => {
        const made = options.map(([value, text]) => html('button', {value, onclick: () => choose(value)}, text));
        replace(element, made);
        return made;
    });
    /** @type {(options: [value: string, text: string][], chosen: string) => void} */
    const show = (options, chosen) => buttons(options).forEach((button) => button.setAttribute('aria-pressed', String(button.value === chosen)));
    return {element, show};
}

/**
 * @param {string} colour
 * @param {string} name
 */
export function legendEntry(colour, name) {
    return html('span', {}, html('span', {class: 'swatch', style: `background: ${colour}`}), name);
}

/**
 * @param {number} value
 * @param {string[]} suffixes
 */
function scaled(value, suffixes) {
    let index = 0;
    for (; Math.abs(value) >= 999.5 && index + 1 < suffixes.length; index++) value /= 1000;
    const size = Math.abs(value);
    return value.toFixed(index === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2) + suffixes[index];
}

/** @type {Record<string, ((value: number) => string) | undefined>} */
const FORMATS = {
    ns: (value) => (value ? scaled(value, [' ns', ' µs', ' ms', ' s']) : '0'),
    bytes: (value) => (value ? scaled(value, [' B', ' kB', ' MB', ' GB', ' TB']) : '0'),
    count: (value) => value.toLocaleString('en-US'),
    percent: (value) => `${value.toFixed(1)}%`,
    real: (value) => (Math.abs(value) >= 1000 ? scaled(value, ['', ' k', ' M', ' G', ' T']) : String(+value.toPrecision(3))),
    flag: (value) => (value ? 'yes' : 'no'),
};

/**
 * @param {Value} value
 * @param {string} unit
 */
export function format(value, unit) {
    return typeof value === 'number' ? (FORMATS[unit] ?? String)(value) : value ?? '';
}

/**
 * @param {number} value
 * @param {string} unit
 */
export function signed(value, unit) {
    return (value > 0 ? '+' : '') + format(value, unit);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
    return format(whole ? (100 * part) / whole : 0, 'percent');
}
