// Polls /status and draws it. Names come from users and peers, so all text is inserted as text nodes.
'use strict';

/**
 * @typedef {{name: string, host: string, depth: number, state: string, hung: boolean, mailbox: number,
 *   restarts: number, credit: number, inFlight: number, rate: number, rateUnit: string, lastError: ?string}} Actor
 * @typedef {{events: ?number, highWater: ?number, lowWater: ?number, heldByGroup: ?string,
 *   heldAtEntry: ?string, finalityNotice: ?string}} Backlog
 * @typedef {{state: string, chainId: ?string, environment: string, generation: ?number, leader: ?string,
 *   node: string, indexedBlock: ?number, irreversibleBlock: ?number, observedHead: ?number, lagSeconds: ?number,
 *   eventsPublished: number, eventsPerSecond: number, errorCode: ?string, decoders: number, backlog: Backlog,
 *   actors: Actor[]}} Status
 * @typedef {{time: number, status: ?Status}} Sample `status` is null if the indexer did not respond.
 * @typedef {'good' | 'waiting' | 'bad' | ''} Tone The status color, which page.html selects by `data-tone`.
 * @typedef {{label: string, value: ?number, tone: Tone}} Threshold
 * @typedef {[label: string, value: ?string]} Field
 */

const POLL_MS = 1000;
const TIMEOUT_MS = 3000;
const MIN_SPAN_MS = 30_000;
const MAX_SPAN_MS = 600_000;
/** The plot area, in viewBox coordinates. */
const PLOT_AREA = { left: 46, right: 358, top: 8, bottom: 150 };
const UNKNOWN = '–';

const INACTIVE_STATES = ['idle', 'standby', 'stopping', 'disconnected'];
const WAITING_STATES = ['connecting', 'comparing', 'recovering', 'paused', 'out-of-credit', 'waiting-for-decoders'];

/** @type {Sample[]} */
let samples = [];

/** @param {?number} value */
const formatExact = (value) => value?.toLocaleString('en') ?? UNKNOWN;

/** @param {number} value */
const formatCompact = (value) =>
  value.toLocaleString('en', { notation: 'compact', maximumSignificantDigits: 3, maximumFractionDigits: 1,
    roundingPriority: 'lessPrecision' });

/** @param {number} seconds */
function formatDuration(seconds) {
  /** @type {[string, number][]} */
  const units = [['d', 86_400], ['h', 3600], ['min', 60]];
  const [unit, divisor] = units.find(([, unitSeconds]) => seconds >= 2 * unitSeconds) ?? ['s', 1];
  return `${formatCompact(seconds / divisor)} ${unit}`;
}

/** @param {string} state @returns {Tone} */
function getStateTone(state) {
  if (state === 'backoff') return 'bad';
  if (WAITING_STATES.includes(state)) return 'waiting';
  return INACTIVE_STATES.includes(state) ? '' : 'good';
}

/** @param {Actor} actor @returns {Tone} */
const getActorTone = (actor) => (actor.hung ? 'bad' : getStateTone(actor.state));

/** @param {string} id */
const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @typedef {Record<string, string | number>} Attributes */

/** @param {string} namespace */
const makeElementFactory = (namespace) =>
  /** @param {string} tag @param {Attributes} attributes @param {(Element | string)[]} children */
  (tag, attributes, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.append(...children);
    return element;
  };
const createHtml = makeElementFactory('http://www.w3.org/1999/xhtml');
const createSvg = makeElementFactory('http://www.w3.org/2000/svg');

/** Does not replace unchanged text, so that it stays selected and a screen reader does not repeat it.
 * @param {string} id @param {string} text @param {Tone} tone */
function setText(id, text, tone = '') {
  const element = getElement(id);
  if (element.textContent !== text) element.textContent = text;
  element.dataset.tone = tone;
}

/** Omits the fields that have no value. @param {Field[]} fields */
const createFieldList = (fields) =>
  fields.flatMap(([label, value]) =>
    (value ? [createHtml('div', {}, createHtml('dt', {}, label), createHtml('dd', {}, value))] : []));

