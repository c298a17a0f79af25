// Describes the chosen bar.

const MOVES_BYTES = ["upload", "download", "copy"];

function describe(bar) {
  const call = bars.call[bar];
  const [name, subject, error] = texts[calls.text[call]];
  const [place, source, library] = sites[calls.site[call]];
  const remarks = [subject, library && `through ${library}`, error && `raised ${error}`].filter(Boolean);
  const parts = [
    element("p", element("b", name), element("span", place), element("small", remarks.join(" · "))),
    element("p", element("code", source)),
    element("dl", ...figures(call).map(([term, value]) => element("div", element("dt", term), element("dd", value)))),
  ];
  if (bars.count[bar] > 1) {
    const busy = formatDuration(bars.length[bar] - bars.idle[bar]);
    const count = bars.count[bar].toLocaleString("en");
    parts.unshift(element("p", `Aggregated: ${count} calls, busy for ${busy} of ${formatDuration(bars.length[bar])}. The longest:`));
  }
  return parts;
}

function figures(call) {
  const [size, waiting, returned, start, end] = ["size", "waiting", "returned", "start", "end"].map((name) => calls[name][call]);
  const working = start === null ? returned - waiting : end - start;
  const moves = size > 0 && working > 0 && MOVES_BYTES.includes(KINDS[calls.kind[call]]);
  const moment = (term, since) => since !== null && [term, formatMoment(calls.called[call] + since, 100)];
  return [
    size > 0 && ["size", formatBytes(size)],
    moves && ["bandwidth", `${formatBytes((size / working) * 1e9)}/s`],
    start !== null && ["on the device", formatDuration(end - start)],
    ["in the call", returned === null ? "never returned" : formatDuration(returned)],
    waiting > 0 && ["of that, waiting", formatDuration(waiting)],
    moment("called", 0),
    moment("returned", returned),
    moment("queued", calls.queued[call]),
    moment("submitted", calls.submit[call]),
    moment("started", start),
    moment("ended", end),
  ].filter(Boolean);
}
