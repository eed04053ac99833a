import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { basename } from 'node:path';
import { test } from 'node:test';
import { getVariable, readStream, Server } from './support.ts';

const { chromium } = createRequire(import.meta.url)(getVariable('TEST_PLAYWRIGHT'));

test('a browser loads the package without a bundler and reads a job', async () => {
  await using site = createServer(({ url = '' }, response) => {
    if (url.endsWith('.js')) {
      response.setHeader('content-type', 'text/javascript');
      response.write(readFileSync(new URL(basename(url), import.meta.resolve('windlass-client'))));
    }
    response.end();
  });
  await once(site.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${(site.address() as AddressInfo).port}`;
  await using server = await new Server(3, `api.allowedOrigins: ["${origin}"]`).start();
  await using browser = await chromium.launch({
    executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
    args: ['--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
  const page = await browser.newPage();
  await page.goto(origin);
  const events = await page.evaluate(`import('/index.js').then(async ({ subscribe }) => {
    const onReconnect = ({ error }) => Promise.reject(error);
    const batches = subscribe({ url: '${server.url}', job: 'history', from: 'oldest', onReconnect });
    return (await Array.fromAsync(batches)).flatMap((batch) => batch.events);
  })`);
  assert.deepEqual(events, await readStream('--job', 'history'));
});
