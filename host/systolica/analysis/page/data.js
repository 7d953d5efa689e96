// The data that `payload.py` packs, and the colours of its causes.

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

// Element i of each series is cycle i × data.stride.
const series = {};
for (const [name, text] of Object.entries(data.series)) {
  series[name] = new (name === "active" ? Uint16Array : Uint8Array)(await unpack(text));
}
// The core whose engines and PEs are shown, and one of a core's series.
let shownCore = 0;
const ofCore = (name, core = shownCore) => series[`${core}/${name}`];
const SEVERAL = data.cores.length > 1, PES = data.cores.length * data.rows * data.cols;

const commands = JSON.parse(new TextDecoder().decode(await unpack(data.commands)));

const INK = color("ink"), BLUE = "#2b6cb0", ORANGE = color("orange"), PURPLE = color("purple"), EMPTY = color("grid");
const OPTIONS = { responsive: true, displayModeBar: false, showTips: false, doubleClick: "reset" };
const layout = (settings) => ({
  font: { family: "system-ui, sans-serif", size: 12, color: INK },
  paper_bgcolor: color("card"), plot_bgcolor: color("card"), showlegend: false,
  ...settings,
});

// A hue means one thing throughout: what is working, or what is being waited for.
const COLORS = {
  computing: BLUE, working: BLUE, fill: "#4caf82", drain: "#d9c23c",
  waiting_for_load: ORANGE, wait_load: ORANGE, waiting_for_store: PURPLE, wait_store: PURPLE,
  wait_matrix: "#a9cbea", waiting_for_weights: "#e58fb8", weights: "#e58fb8",
  waiting_for_commands: "#6b7785", waiting_for_host: "#9c7355", bus: "#5cc2c7",
  bank_conflict: "#d64545", bank: "#d64545", accumulator_hazard: "#8c2f39", hazard: "#8c2f39",
  waiting_for_vector: "#8fae3b", wait_vector: "#8fae3b",
  waiting_for_barrier: "#0b7a75", barrier: "#0b7a75", waiting_for_other_cores: "#e3d5b8",
  pipeline: "#c3cad3", halted: INK, idle: EMPTY,
};

const words = (key) => key.replaceAll("_", " ");
const wrap = (text) => text.replace(/(.{1,60})(?: |$)/g, "$1<br>").replace(/<br>$/, "");
const range = (length) => Array.from({ length }, (_, index) => index);
