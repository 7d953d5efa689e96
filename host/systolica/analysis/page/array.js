// A core's PEs as a heat map: in one cycle, or over the whole trace.

const ARRAY_MARGIN = { left: 40, top: 36, bottom: 40 }, ARRAY_PIXELS = 256, SCALE_PIXELS = 200, SCALE_STEPS = 20;

// The colours under the array: a ramp of utilization, or the two states of a cycle.
function arrayScale(overall, middle, top) {
  const left = middle - SCALE_PIXELS / 2, steps = overall ? SCALE_STEPS : 2, step = SCALE_PIXELS / steps;
  const marks = overall ? [[0, "0%"], [0.5, "50% of cycles"], [1, "100%"]] : [[0.25, "idle"], [0.75, "useful MAC"]];
  return [
    box(left, top, SCALE_PIXELS, 8, paint("idle")),
    ...range(steps).map((index) => box(left + index * step, top, step, 8, paint("blue", index / (steps - 1)))),
    ...marks.map(([along, text]) => label(text, left + along * SCALE_PIXELS, top + 18)),
  ];
}

async function drawArray() {
  const { core, cycle } = chosen, { rows, cols } = data, overall = element("overall").checked;
  const shares = overall ? data.cores[core].peMacs.map((row) => row.map((macs) => macs / data.cycles)) : await frameAt(core, cycle);
  if (core !== chosen.core || cycle !== chosen.cycle || overall !== element("overall").checked) return;

  const room = widthOf("array") - ARRAY_MARGIN.left, middle = ARRAY_MARGIN.left + room / 2;
  const pitch = Math.min(room / cols, ARRAY_PIXELS / rows), side = pitch - Math.min(1.5, pitch / 8);
  const left = middle - pitch * cols / 2, { top } = ARRAY_MARGIN, bottom = top + pitch * rows;
  const state = (share) => (overall ? `a useful MAC in ${percent(share)} of the cycles` : share ? "a useful MAC" : "idle");
  const pes = shares.flatMap((each, row) => each.flatMap((share, col) => {
    const place = [left + col * pitch, top + row * pitch, side, side];
    const pe = box(...place, { class: "pe", ...paint("blue", share) });
    return [box(...place, paint("idle")), withTooltip(pe, `Row ${row}, column ${col}: ${state(share)}`)];
  }));
  const ticks = (size) => range(size).filter((index) => index % Math.ceil(30 / pitch) === 0);
  chart("array", bottom + ARRAY_MARGIN.bottom, [
    shape("g", {}, ...pes), ...arrayScale(overall, middle, bottom + 10),
    label("column (N)", middle, 8), uprightLabel(`row (${data.rowAxis})`, left - 32, (top + bottom) / 2),
    ...ticks(cols).map((col) => label(col, left + col * pitch + side / 2, top - 9)),
    ...ticks(rows).map((row) => label(row, left - 4, top + row * pitch + side / 2, "end")),
  ]);
}
