// Elements are built from text nodes only, so nothing from a document or a query is read as markup.
const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const series = (legend, column) => `series-${legend.series[column]}`;

const sentence = (text) =>
  text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));

const shorten = (text, length) =>
  text.length > length ? `${[...text].slice(0, Math.max(length - 1, 1)).join("")}…` : text;

const significant = (value, digits = 4) =>
  value === 0 ? "0" : Math.abs(value) >= 10 ** digits ? value.toFixed(0) : value.toPrecision(digits);

const ratio = (value) => (value >= 0.995 && value < 1 ? ">0.99" : value.toFixed(2));

const signed = (value) => (value > 0 ? "+" : "") + value.toFixed(3);

const termChip = (label, saturated) =>
  html("code", { class: saturated ? "term saturated" : "term" }, shorten(label, 60));

const card = (...content) => html("div", { class: "card scroll", tabindex: 0 }, content);

// The address holds a page's whole state, so a view can be reloaded and linked to.
const addressState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const addressOf = (state) => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;

function table(caption, header, rows, style) {
  const heading = (content, at) => html("th", { scope: "col", class: at === 0 && "label" }, content);
  const cell = (content, at) => html("td", at ? { "data-label": header[at].textContent ?? header[at] } : { class: "label" }, content);
  return html("table", { class: style },
    caption && html("caption", {}, caption),
    html("thead", {}, html("tr", {}, header.map(heading))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map(cell)))));
}

// Figures are drawn at the width that they are shown at, so their text keeps its size.
const FIGURE_HEIGHT = 290;

const scale = (low, high, start, end) => (value) => start + ((value - low) / (high - low)) * (end - start);

function figure(caption, draw, ...footer) {
  // The ruler has no height, so drawing does not set off its observer again.
  const [ruler, canvas] = [html("div"), html("div", { style: `min-height: ${FIGURE_HEIGHT}px` })];
  const observer = new ResizeObserver(([{ contentRect: { width } }]) => {
    if (!ruler.isConnected) observer.disconnect();
    else if (width) canvas.replaceChildren(draw(width));
  });
  observer.observe(ruler);
  return html("figure", { class: "card" }, html("figcaption", {}, caption), ruler, canvas, footer);
}

const pen = document.createElement("canvas").getContext("2d");

function labelWidth(text, weight = 400) {
  pen.font = `${weight} 11.5px ${getComputedStyle(document.body).fontFamily}`;
  return pen.measureText(text).width;
}

// As much of a label as fits in so many pixels.
function fitted(text, width, weight) {
  if (labelWidth(text, weight) <= width) return text;
  const characters = [...text].slice(0, Math.max(Math.ceil(width / 2), 1));
  while (characters.length > 1 && labelWidth(`${characters.join("")}…`, weight) > width) characters.pop();
  return `${characters.join("")}…`;
}
