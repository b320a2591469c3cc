// The report's table of queries: sorted, filtered and shown a page at a time.
const PAGE = 10;
const overview = JSON.parse(byId("overview").textContent);
const { legend } = overview;
const choices = legend.shown.slice(1);
const collator = new Intl.Collator("en", { numeric: true });

// The address, with a default for whatever it lacks or gets wrong.
function view() {
  const asked = addressState();
  return {
    ...asked,
    column: choices.find((column) => legend.columns[column] === asked.policy) ?? overview.policy,
    measure: Object.hasOwn(overview.measures, asked.measure) ? asked.measure : "rbo",
    sort: ["query", "term", "policy"].includes(asked.sort) ? asked.sort : null,
    descending: asked.order === "descending",
  };
}

// Positions of the queries, most changed first under the chosen policy.
function byChange(column) {
  const rbo = (position) => overview.queries[position].values.rbo[column];
  return overview.worst.toSorted((first, second) => rbo(first) - rbo(second));
}

function visibleQueries({ column, measure, sort, descending, filter = "", changed }) {
  const words = filter.toLowerCase().split(/\s+/);
  const positions = byChange(column).filter((position) => {
    const query = overview.queries[position];
    const searched = `${query.id} ${query.text} ${query.terms[column]?.[0] ?? ""}`.toLowerCase();
    return (!changed || query.changed.includes(column)) && words.every((word) => searched.includes(word));
  });
  const key = ({ id, terms, values }) => ({ query: id, term: terms[column]?.[0], policy: values[measure]?.[column] })[sort] ?? null;
  return !sort ? positions : positions.sort((first, second) => {
    const [a, b] = [first, second].map((position) => key(overview.queries[position]));
    if (a === null || b === null) return (a === null) - (b === null);
    return (descending ? -1 : 1) * (typeof a === "string" ? collator.compare(a, b) : a - b);
  });
}

function measureCell(query, column, { measure, column: chosen }) {
  const value = query.values[measure]?.[column];
  const cell = (style, ...content) => html("td", { class: `${style} ${column === chosen ? "chosen" : ""}` }, content);
  if (value === undefined) return cell("muted", "unjudged");
  if (overview.measures[measure].gain) return cell(value > 0 ? "good" : value < 0 ? "bad" : "muted", value ? signed(value) : "0");
  const bar = svg("svg", { width: 40, height: 6, "aria-hidden": true }, svg("rect", { width: 40 * Math.max(value, 0), height: 6 }));
  return cell(value < 1 ? series(legend, column) : "muted", value < 1 && bar, html("span", { class: "figure" }, ratio(value)));
}

function queryRow(position, state, current) {
  const query = overview.queries[position];
  const term = query.terms[state.column];
  const link = {
    href: addressOf({ ...addressState(), query: query.id, policy: legend.columns[state.column] }),
    title: shorten(`${query.id}: ${query.text}`, 500),
    "aria-current": position === current && "true",
  };
  return html("tr", {},
    html("td", { class: "label" }, html("a", link,
      query.id !== query.text && html("bdi", { class: "muted clip id" }, query.id),
      html("bdi", { class: "clip text" }, shorten(query.text, 300)))),
    html("td", { class: "label" }, term && termChip(...term)),
    choices.map((column) => measureCell(query, column, state)));
}

function drawTable(state, current) {
  const positions = visibleQueries(state);
  const last = Math.max(Math.ceil(positions.length / PAGE), 1);
  const page = Math.min(Math.max(parseInt(state.page) || 1, 1), last);
  const start = (page - 1) * PAGE;
  const rows = positions.slice(start, start + PAGE).map((position) => queryRow(position, state, current));
  document.querySelector("#queries tbody").replaceChildren(...rows);
  for (const header of document.querySelectorAll("#queries th")) {
    const { sort, column } = header.dataset;
    const chosen = Number(column) === state.column;
    header.classList.toggle("chosen", chosen);
    header.ariaSort = sort === state.sort && (chosen || !column) ? (state.descending ? "descending" : "ascending") : null;
  }
  byId("count").textContent = rows.length
    ? `${start + 1}–${start + rows.length} of ${positions.length.toLocaleString("en")}${state.sort ? "" : ", most changed first"}`
    : "No query matches the filter.";
  byId("filter").value = state.filter ?? "";
  byId("changed").checked = Boolean(state.changed);
  byId("measure").value = state.measure;
  Object.assign(byId("page"), { value: page, max: last });
  byId("last").textContent = last.toLocaleString("en");
  // A button that is really disabled would drop the keyboard's focus.
  byId("earlier").ariaDisabled = page === 1;
  byId("later").ariaDisabled = page === last;
  byId("pages").hidden = last === 1;
}

// `change` is called with the keys of the address that a control sets.
function setUpTable(change) {
  const header = (sort, label, column) => html("th", {
    scope: "col", class: column ? series(legend, column) : "label", "data-sort": sort, "data-column": column,
  }, html("button", { click({ target }) {
    const order = target.parentElement.ariaSort === "ascending" && "descending";
    change({ sort, order, page: null, ...(column && { policy: legend.columns[column] }) });
  } }, label));
  document.querySelector("#queries thead").append(html("tr", {},
    header("query", "query"), header("term", "deciding term"),
    choices.map((column) => header("policy", legend.columns[column], column))));
  fill(byId("measure"), { change: ({ target }) => change({ measure: target.value, page: null }) },
    Object.entries(overview.measures).map(([value, { label }]) => html("option", { value }, label)));
  byId("filter").oninput = ({ target }) => change({ filter: target.value, page: null });
  byId("changed").onchange = ({ target }) => change({ changed: target.checked, page: null });
  byId("page").onchange = ({ target }) => change({ page: target.value });
  for (const [id, step] of [["earlier", -1], ["later", 1]]) {
    byId(id).onclick = ({ target }) => target.ariaDisabled === "true" || change({ page: byId("page").valueAsNumber + step });
  }
}
