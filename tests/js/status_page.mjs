// Drives the status page of an indexer that e2e/monitoring_test.cpp has paused with highWater 20 and lowWater 10.
// MARKUP is the name of the environment, of a decoder node and of the consumer group that causes the pause.
//
//   node status_page.mjs URL MARKUP SCREENSHOT
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

const [url, markup, screenshot] = process.argv.slice(2);
assert(url && markup && screenshot, 'usage: status_page.mjs URL MARKUP SCREENSHOT');

const browser = await chromium.launch({
  executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
  args: ['--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
});
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 } });
  /** @type {string[]} */
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => problems.push(message.text()));
  page.on('request', (request) => {
    if (!request.url().startsWith(url)) problems.push(`unexpected request for ${request.url()}`);
  });
  /** @param {string} selector @param {string} text */
  const waitForText = (selector, text) => page.locator(selector, { hasText: text }).waitFor();

  await page.goto(url);
  await waitForText('#state', 'paused');
  await waitForText('#supervisor', 'paused');
  await waitForText('#reader', 'reading');
  await waitForText('#pool', 'idle');
  await waitForText('#publisher', 'paused');
  await waitForText('#checkpointer', 'leading');
  assert.equal(await page.locator('#hosts .decoders > *').count(), 3);

  for (const selector of ['#identity', '#notice', '#hosts h3']) await waitForText(selector, markup);
  assert.equal(await page.locator('img').count(), 0);

  // Each plot receives points, and the backlog curve ends above both threshold lines.
  for (const plot of ['rate', 'lag', 'backlog'])
    await page.locator(`#${plot} .curve[points*=" "]`).last().waitFor({ state: 'attached' });
  await waitForText('#backlog .mark', 'pauses at 20');
  await waitForText('#backlog .mark', 'resumes at 10');
  const [curveY, highY, lowY] = await page.evaluate(() => [
    Number(document.querySelector('#backlog .curve')?.getAttribute('points')?.split(',').at(-1)),
    ...[...document.querySelectorAll('#backlog line.mark')].map((line) => Number(line.getAttribute('y1'))),
  ]);
  assert(Number(curveY) <= Number(highY) && Number(highY) < Number(lowY), `y values ${curveY}, ${highY}, ${lowY}`);
  await page.screenshot({ path: screenshot });

  await page.setViewportSize({ width: 360, height: 700 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  assert.deepEqual(problems, []);

  await page.context().setOffline(true);
  await waitForText('#state', 'unreachable');
  await page.context().setOffline(false);
  await waitForText('#state', 'paused');
  assert.equal(await page.locator('#rate .curve').count(), 2, 'the curve has a gap for the offline period');
} finally {
  await browser.close();
}
