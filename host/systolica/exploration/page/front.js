// Cycles against the cost that the reader chooses.

const MOST_LABELS = 40;
const KINDS = [
  ["Over budget", "orange", (point) => !point.allowed],
  ["Beaten", "grey", (point) => point.allowed && !point.pareto],
  ["On the front", "blue", (point) => point.pareto],
];

// For each latency, the points that no cheaper one matches.
function staircases(points, cost) {
  const allowed = points.filter((point) => point.allowed);
  allowed.sort((a, b) => cost(a) - cost(b) || a.cycles - b.cycles);
  const stairs = new Map();
  for (const point of allowed) {
    const steps = stairs.get(point.latency) ?? [];
    if (!steps.length || point.cycles < steps.at(-1).cycles) stairs.set(point.latency, [...steps, point]);
  }
  return [...stairs.values()];
}

function draw() {
  const choice = element("axis").selectedOptions[0];
  const cost = (point) => point.costs[choice.value];
  const points = data.points.filter((point) => cost(point) !== null);
  const place = (some) => ({ x: some.map(cost), y: some.map((point) => point.cycles) });
  const stairs = staircases(points, cost);

  const lines = stairs.map((steps) => ({
    ...place(steps), mode: stairs.flat().length > MOST_LABELS ? "lines" : "lines+text",
    text: steps.map((point) => `#${point.number}  `), textposition: "bottom left", cliponaxis: false,
    line: { shape: "hv", color: color("blue"), width: 1 }, showlegend: false,
  }));
  const markers = KINDS.flatMap(([kind, hue, belongs]) => [false, true].map((measured) => {
    const some = points.filter((point) => belongs(point) && point.measured === measured);
    const source = measured ? "measured" : "predicted";
    return {
      ...place(some), mode: "markers", name: `${kind}, ${source}`,
      marker: { color: color(hue), size: 10, symbol: measured ? "circle" : "circle-open" },
      customdata: some.map((point) => point.number),
      hovertext: some.map((point) => `${point.name}\n${count(point.cycles)} cycles, ${source}`
        + `\n${choice.text}: ${count(cost(point))}`),
    };
  }));
  // Logarithmic where the values differ by a large ratio, and none is 0.
  const axis = (text, values) => {
    const least = Math.min(...values), ratio = Math.max(...values) / least;
    const log = { type: "log", dtick: ratio > 1000 ? 1 : "D2", minorloglabels: "complete" };
    return { title: { text }, tickformat: "~s", ...(least > 0 && ratio >= 8 ? log : { type: "linear" }) };
  };
  const { x, y } = place(points);
  return plot("front", [...lines, ...markers], {
    showlegend: true, legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    margin: { l: 64, r: 14, t: 30, b: 46 },
    xaxis: axis(choice.text, x), yaxis: axis("Cycles", y),
  });
}

await keepDrawn(draw);
element("axis").addEventListener("change", draw);
element("front").on("plotly_click", ({ points }) => { location.hash = `point-${points[0].customdata}`; });
