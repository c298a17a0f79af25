// Lays out the lanes, paints their bars, and finds the bar at a point. Lengths are in CSS pixels.

const ROW = 22;
const PADDING = 7;
const NARROW = 3;
const DIMMED = 0.2;
const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

let lanesHeight = 0;
for (const lane of lanes) {
  lane.rows = 1 + barsOfLane(lane).reduce((most, bar) => Math.max(most, bars.row[bar]), 0);
  lane.top = lanesHeight;
  lane.height = lane.rows * ROW + 2 * PADDING;
  lanesHeight += lane.height;
}

const isDimmed = (bar) => view.highlighted !== null && !view.highlighted.has(bar);
const topOf = (lane, row) => lane.top + PADDING + row * ROW;

function paintLanes(context, width) {
  const scale = width / (view.to - view.from);
  const x = (moment) => Math.min(Math.max((moment - view.from) * scale, 0), width);
  const brush = { context, width, x, fills: KINDS.map(colour), ink: colour("on-bar"), faintInk: colour("on-faint") };
  Object.assign(context, { font: FONT, textAlign: "left", textBaseline: "middle" });

  for (const lane of lanes) {
    context.fillStyle = colour("rule");
    context.fillRect(0, lane.top, width, 1);
    // For each row and pixel, how much of it each kind covers: first the bright bars, then the dimmed.
    const loads = Array.from({ length: lane.rows }, () => new Float32Array((width + 1) * 2 * KINDS.length));
    for (let bar = lane.first; bar < lane.last && bars.start[bar] <= view.to; bar++) {
      if (bars.end[bar] < view.from) continue;
      if (bars.count[bar] === 1 && bars.length[bar] * scale >= NARROW) paintBar(brush, lane, bar);
      else addLoad(brush, loads[bars.row[bar]], bar);
    }
    loads.forEach((load, row) => paintLoad(brush, load, topOf(lane, row)));
  }
  if (view.bar !== null) outlineCall(brush);
}

function paintBar({ context, x, fills, ink, faintInk }, lane, bar) {
  const left = x(bars.start[bar]);
  const width = x(bars.end[bar]) - left;
  const top = topOf(lane, bars.row[bar]);
  context.globalAlpha = isDimmed(bar) ? DIMMED : 1;
  context.fillStyle = fills[bars.kind[bar]];
  context.fillRect(left, top, Math.max(width - 0.5, 1), ROW - 1);
  if (width > 30 && context.measureText(nameOf(bar)).width < width - 8) {
    context.globalAlpha = isDimmed(bar) ? 0.7 : 1;
    context.fillStyle = isDimmed(bar) || KINDS[bars.kind[bar]] === "wait" ? faintInk : ink;
    context.fillText(nameOf(bar), left + 4, top + ROW / 2);
  }
}

function addLoad({ x }, load, bar) {
  const [left, right] = [x(bars.start[bar]), x(bars.end[bar])];
  const busy = 1 - bars.idle[bar] / (bars.length[bar] || 1);
  const slot = bars.kind[bar] + (isDimmed(bar) ? KINDS.length : 0);
  for (let pixel = Math.floor(left); pixel <= right; pixel++) {
    const covered = Math.min(right, pixel + 1) - Math.max(left, pixel);
    load[pixel * 2 * KINDS.length + slot] += Math.max(covered * busy, 1e-9);
  }
}

function paintLoad({ context, width, fills }, load, top) {
  // However short a command is, it stays visible, and more so when it is highlighted.
  const paintColumn = (pixel, first, least) => {
    let busy = 0;
    for (let kind = 0; kind < KINDS.length; kind++) busy += load[first + kind];
    const scale = (Math.min(Math.max(busy, least), 1) * (ROW - 1)) / busy;
    let bottom = top + ROW - 1;
    for (let kind = 0; kind < KINDS.length; kind++) {
      if (!load[first + kind]) continue;
      const height = load[first + kind] * scale;
      context.fillStyle = fills[kind];
      context.fillRect(pixel, (bottom -= height), 1, height);
    }
  };
  context.globalAlpha = DIMMED;
  for (let pixel = 0; pixel < width; pixel++) paintColumn(pixel, (2 * pixel + 1) * KINDS.length, 0.12);
  context.globalAlpha = 1;
  for (let pixel = 0; pixel < width; pixel++) paintColumn(pixel, 2 * pixel * KINDS.length, view.highlighted ? 0.5 : 0.12);
}

/** Outlines the chosen bar and the others of its call, which ties a call to its command. */
function outlineCall({ context, x }) {
  Object.assign(context, { strokeStyle: colour("text"), lineWidth: 1.5 });
  const call = bars.call[view.bar];
  for (let bar = bars.call.indexOf(call); bar >= 0; bar = bars.call.indexOf(call, bar + 1)) {
    if (bars.end[bar] < view.from || bars.start[bar] > view.to) continue;
    if (bar !== view.bar && bars.count[bar] + bars.count[view.bar] > 2) continue;
    const left = x(bars.start[bar]);
    context.strokeRect(left - 1, topOf(laneOf(bar), bars.row[bar]) - 1, x(bars.end[bar]) - left + 2, ROW + 1);
  }
}

/** The bar of a lane that is nearest to a moment, and the shortest of those that hold it. */
function nearestBar(candidates, moment) {
  const distance = (bar) => Math.max(bars.start[bar] - moment, moment - bars.end[bar], 0);
  const nearer = (a, b) => ((distance(b) - distance(a) || bars.length[b] - bars.length[a]) < 0 ? b : a);
  return candidates.length ? candidates.reduce(nearer) : null;
}

function barAt(left, top, width) {
  const lane = lanes.findLast((lane) => lane.top <= top) ?? lanes[0];
  const row = Math.min(Math.max(Math.floor((top - lane.top - PADDING) / ROW), 0), lane.rows - 1);
  const pixel = (view.to - view.from) / width;
  const moment = view.from + left * pixel;
  const inReach = (bar) => bars.start[bar] - 4 * pixel <= moment && moment <= bars.end[bar] + 4 * pixel;
  const near = barsOfLane(lane).filter((bar) => bars.row[bar] === row && inReach(bar));
  return nearestBar(near, moment);
}