/** @param {Actor} actor @param {Element[]} children */
function createActorCard(actor, ...children) {
  const state = createHtml('span', { class: 'state' }, actor.hung ? `${actor.state} (hung)` : actor.state);
  const fields = createFieldList([
    [`${actor.rateUnit}/s`, actor.rateUnit && formatCompact(actor.rate)],
    ['in flight', actor.depth > 0 ? formatExact(actor.inFlight) : null],
    ['mailbox', formatExact(actor.mailbox)],
    ['credit', actor.credit > 0 ? formatExact(actor.credit) : null],
    ['restarts', actor.restarts > 0 ? formatExact(actor.restarts) : null],
    ['last error', actor.lastError],
  ]);
  return createHtml('article', { class: 'actor', 'data-tone': getActorTone(actor) },
    createHtml('header', {}, createHtml('h3', {}, actor.name), state), createHtml('dl', {}, ...fields), ...children);
}

/** @param {Actor} decoder */
const createDecoderChip = (decoder) =>
  createHtml('span', { class: 'state', 'data-tone': getActorTone(decoder), title: decoder.state },
    `${decoder.name} · ${decoder.hung ? 'hung' : `${formatCompact(decoder.rate)}/s`}`);

/** `actors` is in depth-first order: the supervisor, its stages, the pool's hosts and their decoders.
 * @param {Actor[]} actors */
function drawPipeline(actors) {
  /** @type {{host: Actor, decoders: Actor[]}[]} */
  const hosts = [];
  for (const actor of actors) {
    if (actor.depth < 2) getElement(actor.name).replaceChildren(createActorCard(actor));
    else if (actor.depth === 2) hosts.push({ host: actor, decoders: [] });
    else hosts.at(-1)?.decoders.push(actor);
  }
  getElement('hosts').replaceChildren(...hosts.map(({ host, decoders }) =>
    createActorCard(host, createHtml('div', { class: 'decoders' }, ...decoders.map(createDecoderChip)))));
}

/** Returns the smallest of 1, 2, 4, 6, 8, 10, 20, 40 and so on that is at least `value`. Half of it is also round.
 * @param {number} value */
