// Each policy's IDF against the share of documents that hold a term, with the query's terms on it.
const LABEL_HEIGHT = 15;

function idfFigure(query, column) {
  const deciding = query.terms[query.diffs[column].term];
  const fields = [...new Set([deciding ?? [], query.terms].flat().map((term) => term.field))]
    .filter((field) => query.curves.some((curve) => curve.field === field));
  if (!fields.length) return null;
  const legend = html("p", { class: "row legend muted" });
  const forField = (field) => {
    const curves = query.curves.filter((curve) => curve.field === field);
    const terms = query.terms.filter((term) => term.field === field && curves.some(({ column }) => column in term.idf))
      .sort((a, b) => (b === deciding) - (a === deciding) || b.share - a.share);
    legend.replaceChildren(...curves.map(({ column }) => legendEntry(query, column)));
    return figure("IDF by a term's share of documents",
      (width) => drawIdf(query, curves, terms, width), legend);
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

const legendEntry = (query, column) =>
  html("span", { class: series(query, column) },
    svg("svg", { width: 22, height: 4, "aria-hidden": true }, svg("path", { class: "curve", d: "M0 2H22" })),
    query.columns[column]);

function drawIdf(query, curves, terms, width) {
  const columnsOf = (term) => curves.map(({ column }) => column).filter((column) => column in term.idf);
  const values = terms.flatMap((term) => columnsOf(term).map((column) => term.idf[column]));
  const [least, most] = [Math.min(-2, ...values), Math.max(3, ...values)];
  const step = 2 ** Math.ceil(Math.log2((most - least) / 8));
  const [low, high] = [Math.floor(least / step - 0.2) * step, Math.ceil(most / step + 0.2) * step];
  const [left, right, top, bottom] = [30, width - 16, 12, FIGURE_HEIGHT - 24];
  const [x, y] = [scale(0, 1, left + 6, right), scale(low, high, bottom, top)];
  const ticks = Array.from({ length: Math.round((high - low) / step) + 1 }, (_, at) => low + at * step);
  const dots = terms.map((term) => columnsOf(term).map((column) => ({ x: x(term.share), y: y(term.idf[column]) })));
  const taken = dots.flat().map((dot) => ({ x: dot.x - 4, y: dot.y + 4, length: 8 }));

  function termMark(term, at) {
    const heights = dots[at].map((dot) => dot.y);
    const anchor = { x: x(term.share), y: Math.min(...heights) };
    const label = fitted(term.label, 130, 600);
    const box = freePlace(anchor, labelWidth(label, 600), taken, { left, right: width, top: top + 8, bottom });
    taken.push(box);
    const end = { x: Math.min(Math.max(anchor.x, box.x - 2), box.x + box.length + 2), y: box.y - 4 };
    return svg("g", { class: term.saturated && "saturated" },
      svg("title", {}, `${term.label}: in ${term.percent} of documents`),
      Math.hypot(end.x - anchor.x, end.y - anchor.y) > LABEL_HEIGHT &&
        svg("line", { class: "leader", x1: anchor.x, y1: anchor.y, x2: end.x, y2: end.y }),
      svg("line", { class: "stem", x1: anchor.x, x2: anchor.x, y1: anchor.y, y2: Math.max(...heights) }),
      columnsOf(term).map((column, index) =>
        svg("circle", { class: `dot ${series(query, column)}`, cx: anchor.x, cy: heights[index], r: 4.5 })),
      svg("text", { class: "name", x: box.x, y: box.y }, label));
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
      class: `curve ${series(query, column)}`,
      "clip-path": "url(#plot)",
      points: points.map(([share, idf]) => `${x(share)},${y(idf)}`).join(" "),
    })),
    terms.map(termMark));
}

// The place for a label that is nearest to its dot and covers nothing, or else beside the dot.
function freePlace(anchor, length, taken, { left, right, top, bottom }) {
  const places = [];
  for (let y = top + ((anchor.y - 5 - top) % LABEL_HEIGHT); y < bottom; y += LABEL_HEIGHT) {
    for (let gap = 7; gap < right; gap += 16) {
      const distance = Math.hypot(gap, 1.5 * (y - anchor.y + 5));
      places.push({ x: anchor.x + gap, y, length, distance }, { x: anchor.x - gap - length, y, length, distance });
    }
  }
  const inside = places.filter(({ x }) => x >= left && x + length <= right).sort((a, b) => a.distance - b.distance);
  const apart = (a, b) => Math.abs(a.y - b.y) >= LABEL_HEIGHT - 0.5 || a.x > b.x + b.length + 3 || b.x > a.x + a.length + 3;
  return inside.find((place) => taken.every((other) => apart(place, other))) ?? inside[0] ?? places[0];
}
