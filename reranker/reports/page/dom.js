// Elements are built from text nodes only, so nothing from a document or a query is read as markup.
const overview = JSON.parse(document.getElementById("overview").textContent);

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

const series = (column) => `series-${overview.series[column]}`;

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

function table(caption, header, rows) {
  const cell = (tag) => (content, at) => html(tag, { class: at === 0 && "label" }, content);
  return html("table", {},
    caption && html("caption", {}, caption),
    html("thead", {}, html("tr", {}, header.map(cell("th")))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map(cell("td"))))));
}

// Each query is stored deflated and is read only when shown, so a long report opens at once.
function loadQuery(position) {
  const packed = atob(document.getElementById(`query-${position}`).textContent);
  const bytes = Uint8Array.from(packed, (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}