function getAxisMaximum(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * @param {string} id
 * @param {(status: Status) => ?number} getValue
 * @param {(value: number) => string} format
 * @param {Threshold[]} thresholds
 */
function drawPlot(id, getValue, format, thresholds = []) {
  const now = performance.now();
  const points = samples.map(({ time, status }) => ({ age: now - time, value: status && getValue(status) }));
  const span = Math.max(MIN_SPAN_MS, ...points.map(({ age }) => age));
  const axisMaximum = getAxisMaximum(1.1 * Math.max(...[...points, ...thresholds].map(({ value }) => value ?? 0)));
  /** @param {number} age */
  const getX = (age) => PLOT_AREA.right - (age / span) * (PLOT_AREA.right - PLOT_AREA.left);
  /** @param {number} value */
  const getY = (value) => PLOT_AREA.bottom - (value / axisMaximum) * (PLOT_AREA.bottom - PLOT_AREA.top);
  /** @param {number} value @param {Attributes} attributes */
  const createHorizontalLine = (value, attributes) =>
    createSvg('line', { x1: PLOT_AREA.left, x2: PLOT_AREA.right, y1: getY(value), y2: getY(value), ...attributes });

  const shapes = [0, axisMaximum / 2, axisMaximum].flatMap((value) => [
    createHorizontalLine(value, { class: 'grid' }),
    createSvg('text', { x: PLOT_AREA.left - 6, y: getY(value) + 4, 'text-anchor': 'end' }, format(value)),
  ]);
  const startLabel = `${formatDuration(Math.round(span / 1000))} ago`;
  shapes.push(createSvg('text', { x: PLOT_AREA.left, y: PLOT_AREA.bottom + 16 }, startLabel),
    createSvg('text', { x: PLOT_AREA.right, y: PLOT_AREA.bottom + 16, 'text-anchor': 'end' }, 'now'));

  // The curve has a gap wherever the value was unknown.
  /** @type {[x: number, y: number][][]} */
  const segments = [[]];
  for (const { age, value } of points) {
    if (value === null) segments.push([]);
    else segments.at(-1)?.push([getX(age), getY(value)]);
  }
  for (const segment of segments.filter(({ length }) => length > 0)) {
    const baseline = `${segment.at(-1)?.[0]},${PLOT_AREA.bottom} ${segment[0]?.[0]},${PLOT_AREA.bottom}`;
    shapes.push(createSvg('polygon', { class: 'area', points: `${segment.join(' ')} ${baseline}` }),
      createSvg('polyline', { class: 'curve', points: segment.join(' ') }));
  }

  for (const { label, value, tone } of thresholds) {
    if (value === null) continue;
    const attributes = { class: 'mark', 'data-tone': tone };
    shapes.push(createHorizontalLine(value, attributes),
      createSvg('text', { x: PLOT_AREA.left + 4, y: getY(value) - 4, ...attributes }, `${label} ${format(value)}`));
  }
  getElement(id).replaceChildren(...shapes);
  const latest = points.at(-1)?.value ?? null;
  setText(`${id}-now`, latest === null ? UNKNOWN : format(latest));
}

function drawPlots() {
  const backlog = samples.findLast(({ status }) => status)?.status?.backlog;
  drawPlot('rate', (status) => status.eventsPerSecond, formatCompact);
  drawPlot('lag', (status) => status.lagSeconds, formatDuration);
  drawPlot('backlog', (status) => status.backlog.events, formatCompact, [
    { label: 'pauses at', value: backlog?.highWater ?? null, tone: 'bad' },
    { label: 'resumes at', value: backlog?.lowWater ?? null, tone: 'good' },
  ]);
}

/** Returns the most urgent message for the operator. @param {Status} status @returns {[string, Tone]} */
function getNotice({ state, errorCode, leader, backlog, actors }) {
  const hung = actors.filter((actor) => actor.hung).map((actor) => actor.name);
  if (errorCode) return [`The last attempt failed with ${errorCode}. See the log for details.`, 'bad'];
  if (hung.length > 0) return [`Not responding: ${hung.join(', ')}.`, 'bad'];
  if (state === 'standby') return [`Standing by while ${leader} is the leader.`, ''];
  if (state === 'waiting-for-decoders')
    return ['The pool is empty: run "windlass decoder --join" or "windlass scale".', 'waiting'];
  if (state !== 'paused') return ['', ''];
  if (backlog.finalityNotice) return [`Paused by backpressure: ${backlog.finalityNotice}.`, 'bad'];
  const cause = backlog.heldByGroup
    ? `the subscription ${backlog.heldByGroup} has not acknowledged entry ${backlog.heldAtEntry}`
    : 'no subscription reads the stream';
  return [`Paused by backpressure: ${cause}.`, 'waiting'];
}

/** @param {Status} status */
function drawStatus(status) {
  const { chainId, generation, indexedBlock, observedHead } = status;
  setText('state', status.state, getStateTone(status.state));
  setText('notice', ...getNotice(status));
  setText('identity', [status.environment, chainId && `chain ${chainId.slice(0, 12)}…`,
    generation && `generation ${generation}`, status.node].filter(Boolean).join(' · '));
  getElement('totals').replaceChildren(...createFieldList([
    ['Indexed block', formatExact(indexedBlock)],
    ['Behind the head', formatExact(indexedBlock && observedHead && Math.max(observedHead - indexedBlock, 0))],
    ['Irreversible block', formatExact(status.irreversibleBlock)],
    ['Events published', formatExact(status.eventsPublished)],
    ['Decoders', formatExact(status.decoders)],
  ]));
  drawPipeline(status.actors);
}

/** @returns {Promise<Status>} */
async function fetchStatus() {
  const response = await fetch('status', { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function refreshPage() {
  const status = await fetchStatus().catch(() => null);
  setTimeout(refreshPage, POLL_MS);
  const time = performance.now();
  samples = [...samples.filter((sample) => time - sample.time < MAX_SPAN_MS), { time, status }];
  if (status) {
    drawStatus(status);
  } else {
    setText('state', 'unreachable', 'bad');
    setText('notice', 'The indexer is not responding. This page shows its last reported status.', 'bad');
  }
  getElement('report').classList.toggle('stale', !status);
  document.title = `windlass: ${getElement('state').textContent}`;
  drawPlots();
}

refreshPage();
