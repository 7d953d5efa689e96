// Plotly's charts in the page's theme, with the page's tooltip, and saving them.

// Plotly reads the labels of a chart as markup, so a user's text goes through this.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// Draws or redraws the element with some id, at its size. A trace's `hovertext` is plain text.
async function plot(id, traces, layout, options = {}) {
  const chart = element(id), isNew = !chart.data;
  const axis = { gridcolor: color("grid"), zerolinecolor: color("border"), tickcolor: color("grey") };
  await Plotly.react(chart, traces.map((trace) => ({ hoverinfo: trace.hovertext ? "none" : "skip", ...trace })), {
    template: { layout: { xaxis: axis, yaxis: axis } },
    width: chart.clientWidth, height: chart.clientHeight,
    paper_bgcolor: color("card"), plot_bgcolor: color("card"),
    font: { family: "system-ui, sans-serif", size: 12, color: color("ink") },
    showlegend: false, hovermode: "closest",
    ...layout,
  }, { displayModeBar: false, showTips: false, doubleClick: "reset", ...options });
  if (!isNew) return;
  chart.on("plotly_hover", ({ points: [point], event }) => showTooltip(point.hovertext, event));
  chart.on("plotly_unhover", hideTooltip);
}

for (const button of document.querySelectorAll("[data-saves]")) {
  const id = button.dataset.saves;
  button.addEventListener("click", () => Plotly.downloadImage(id, { format: "svg", filename: id, width: null, height: null }));
}
