// Layers, active PEs, causes and engines over time. Each zoom gathers its cycles into a bin for each
// pixel, so a browser draws as little for a million cycles as for a thousand. The y axis is in pixels.

const MARGIN = { l: 58, r: 12, t: 2, b: 36 };
const LETTER_PIXELS = 7.5, OUTLINED_PIXELS = 4, PHASE_LABEL_PIXELS = 90, SAVED_KEY_PIXELS = 230;
const MARKED_LAYERS = 100;
const timeline = element("timeline");

// From the top: the layers, the PEs, each core's cause, and the engines of the chosen core.
const ROWS = [];
function addRow(space, height, row) {
  const top = (ROWS.at(-1)?.bottom ?? 0) + space;
  ROWS.push({ ...row, top, bottom: top + height });
}
if (layers.length > 1) addRow(0, 22, { kind: "layers" });
addRow(18, 120, { kind: "active" });
data.cores.forEach((_, core) => addRow(core ? 3 : 10, 20, { kind: "cause", core }));
for (const engine of data.engines) {
  addRow(10, 17, { kind: "commands", engine });
  addRow(2, 17, { kind: "activity", engine });
}
const PLOT_PIXELS = ROWS.at(-1).bottom + 4;
const BELOW_LABELS = { top: ROWS.find(({ kind }) => kind === "active").top, bottom: PLOT_PIXELS };
timeline.style.height = `${MARGIN.t + PLOT_PIXELS + MARGIN.b}px`;

// As it was last drawn.
let plotWidth;
const pixelsPerCycle = () => plotWidth / (chosen.view[1] - chosen.view[0]);
const pixelOf = (cycle) => MARGIN.l + clamp((cycle - chosen.view[0]) * pixelsPerCycle(), 0, plotWidth);
const cycleOf = (sample) => Math.min(sample * data.stride, data.cycles);

// The edges of the bins that cover the view, as indices into the series.
function binEdges() {
  const low = sampleOf(chosen.view[0]), high = Math.ceil(chosen.view[1] / data.stride);
  const width = Math.ceil((high - low) / plotWidth);
  return [...range(Math.ceil((high - low) / width)).map((bin) => low + bin * width), high];
}
const perBin = (edges, measure) => edges.slice(1).map((high, bin) => measure(edges[bin], high));

// The share of each state in some samples.
function tallied(values, states, low, high) {
  const tally = new Float64Array(states.length);
  // States last for many cycles, so adding up whole stretches is several times faster.
  for (let start = low, stop = low; start < high; start = stop) {
    const state = values[start];
    while (stop < high && values[stop] === state) stop++;
    tally[state] += stop - start;
  }
  return tally.map((samples) => samples / (high - low));
}

// A line with a level for each bin, filled down to the line before it. `name` is for a saved chart's key.
function staircase(edges, levels, fillcolor, name) {
  const corners = range(levels.length).filter((bin) => levels[bin] !== levels[bin - 1]);
  return {
    x: [...corners, levels.length].map((bin) => cycleOf(edges[bin])),
    y: [...corners.map((bin) => levels[bin]), levels.at(-1)],
    mode: "lines", line: { shape: "hv", simplify: false, width: 0 }, fill: fillcolor && "tonexty", fillcolor, name,
  };
}
const baseline = (edges, y) => staircase([edges[0], edges.at(-1)], [y]);

// Rectangles across a row, as one shape. A pixel between them parts neighbours that are wide enough.
function rectangles(stretches, { top, bottom }, fillcolor, name) {
  const pixel = 1 / pixelsPerCycle();
  const x = stretches.flatMap(({ start, stop }) => {
    const end = stop - start > OUTLINED_PIXELS * pixel ? stop - pixel : Math.max(stop, start + pixel / 2);
    return [start, end, end, start, start, null];
  });
  const y = stretches.flatMap(() => [top, top, bottom, bottom, top, null]);
  return { x, y, mode: "lines", line: { width: 0, simplify: false }, fill: "toself", fillcolor, name };
}

