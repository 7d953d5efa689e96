// Where the cycles and the PE-cycles went, each core's causes, and the roofline.

const BAR_PIXELS = 25, NARROW_PIXELS = 480;

// A bar for each part of a whole, from objects with a key, a label, a meaning and an amount.
function drawShares(id, parts, title = "") {
  const total = parts.reduce((sum, { amount }) => sum + amount, 0), narrow = element(id).clientWidth < NARROW_PIXELS;
  const share = ({ amount }) => percent(amount / (total || 1)), figures = (part) => `${count(part.amount)} (${share(part)})`;
  const text = parts.map(narrow ? share : figures), top = title ? 24 : 4;
  element(id).style.height = `${top + 4 + BAR_PIXELS * parts.length}px`;
  return plot(id, [{
    type: "bar", orientation: "h", x: parts.map(({ amount }) => amount), y: parts.map(({ label }) => label),
    marker: { color: parts.map(({ key }) => color(key)) }, text, textposition: "outside", cliponaxis: false,
    hovertext: parts.map((part) => `${part.label}: ${figures(part)}\n${part.meaning}`),
  }], {
    title: { text: plain(title), font: { size: 12 }, x: 0, y: 1, yanchor: "top", pad: { t: 4 } },
    margin: { l: 172, r: 8 + LETTER_PIXELS * Math.max(...text.map(({ length }) => length)), t: top, b: 4 }, hovermode: "y",
    xaxis: { visible: false, fixedrange: true, range: [0, Math.max(1, ...parts.map(({ amount }) => amount))] },
    yaxis: { autorange: "reversed", fixedrange: true, ticksuffix: " " },
  });
}

const drawBreakdown = () => drawShares("breakdown", data.causes.filter(({ key }) => data.breakdown[key]).map(
  (cause) => ({ ...cause, label: words(cause.key), amount: data.breakdown[cause.key] })));

// Of the chosen layer, or else of the whole trace.
function drawLosses() {
  const { layer } = chosen, letters = [...(layer ? layerTitle(layer) : layers.length > 1 ? "All layers" : "")];
  const room = Math.floor(element("losses").clientWidth / LETTER_PIXELS / 1.2);
  const parts = (layer ?? data).peCycles.map(([key, amount]) => ({ key, amount, ...data.losses[key] }));
  return drawShares("losses", parts, letters.slice(0, room).join("") + (letters.length > room ? "…" : ""));
}

function drawCores() {
  const names = data.cores.map((_, core) => `core ${core}`);
  const keys = data.causes.map(({ key }) => key).filter((key) => data.cores.some((core) => core.breakdown[key]));
  element("cores").style.height = `${8 + 34 * names.length}px`;
  return plot("cores", keys.map((key) => ({
    type: "bar", orientation: "h", name: words(key), marker: { color: color(key) },
    y: names, x: data.cores.map((core) => core.breakdown[key]),
    hovertext: data.cores.map(({ breakdown }) => (
      `${words(key)}: ${count(breakdown[key])} (${percent(breakdown[key] / data.cycles)})`)),
  })), {
    margin: { l: 54, r: 10, t: 4, b: 4 }, barmode: "stack",
    xaxis: { visible: false, fixedrange: true, range: [0, data.cycles] },
    yaxis: { autorange: "reversed", fixedrange: true, ticksuffix: " " },
    meta: { saved: { showlegend: true, width: 800, height: Math.max(34 * names.length, 20 * keys.length + 40) } },
  });
}

function drawRoofline() {
  const { intensity, ridge, achieved, attainable, peak } = data.roofline;
  const left = Math.min(ridge, intensity || ridge) / 8, right = Math.max(ridge, intensity) * 8;
  const floor = left * peak / ridge, narrow = element("roofline").clientWidth < NARROW_PIXELS;
  const axis = (text, low, high, sparse) => ({
    type: "log", title: { text }, range: [Math.log10(low), Math.log10(high)], fixedrange: true,
    dtick: sparse || high / low > 1e4 ? 1 : "D2", tickformat: ",~g", minorloglabels: "complete", automargin: true,
  });
  const label = (text, x, y, settings) => ({ text, x: Math.log10(x), y: Math.log10(y), showarrow: false, ...settings });
  const annotations = [
    label(`${SEVERAL ? "arrays" : "array"}: ${count(peak)}`, right, peak, { xanchor: "right", yanchor: "bottom" }),
    label(`slope: the bus's ${count(peak / ridge)} bytes a cycle`, left, peak, { xanchor: "left", yanchor: "bottom" }),
  ];
  if (achieved) {
    // The label lies under the point, on the side that has more room.
    const text = `<b>${achieved.toFixed(1)}</b>, ${percent(achieved / attainable)} of the roof`;
    const along = Math.log(intensity / left) / Math.log(right / left);
    const xanchor = along > 0.7 ? "right" : along > 0.45 && narrow ? "center" : "left";
    annotations.push(label(text, intensity, achieved, { xanchor, yanchor: "top", yshift: -7 }));
  }
  return plot("roofline", [
    { x: [left, ridge, right], y: [floor, peak, peak], mode: "lines", line: { color: color("ink") } },
    {
      x: [intensity], y: [achieved], mode: "markers", marker: { size: 11, color: color("blue") },
      hovertext: [`${intensity.toFixed(2)} MACs a byte, ${achieved.toFixed(2)} a cycle`],
    },
  ], {
    margin: { l: 58, r: 22, t: 4, b: 42 }, annotations,
    xaxis: axis("MACs a byte of the busier bus direction", left, right, narrow),
    yaxis: axis("MACs a cycle", Math.min(floor, achieved / 2 || floor), peak * 2),
  });
}
