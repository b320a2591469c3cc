// Figures are drawn at the width that they are shown at, so their text keeps its size.
const FIGURE_HEIGHT = 290;
const CHARACTER_WIDTH = 6.6;
const RANKS_DRAWN = 20;

const scale = (low, high, start, end) => (value) => start + ((value - low) / (high - low)) * (end - start);

function figure(caption, draw, ...footer) {
  const canvas = html("div");
  let drawnAt = 0;
  new ResizeObserver(([{ contentRect: { width } }]) => {
    if (width && width !== drawnAt) requestAnimationFrame(() => canvas.replaceChildren(draw(width)));
    drawnAt = width;
  }).observe(canvas);
  canvas.style.minHeight = `${FIGURE_HEIGHT}px`;
  return html("figure", { class: "card" }, html("figcaption", {}, caption), canvas, footer);
}

function idfFigure(query, column) {
  const deciding = query.terms[query.diffs[column].term];
  const fields = [...new Set([deciding ?? [], query.terms].flat().map((term) => term.field))]
    .filter((field) => overview.curves.some((curve) => curve.field === field));
  if (!fields.length) return null;
  const legend = html("p", { class: "row legend muted" });
  const forField = (field) => {
    const curves = overview.curves.filter((curve) => curve.field === field);
    const terms = query.terms.filter((term) => term.field === field)
      .sort((a, b) => (b === deciding) - (a === deciding) || b.share - a.share);
    legend.replaceChildren(...curves.map(legendEntry));
    return figure("IDF by the share of documents that hold a term",
      (width) => drawIdf(curves, terms, width), legend);
  };
  let shown = forField(fields[0]);
  if (fields.length > 1) {
    const picker = html("select", { "aria-label": "Field", change() {
      const next = forField(picker.value);
      shown.replaceWith((shown = next));
      next.append(picker);
      picker.focus();
    } }, fields.map((field) => html("option", { value: field }, field)));
    shown.append(picker);
  }
  return shown;
}

const legendEntry = ({ column }) =>
  html("span", { class: series(column) },
    svg("svg", { width: 22, height: 4, "aria-hidden": true }, svg("path", { class: "curve", d: "M0 2H22" })),
    overview.columns[column]);