// As much of each stretch's text as fits in the part of it that is in view.
function captions(stretches, row, textOf, inkOf) {
  const found = stretches.flatMap((stretch) => {
    const start = Math.max(stretch.start, chosen.view[0]), stop = Math.min(stretch.stop, chosen.view[1]);
    const room = Math.floor(((stop - start) * pixelsPerCycle() - 2) / LETTER_PIXELS);
    if (room < String(stretch.number).length) return [];
    const letters = [...textOf(stretch)];
    const cut = room > 8 ? `${letters.slice(0, room - 1).join("")}…` : String(stretch.number);
    return [{ x: (start + stop) / 2, text: plain(letters.length > room ? cut : letters.join("")), ink: inkOf(stretch) }];
  });
  return {
    mode: "text", x: found.map(({ x }) => x), y: found.map(() => (row.top + row.bottom) / 2),
    text: found.map(({ text }) => text), textfont: { size: 11, color: found.map(({ ink }) => color(ink)) },
  };
}

function layerTraces(row) {
  const visible = stretchesIn(layers, chosen.view).filter(({ start, stop }) => start < stop);
  const shade = (layer, index) => (layer === chosen.layer ? "chosen-layer" : index % 2 ? "odd-layer" : "even-layer");
  return [
    ...Object.entries(Object.groupBy(visible, shade)).map(([name, members]) => rectangles(members, row, color(name))),
    captions(visible, row, (layer) => `${layer.number} ${layer.name}`, () => "ink"),
  ];
}

function activeTraces(row, edges) {
  const bins = perBin(edges, (low, high) => {
    const { active } = series;
    let sum = 0, most = 0;
    for (let index = low; index < high; index++) {
      sum += active[index];
      if (active[index] > most) most = active[index];
    }
    return { mean: sum / (high - low), most };
  });
  const levels = (key) => bins.map((bin) => row.bottom - (row.bottom - row.top) * bin[key] / PES);
  const whole = [{ start: 0, stop: data.cycles }];
  return [
    rectangles(whole, row, color("idle", 0.45)), ...phaseTraces(row),
    baseline(edges, row.bottom), staircase(edges, levels("mean"), color("blue", 0.6), "active PEs: mean"),
    staircase(edges, levels("most"), color("blue", 0.18), "active PEs: most"),
  ];
}

// Each layer's fill and drain as bands behind the PEs. Where only one is in view, its length is above it.
function phaseTraces(row) {
  const inView = ({ start, stop }) => start < stop && start < chosen.view[1] && stop > chosen.view[0];
  const phases = ["fill", "drain"].map((name) => ({ name, bands: layers.map((layer) => layer[name]).filter(inView) }));
  let labels = phases.filter(({ bands }) => bands.length === 1).map(({ name, bands: [{ start, stop }] }) => (
    { text: `${name} ${stop - start}`, pixel: (pixelOf(start) + pixelOf(stop)) / 2 }));
  if (labels.length === 2 && Math.abs(labels[0].pixel - labels[1].pixel) < PHASE_LABEL_PIXELS) {
    labels = [{ text: labels.map(({ text }) => text).join(", "), pixel: labels[0].pixel }];
  }
  const centre = ({ text, pixel }) => {
    const half = text.length * LETTER_PIXELS / 2;
    return chosen.view[0] + clamp(pixel - MARGIN.l, half, plotWidth - half) / pixelsPerCycle();
  };
  return [
    ...phases.filter(({ bands }) => bands.length <= MARKED_LAYERS).map(
      ({ name, bands }) => rectangles(bands, row, color(name, 0.55), name)),
    { mode: "text", x: labels.map(centre), y: labels.map(() => row.top - 8), text: labels.map(({ text }) => text), textfont: { size: 11 } },
  ];
}

// A strip of states. Each bin is a stack of their shares, so that brief ones still show.
function stripTraces({ top, bottom }, edges, values, states) {
  const shares = perBin(edges, (low, high) => tallied(values, states, low, high));
  // Idle goes on top, so that work rises from the baseline.
  const codes = range(states.length)
    .filter((code) => shares.some((share) => share[code]))
    .sort((a, b) => (states[a].key === "idle") - (states[b].key === "idle"));
  let levels = shares.map(() => bottom);
  return [baseline(edges, bottom), ...codes.map((code) => {
    levels = levels.map((y, bin) => y - (bottom - top) * shares[bin][code]);
    return staircase(edges, levels, color(states[code].key), words(states[code].key));
  })];
}

