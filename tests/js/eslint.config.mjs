import js from '@eslint/js';

export default [
  js.configs.recommended,
  // tsc knows the globals of Node and of the browser, and reports what is undefined.
  { rules: { 'no-undef': 'off', eqeqeq: 'error', 'prefer-const': 'error', 'max-len': ['error', 120] } },
];
