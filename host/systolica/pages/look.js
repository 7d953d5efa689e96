// What every page's script starts with: its data, its theme and its tooltip.

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);

const count = new Intl.NumberFormat("en-US").format;
const percent = (share) => `${(100 * share).toFixed(1)}%`;

// A new element. Strings among its children stay text.
function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A colour of the style sheet, as the present theme has it.
const colors = new Map();
function color(name, opacity = 1) {
  if (!colors.has(name)) {
    const sample = document.body.appendChild(make("i", { style: `color: var(--${name})` }));
    colors.set(name, getComputedStyle(sample).color.match(/[\d.]+/g).slice(0, 3).join(", "));
    sample.remove();
  }
  return `rgba(${colors.get(name)}, ${opacity})`;
}

// Draws now, and again whenever the theme or the window's width changes.
const drawings = [];
function keepDrawn(draw) {
  drawings.push(draw);
  return draw();
}

function redraw() {
  colors.clear();
  drawings.forEach((draw) => draw());
}

let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) redraw();
  drawnWidth = innerWidth;
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
element("theme").addEventListener("change", ({ target }) => {
  document.documentElement.style.colorScheme = target.value;
  redraw();
});

// Lines of plain text beside the pointer, and always within the window.
function showTooltip(text, { clientX, clientY }) {
  const tooltip = Object.assign(element("tooltip"), { textContent: text, hidden: false });
  const gap = 14, margin = 8, { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = Math.min(clientX + gap, document.documentElement.clientWidth - width - margin);
  const top = clientY + gap + height < innerHeight ? clientY + gap : clientY - gap - height;
  Object.assign(tooltip.style, { left: `${Math.max(left, margin)}px`, top: `${Math.max(top, margin)}px` });
}

const hideTooltip = () => { element("tooltip").hidden = true; };
addEventListener("scroll", hideTooltip);
addEventListener("keydown", hideTooltip);
