// What the reader can change: the cycles in view, the core, and the cycle whose PEs are shown.

const FRAME_MILLISECONDS = 70, FEWEST_CYCLES = 8;
const slider = element("cycle");
let view = [0, data.cycles], player = null;

function showCycle(index = slider.valueAsNumber) {
  slider.value = index;
  element("readout").textContent = describeCycle(slider.valueAsNumber);
  moveCursor(view, slider.valueAsNumber * data.stride);
  return drawArray(slider.valueAsNumber, element("overall").checked);
}

async function showCycles(first, stop) {
  first = Math.max(0, Math.min(Math.floor(first), data.cycles - FEWEST_CYCLES));
  view = [first, Math.min(data.cycles, Math.max(Math.ceil(stop), first + FEWEST_CYCLES))];
  slider.min = Math.floor(view[0] / data.stride);
  slider.max = Math.ceil(view[1] / data.stride) - 1;
  await drawTimeline(view);
  await showCycle();
}

function togglePlaying() {
  const step = () => showCycle(slider.value === slider.max ? slider.min : slider.valueAsNumber + 1);
  player = player ? clearInterval(player) : setInterval(step, FRAME_MILLISECONDS);
  element("play").textContent = player ? "Pause" : "Play";
}

const timeline = element("timeline");
timeline.style.position = "relative";
await Promise.all([showCycles(0, data.cycles), drawBreakdown(), drawRoofline(), SEVERAL && drawCores()]);
drawLegend();
// Open on the first wavefront, part of the way across the array.
const opening = data.runs.find((run) => run.span) ?? data.runs[0];
const crossed = Math.floor(Math.min(opening.fill, 0.6 * (data.rows + data.cols - 2)));
await showCycle(Math.floor((opening.start + opening.lead + crossed) / data.stride));

slider.addEventListener("input", () => showCycle());
element("overall").addEventListener("change", () => showCycle());
element("core")?.addEventListener("change", ({ target }) => {
  shownCore = Number(target.value);
  showCycles(...view);
});
element("play").addEventListener("click", togglePlaying);
timeline.on("plotly_relayout", (change) => {
  if (Object.keys(change).some((key) => key.startsWith("xaxis.range"))) {
    showCycles(...timeline.layout.xaxis.range);
  }
});
timeline.on("plotly_doubleclick", () => showCycles(0, data.cycles));
timeline.on("plotly_click", ({ event }) => {
  const { left, width } = timeline.querySelector(".nsewdrag").getBoundingClientRect();
  const cycle = view[0] + (event.clientX - left) / width * (view[1] - view[0]);
  showCycle(Math.floor(cycle / data.stride));
});
