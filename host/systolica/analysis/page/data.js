// The data that `payload.py` packs, and finding what happens in a cycle.

async function unpack(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

const range = (length) => Array.from({ length }, (_, index) => index);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const words = (key) => key.replaceAll("_", " ");

const unpackJson = async (text) => JSON.parse(new TextDecoder().decode(await unpack(text)));

// Objects from a table that is packed by its columns.
async function unpackTable(text) {
  const columns = Object.entries(await unpackJson(text));
  return columns[0][1].map((_, index) => {
    const row = {};
    for (const [name, values] of columns) row[name] = values[index];
    return row;
  });
}

// Element i of each series is cycle i × data.stride.
const series = Object.fromEntries(await Promise.all(Object.entries(data.series).map(
  async ([name, text]) => [name, new (name === "active" ? Uint16Array : Uint8Array)(await unpack(text))])));
const sampleOf = (cycle) => Math.floor(cycle / data.stride);

const SEVERAL = data.cores.length > 1, CORE_PES = data.rows * data.cols, PES = data.cores.length * CORE_PES;
const [layers, runs] = await Promise.all([data.layers, data.runs].map(unpackJson));

// Every command has a kind and a core. On a page that is over its budget, only some have more.
const [kinds, coreOf] = await Promise.all([data.kinds, data.commandCores].map(
  async (text) => new Uint8Array(await unpack(text))));
const [commands, gaps] = await Promise.all([data.commands, data.gaps].map(unpackTable));
const numbered = new Map(commands.map((command) => [command.number, command]));

// For each core and engine, its stretches in order of time.
function byLane(stretches) {
  const lanes = data.cores.map(() => Object.fromEntries(data.engines.map(({ code }) => [code, []])));
  for (const stretch of stretches) lanes[stretch.core][stretch.engine].push(stretch);
  return lanes;
}
const commandLanes = byLane(commands), gapLanes = byLane(gaps);
const MATRIX = data.engines.find(({ name }) => name === "matrix");

// The place of the first stretch that has not stopped by a cycle.
function firstAfter(stretches, cycle) {
  let low = 0, high = stretches.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (stretches[middle].stop <= cycle) low = middle + 1;
    else high = middle;
  }
  return low;
}

function stretchAt(stretches, cycle) {
  const found = stretches[firstAfter(stretches, cycle)];
  return found?.start <= cycle ? found : undefined;
}

const stretchesIn = (stretches, [first, stop]) => (
  stretches.slice(firstAfter(stretches, first), firstAfter(stretches, stop) + 1).filter(({ start }) => start < stop));

// Which PEs of a core work in a cycle, by row and column. Only the block that has it is unpacked.
let block = {};
async function frameAt(core, cycle) {
  const sample = sampleOf(cycle), text = data.cores[core].frames[Math.floor(sample / data.blockFrames)];
  if (block.text !== text) block = { text, bytes: unpack(text) };
  const bytes = new Uint8Array(await block.bytes), rowBytes = Math.ceil(data.cols / 8);
  const start = (sample % data.blockFrames) * data.rows * rowBytes;
  return range(data.rows).map((row) => range(data.cols).map(
    (col) => (bytes[start + row * rowBytes + (col >> 3)] >> (col & 7)) & 1));
}

// What the reader has chosen: the cycles in view, and one cycle, core, layer and command.
const chosen = { view: [0, data.cycles], cycle: 0, core: 0, layer: undefined, command: undefined };