function commandTraces(row) {
  const visible = stretchesIn(commandLanes[chosen.core][row.engine.code], chosen.view), pixel = 1 / pixelsPerCycle();
  // Where there are more commands than pixels, one bar stands for several.
  const bars = [];
  for (const { start, stop, critical } of visible) {
    const last = bars.at(-1);
    if (last && stop - last.start < pixel) Object.assign(last, { stop, critical: critical || last.critical });
    else bars.push({ start, stop, critical });
  }
  return [
    rectangles(bars.filter(({ critical }) => !critical), row, color("command"), "other command"),
    rectangles(bars.filter(({ critical }) => critical), row, color("critical"), "command on the critical path"),
    captions(visible, row, ({ number, core }) => mention(number, core).text, ({ critical }) => (critical ? "card" : "ink")),
  ];
}

function rowTraces(row, edges) {
  switch (row.kind) {
    case "layers": return layerTraces(row);
    case "active": return activeTraces(row, edges);
    case "cause": return stripTraces(row, edges, series[`${row.core}/cause`], data.causes);
    case "commands": return commandTraces(row);
    default: return stripTraces(row, edges, series[`${chosen.core}/${row.engine.name}`], data.activities);
  }
}

// Pairs of a height and the label there.
function rowLabels({ kind, core, engine, top, bottom }) {
  const middle = (top + bottom) / 2, coreName = core === chosen.core ? `<b>core ${core}</b>` : `core ${core}`;
  if (kind === "active") return [[top + 5, count(PES)], [middle, "active <br>PEs"], [bottom - 5, "0"]];
  const text = { layers: "layer", cause: SEVERAL ? coreName : "cause", commands: `<b>${engine?.name}</b>` }[kind];
  return [[middle, text ?? kind]];
}

// Round cycles, as many as have room for their labels. One whose label would be cut is left out.
function tickCycles() {
  const [first, stop] = chosen.view, labelPixels = count(stop).length * LETTER_PIXELS;
  const rough = Math.max(1, Math.max(labelPixels + 6, plotWidth / 12) / pixelsPerCycle());
  const step = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough);
  return range(Math.floor((stop - first) / step) + 1).map((index) => (Math.ceil(first / step) + index) * step)
    .filter((cycle) => cycle <= stop && pixelOf(cycle) + labelPixels / 2 < timeline.clientWidth);
}

function drawTimeline() {
  plotWidth = timeline.clientWidth - MARGIN.l - MARGIN.r;
  const edges = binEdges(), labels = ROWS.flatMap(rowLabels), named = new Set([undefined]);
  const traces = ROWS.flatMap((row) => rowTraces(row, edges)).filter(({ x }) => x.length).map((trace) => {
    const showlegend = !named.has(trace.name);
    named.add(trace.name);
    return { ...trace, showlegend };
  });
  const tickvals = tickCycles();
  return plot("timeline", traces, {
    margin: MARGIN,
    xaxis: {
      range: [...chosen.view], title: { text: "cycle", standoff: 2 }, tickvals, ticktext: tickvals.map(count),
      ticks: "outside", ticklen: 3, showgrid: false, zeroline: false,
    },
    yaxis: {
      range: [PLOT_PIXELS, 0], tickvals: labels.map(([y]) => y), ticktext: labels.map(([, text]) => `${text} `),
      showgrid: false, zeroline: false,
    },
    legend: { traceorder: "normal", font: { size: 10 }, maxheight: 2000 },
    meta: {
      saved: {
        showlegend: true, width: timeline.clientWidth + SAVED_KEY_PIXELS,
        height: Math.max(timeline.clientHeight, 20 * named.size + 60), margin: { ...MARGIN, r: SAVED_KEY_PIXELS },
      },
    },
  }, { staticPlot: true });
}

// Lays one of the boxes that float over the timeline across some cycles. Moving it redraws nothing.
function placeBox(id, stretch, { top, bottom } = BELOW_LABELS) {
  const box = element(id);
  box.hidden = !stretch || stretch.stop <= chosen.view[0] || stretch.start >= chosen.view[1];
  if (box.hidden) return;
  const left = pixelOf(stretch.start), width = pixelOf(stretch.stop) - left;
  box.style.cssText = `left: ${left}px; width: ${width}px; top: ${MARGIN.t + top}px; height: ${bottom - top}px`;
}

function placeMarks() {
  const { cycle, command, core } = chosen;
  placeBox("cursor", { start: cycle, stop: cycle + 1 });
  placeBox("outline", command?.core === core && command, ROWS.find(({ engine }) => command && engine?.code === command.engine));
}
