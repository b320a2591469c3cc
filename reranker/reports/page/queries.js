// The query table: sorted, filtered and shown a page at a time.
const PAGE = 10;
const view = { measure: "rbo", sort: null, descending: false, page: 0, current: null };
const control = (id) => document.getElementById(id);
const collator = new Intl.Collator("en", { numeric: true });

function sortValue(query) {
  if (view.sort === "query") return query.id;
  if (view.sort === "term") return query.term || null;
  return query.values[view.measure]?.[view.sort] ?? null;
}

function visibleQueries() {
  const words = control("filter").value.toLowerCase().split(/\s+/);
  const positions = overview.worst.filter((position) => {
    const { id, text, term, changed } = overview.queries[position];
    const searched = `${id} ${text} ${term}`.toLowerCase();
    return (changed || !control("changed").checked) && words.every((word) => searched.includes(word));
  });
  if (view.sort === null) return positions;
  return positions.sort((first, second) => {
    const [a, b] = [first, second].map((position) => sortValue(overview.queries[position]));
    if (a === null || b === null) return (a === null) - (b === null);
    return (view.descending ? -1 : 1) * (typeof a === "string" ? collator.compare(a, b) : a - b);
  });
}

function measureCell(query, column) {
  const value = query.values[view.measure]?.[column];
  if (value === undefined) return html("td", { class: "muted" }, "unjudged");
  if (overview.measures[view.measure].gain) {
    return html("td", { class: value > 0 ? "good" : value < 0 ? "bad" : "muted" }, value ? signed(value) : "0");
  }
  return html("td", { class: value < 1 ? series(column) : "muted" },
    value < 1 && svg("svg", { width: 40, height: 6, "aria-hidden": true },
      svg("rect", { width: 40 * Math.max(value, 0), height: 6 })),
    ratio(value));
}

function drawRows() {
  const positions = visibleQueries();
  const start = view.page * PAGE;
  const page = positions.slice(start, start + PAGE);
  document.querySelector("#queries tbody").replaceChildren(...page.map((position) => {
    const query = overview.queries[position];
    const link = { class: "clip", href: `#query=${position}`, title: shorten(query.text, 500), click() {
      if (location.hash === link.href) showQuery();
    } };
    return html("tr", {},
      html("td", { class: "label" }, html("a", link,
        query.id !== query.text && html("bdi", { class: "muted" }, `${shorten(query.id, 24)} `), shorten(query.text, 200))),
      html("td", { class: "label" }, query.term && termChip(query.term, query.saturated)),
      overview.shown.slice(1).map((column) => measureCell(query, column)));
  }));
  markCurrent(view.current);
  control("count").textContent = page.length
    ? `${start + 1}–${start + page.length} of ${positions.length.toLocaleString("en")}${view.sort === null ? ", most changed first" : ""}`
    : "No query matches the filter.";
  control("earlier").disabled = view.page === 0;
  control("later").disabled = start + PAGE >= positions.length;
  control("earlier").hidden = control("later").hidden = positions.length <= PAGE;
}

function markCurrent(position) {
  view.current = position;
  for (const link of document.querySelectorAll("#queries tbody a")) {
    link.ariaCurrent = link.hash === `#query=${position}` ? "true" : null;
  }
}

function update(change) {
  Object.assign(view, { page: 0 }, change);
  drawRows();
}

function sortHeader(key, label) {
  const header = html("th", { scope: "col", class: typeof key === "string" && "label" },
    html("button", { click() {
      update({ sort: key, descending: view.sort === key && !view.descending });
      for (const other of header.parentElement.children) other.ariaSort = null;
      header.ariaSort = view.descending ? "descending" : "ascending";
    } }, label));
  return header;
}

if (overview.queries.length) {
  document.querySelector("#queries thead").append(html("tr", {},
    sortHeader("query", "query"), sortHeader("term", "deciding term"),
    overview.shown.slice(1).map((column) => sortHeader(column, overview.columns[column]))));
  fill(control("measure"), { change: (event) => update({ measure: event.target.value }) },
    Object.entries(overview.measures).map(([value, { label }]) => html("option", { value }, label)));
  fill(control("filter"), { input: () => update({}) }, []);
  fill(control("changed"), { change: () => update({}) }, []);
  fill(control("earlier"), { click: () => update({ page: view.page - 1 }) }, []);
  fill(control("later"), { click: () => update({ page: view.page + 1 }) }, []);
  addEventListener("hashchange", showQuery);
  drawRows();
  showQuery();
}
