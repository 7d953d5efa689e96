// A core's PEs as a heat map: in one cycle, or over the whole trace.

async function drawArray() {
  const { core, cycle } = chosen, overall = element("overall").checked;
  const z = overall ? data.cores[core].peMacs.map((row) => row.map((macs) => macs / data.cycles)) : await frameAt(core, cycle);
  if (core !== chosen.core || cycle !== chosen.cycle || overall !== element("overall").checked) return;
  const gap = Math.max(data.rows, data.cols) > 32 ? 0.5 : 1.5, [idle, busy] = [color("idle"), color("blue")];
  const axis = (text, size) => ({
    title: { text, standoff: 4 }, dtick: Math.ceil(size / 8), ticks: "", constrain: "domain",
    fixedrange: true, showgrid: false, zeroline: false,
  });
  const scale = overall
    ? { tickvals: [0, 0.5, 1], ticktext: ["0%", "50% of cycles", "100%"] }
    : { tickvals: [0.25, 0.75], ticktext: ["idle", "useful MAC"] };
  const state = (share) => (overall ? `a useful MAC in ${percent(share)} of the cycles` : scale.ticktext[share]);
  await plot("array", [{
    type: "heatmap", z, zmin: 0, zmax: 1, xgap: gap, ygap: gap,
    colorscale: overall ? [[0, idle], [1, busy]] : [[0, idle], [0.5, idle], [0.5, busy], [1, busy]],
    colorbar: { ...scale, orientation: "h", y: 0, yanchor: "top", ypad: 6, len: 0.8, thickness: 8, outlinewidth: 0 },
    hovertext: z.map((shares, row) => shares.map((share, col) => `Row ${row}, column ${col}: ${state(share)}`)),
  }], {
    margin: { l: 40, r: 2, t: 38, b: 40, autoexpand: false },
    xaxis: { ...axis("column (N)", data.cols), side: "top" },
    yaxis: { ...axis(`row (${data.rowAxis})`, data.rows), autorange: "reversed", scaleanchor: "x" },
  });
}
