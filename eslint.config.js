// The rules that find mistakes, listed here so that nothing but eslint itself is needed.
'use strict';

const RULES = ['array-callback-return', 'eqeqeq', 'no-cond-assign', 'no-const-assign', 'no-constant-condition', 'no-dupe-args',
    'no-dupe-else-if', 'no-dupe-keys', 'no-empty', 'no-eval', 'no-fallthrough', 'no-implied-eval', 'no-import-assign',
    'no-redeclare', 'no-self-assign', 'no-undef', 'no-unreachable', 'no-unsafe-negation', 'no-unused-vars',
    'no-useless-escape', 'no-var', 'prefer-const', 'use-isnan', 'valid-typeof'];
const BROWSER = 'document window location matchMedia getComputedStyle innerWidth addEventListener removeEventListener ' +
    'requestAnimationFrame setTimeout setInterval clearInterval performance fetch URL Node HTMLInputElement ResizeObserver ' +
    'devicePixelRatio AbortController URLSearchParams clearTimeout cancelAnimationFrame HTMLElement history Event TextDecoderStream';
const NODE = 'require exports process console';

const readable = (names) => Object.fromEntries(names.split(' ').map((name) => [name, 'readonly']));

module.exports = [
    {
        languageOptions: {globals: readable(BROWSER)},
        rules: {
            ...Object.fromEntries(RULES.map((rule) => [rule, 'error'])),
            // Text from a run must never be parsed as markup.
            'no-restricted-properties': ['error', {property: 'innerHTML'}, {property: 'insertAdjacentHTML'}],
        },
    },
    {files: ['tests/**'], languageOptions: {sourceType: 'commonjs', globals: readable(NODE)}},
];
