// Changing what is chosen, and showing it.

const FEWEST_CYCLES = 8, VISIBLE_PIXELS = 12;
const layerRows = [...document.querySelectorAll("#layers [data-layer]")];

function showCycle() {
  const [first, stop] = chosen.view;
  Object.assign(element("cycle"), { min: first, max: stop - 1, value: chosen.cycle });
  element("cycle-number").value = chosen.cycle;
  writeReadout();
  placeMarks();
  return drawArray();
}

// Shows some cycles, as far as they exist, and keeps the chosen cycle among them.
async function chooseView(first, stop, cycle = chosen.cycle) {
  const length = Math.min(Math.max(Math.round(stop - first), FEWEST_CYCLES), data.cycles);
  first = clamp(Math.round(first), 0, data.cycles - length);
  chosen.view = [first, first + length];
  chosen.cycle = clamp(cycle, first, first + length - 1);
  drawTimeline();
  await showCycle();
  element("view").textContent = `Cycles ${count(chosen.view[0])} to ${count(chosen.view[1] - 1)}`;
}

// The view moves only if the cycle is outside it.
function chooseCycle(cycle) {
  const [first, stop] = chosen.view, half = (stop - first) / 2;
  chosen.cycle = clamp(Math.round(cycle), 0, data.cycles - 1);
  return first <= chosen.cycle && chosen.cycle < stop ? showCycle() : chooseView(chosen.cycle - half, chosen.cycle + half);
}

// The chosen cycle stays where it is on the screen.
function zoom(factor) {
  const { cycle, view: [first, stop] } = chosen;
  const length = Math.max((stop - first) * factor, FEWEST_CYCLES), start = cycle - (cycle - first) * length / (stop - first);
  return chooseView(start, start + length);
}

// Without a layer, it shows all cycles.
function chooseLayer(layer) {
  chosen.layer = layer;
  for (const row of layerRows) row.ariaCurrent = layers[row.dataset.layer] === layer;
  drawLosses();
  return layer ? chooseView(layer.start, layer.stop, layer.start) : chooseView(0, data.cycles);
}

function chooseCore(core) {
  chosen.core = core;
  if (SEVERAL) element("core").value = core;
}

function chooseCommand(command) {
  chosen.command = command;
  chooseCore(command.core);
  writeCommand();
}

// The view changes only if the command is outside it, or too small to see.
function goToCommand(command) {
  const { start, stop } = command, length = Math.max(stop - start, 1);
  const isSeen = start >= chosen.view[0] && stop <= chosen.view[1] && length * pixelsPerCycle() >= VISIBLE_PIXELS;
  chooseCommand(command);
  return chooseView(...(isSeen ? chosen.view : [start - 3 * length, stop + 3 * length]), start);
}

// The link itself is about to be replaced, so the focus goes to where it led.
function followLink(number) {
  element("command").focus({ preventScroll: true });
  return goToCommand(numbered.get(number));
}

// The next or the previous command in program order.
function stepCommand(direction) {
  const next = commands[chosen.command ? commands.indexOf(chosen.command) + direction : 0];
  return next && goToCommand(next);
}

// The start of the matrix engine's next or previous gap.
function stepGap(direction) {
  const lane = gapLanes[chosen.core][MATRIX.code], { cycle } = chosen;
  const gap = direction > 0 ? lane.find(({ start }) => start > cycle) : lane.findLast(({ start }) => start < cycle);
  return gap && chooseCycle(gap.start);
}

// Returns whether there was a command to go to.
function goToBlocker(gap) {
  const blocker = numbered.get(gap?.blocker);
  if (blocker) goToCommand(blocker);
  return Boolean(blocker);
}
