// Each document's rank in every column, joined by lines.
const RANKS_DRAWN = 20;

function rankFigure(query, column) {
  return figure("Each document's rank in each order", (width) => drawRanks(query, column, width),
    html("p", { class: "legend muted" },
      html("span", { class: "good" }, "Rises"), " and ", html("span", { class: "bad" }, "falls"),
      ` under ${query.columns[column]}. A grey bar is a tie.`));
}

function drawRanks(query, selected, width) {
  // The chosen policy stands next to its base, so the coloured slopes are its moves.
  const columns = [...new Set([query.diffs[selected].base, selected, ...query.shown])];
  const tops = columns.map((column) => query.top[column].slice(0, RANKS_DRAWN));
  const depth = Math.max(...tops.map((top) => top.length));
  const height = Math.max(FIGURE_HEIGHT, depth * 16 + 70);
  const titleWidth = Math.min(width * 0.32, 190);
  const x = scale(0, columns.length - 1, titleWidth + 34, width - 30);
  const y = scale(0, depth + 0.4, 38, height - 16);
  const below = y(depth + 0.4);
  const room = Math.min(x(1) - x(0) - 6, 150);

  function track(position) {
    const hit = query.documents[position];
    const points = tops.map((top, at) => [x(at), top.includes(position) ? y(top.indexOf(position)) : below]);
    const slopes = points.slice(1).map(([px, py], at) => {
      const [[fromX, fromY], middle] = [points[at], (px + points[at][0]) / 2];
      const d = `M${fromX} ${fromY}C${middle} ${fromY} ${middle} ${py} ${px} ${py}`;
      return (fromY !== below || py !== below) && svg("path", { d, class: at > 0 && "beyond" });
    });
    const ranks = columns.map((column) => `${query.columns[column]}: ${hit.ranks[column]}`);
    return svg("g", { class: `track ${query.diffs[selected].moves[position]?.kind ?? "still"}` },
      svg("title", {}, [nameOf(hit), ...ranks].join("\n")),
      slopes,
      points.map(([cx, cy]) => svg("circle", { cx, cy, r: 3.5 })),
      points[0][1] !== below && svg("text", { x: 22, y: points[0][1] + 4 }, fitted(nameOf(hit), titleWidth)));
  }

  const ties = (top, at) => top.map((position, rank) => {
    const text = (other) => query.documents[other]?.ranks[columns[at]];
    return text(position) === text(top[rank + 1]) &&
      svg("line", { class: "tie", x1: x(at), x2: x(at), y1: y(rank), y2: y(rank + 1) });
  });

  function heading(column, at) {
    const name = fitted(query.columns[column], at === columns.length - 1 ? Math.min(room, room / 2 + 30) : room, 600);
    const middle = Math.min(x(at), width - labelWidth(name, 600) / 2);
    return svg("text", { class: `column ${series(query, column)}`, x: middle, y: 20, "text-anchor": "middle" },
      svg("title", {}, query.columns[column]), name);
  }

  const label = "Each document's rank under each policy. The lists below have the same ranks.";
  return svg("svg", { width, height, role: "img", "aria-label": label },
    svg("rect", { class: "band", x: 0, y: below - 11, width, height: 22, rx: 5 }),
    svg("text", { x: 6, y: below + 4 }, `not in the top ${depth}`),
    Array.from({ length: depth }, (_, rank) =>
      svg("text", { x: 14, y: y(rank) + 4, "text-anchor": "end" }, String(rank + 1))),
    columns.map(heading),
    tops.map(ties),
    [...new Set(tops.flat())].map(track));
}
