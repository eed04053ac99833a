import js from '@eslint/js';

export default [
  js.configs.recommended,
  // tsc has the declarations of Node's globals, and already reports undefined names.
  { rules: { 'no-undef': 'off', eqeqeq: 'error', 'prefer-const': 'error' } },
];