function drawIdf(curves, terms, width) {
  const values = terms.flatMap((term) => curves.map(({ column }) => term.idf[column]));
  const [least, most] = [Math.min(-2, ...values), Math.max(3, ...values)];
  const step = 2 ** Math.ceil(Math.log2((most - least) / 8));
  const [low, high] = [Math.floor(least / step - 0.2) * step, Math.ceil(most / step + 0.2) * step];
  const [left, right, top, bottom] = [30, width - 16, 12, FIGURE_HEIGHT - 24];
  const [x, y] = [scale(0, 1, left + 6, right), scale(low, high, bottom, top)];
  const ticks = Array.from({ length: Math.round((high - low) / step) + 1 }, (_, at) => low + at * step);
  const taken = [];

  function termMark(term) {
    const heights = curves.map(({ column }) => y(term.idf[column]));
    const label = shorten(term.label, 22);
    const [at, length] = [x(term.share), label.length * CHARACTER_WIDTH + 4];
    const box = { x: at + length + 8 > width ? at - length - 4 : at + 7, y: Math.min(...heights) - 5, length };
    const free = taken.every((other) =>
      Math.abs(other.y - box.y) > 12 || other.x > box.x + length || box.x > other.x + other.length);
    if (free) taken.push(box);
    return svg("g", { class: term.saturated && "saturated" },
      svg("title", {}, `${term.label}: in ${term.percent} of documents`),
      svg("line", { class: "stem", x1: at, x2: at, y1: Math.min(...heights), y2: Math.max(...heights) }),
      curves.map(({ column }, index) =>
        svg("circle", { class: `dot ${series(column)}`, cx: at, cy: heights[index], r: 4.5 })),
      free && svg("text", { class: "name", x: box.x, y: box.y }, label));
  }

  const label = "Each policy's IDF curve, with the query's terms. The term table has the same figures.";
  return svg("svg", { width, height: FIGURE_HEIGHT, role: "img", "aria-label": label },
    svg("clipPath", { id: "plot" }, svg("rect", { x: left, y: top, width: right - left, height: bottom - top })),
    svg("rect", { class: "zone", x: x(0.5), y: top, width: right - x(0.5), height: bottom - top }),
    ticks.map((tick) => [
      svg("line", { class: tick ? "grid" : "zero", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, String(tick))]),
    svg("text", { x: right - 6, y: top + 15, "text-anchor": "end" }, "saturated"),
    [0, 25, 50, 75, 100].map((share) =>
      svg("text", { x: x(share / 100), y: bottom + 17, "text-anchor": "middle" }, `${share}%`)),
    curves.map(({ column, points }) => svg("polyline", {
      class: `curve ${series(column)}`,
      "clip-path": "url(#plot)",
      points: points.map(([share, idf]) => `${x(share)},${y(idf)}`).join(" "),
    })),
    terms.map(termMark));
}

function rankFigure(query, column) {
  return figure("Each document's rank across the policies", (width) => drawRanks(query, column, width),
    html("p", { class: "legend muted" },
      html("span", { class: "good" }, "Rises"), " and ", html("span", { class: "bad" }, "falls"),
      ` under ${overview.columns[column]}. A grey bar is a tie.`));
}

function drawRanks(query, selected, width) {
  // The chosen policy stands next to the engine, so the coloured slopes are its moves.
  const columns = [...new Set([overview.shown[0], selected, ...overview.shown])];
  const tops = columns.map((column) => query.top[column].slice(0, RANKS_DRAWN));
  const depth = Math.max(...tops.map((top) => top.length));
  const height = Math.max(FIGURE_HEIGHT, depth * 16 + 70);
  const labelWidth = Math.min(width * 0.32, 190);
  const x = scale(0, columns.length - 1, labelWidth + 30, width - 30);
  const y = scale(0, depth + 0.4, 38, height - 16);
  const below = y(depth + 0.4);
  const room = (x(1) - x(0)) / CHARACTER_WIDTH;

  function track(position) {
    const hit = query.documents[position];
    const points = tops.map((top, at) => [x(at), top.includes(position) ? y(top.indexOf(position)) : below]);
    const slopes = points.slice(1).map(([px, py], at) => {
      const [[fromX, fromY], middle] = [points[at], (px + points[at][0]) / 2];
      const d = `M${fromX} ${fromY}C${middle} ${fromY} ${middle} ${py} ${px} ${py}`;
      return (fromY !== below || py !== below) && svg("path", { d, class: at > 0 && "beyond" });
    });
    const ranks = columns.map((column) => `${overview.columns[column]}: ${hit.ranks[column]}`);
    return svg("g", { class: `track ${query.diffs[selected].moves[position]?.kind ?? "still"}` },
      svg("title", {}, [hit.title || hit.id, ...ranks].join("\n")),
      slopes,
      points.map(([cx, cy]) => svg("circle", { cx, cy, r: 3.5 })),
      points[0][1] !== below && svg("text", { x: 22, y: points[0][1] + 4 },
        shorten(hit.title || hit.id, Math.floor(labelWidth / CHARACTER_WIDTH))));
  }

  const ties = (top, at) => top.map((position, rank) => {
    const text = (other) => query.documents[other]?.ranks[columns[at]];
    return text(position) === text(top[rank + 1]) &&
      svg("line", { class: "tie", x1: x(at), x2: x(at), y1: y(rank), y2: y(rank + 1) });
  });

  const label = "Each document's rank under each policy. The lists below have the same ranks.";
  return svg("svg", { width, height, role: "img", "aria-label": label },
    svg("rect", { class: "band", x: 0, y: below - 11, width, height: 22, rx: 5 }),
    svg("text", { x: 6, y: below + 4 }, `not in the top ${depth}`),
    Array.from({ length: depth }, (_, rank) =>
      svg("text", { x: 14, y: y(rank) + 4, "text-anchor": "end" }, String(rank + 1))),
    columns.map((column, at) => svg("text", {
      class: `column ${series(column)}`, y: 20,
      ...(at === columns.length - 1 && overview.columns[column].length > 8
        ? { x: width, "text-anchor": "end" } : { x: x(at), "text-anchor": "middle" }),
    }, svg("title", {}, overview.columns[column]), shorten(overview.columns[column], Math.min(Math.floor(room), 16)))),
    tops.map(ties),
    [...new Set(tops.flat())].map(track));
}
