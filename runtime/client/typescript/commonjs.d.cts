// `require` loads the ES module, so there is one copy of the code. TypeScript's node16 and node18 modes do not let a
// CommonJS file import an ES module's declarations, so this file declares the same exports as CommonJS.
import type * as client from './dist/index.js' with { 'resolution-mode': 'import' };

export type * from './dist/index.js' with { 'resolution-mode': 'import' };
export declare const subscribe: typeof client.subscribe;
export declare const WindlassError: typeof client.WindlassError;
export type WindlassError = client.WindlassError;
