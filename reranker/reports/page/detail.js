// One query: its figures, terms and named documents, and the engine's list beside a policy's.
const TERMS_SHOWN = 6;
const card = (...content) => html("div", { class: "card scroll", tabindex: 0 }, content);

function termTable(query) {
  const deciding = new Set(Object.values(query.diffs).map((diff) => query.terms[diff.term]));
  const terms = query.terms.toSorted((a, b) => deciding.has(b) - deciding.has(a) || b.share - a.share);
  const columns = overview.shown.filter((column) => column !== overview.indexWide);
  const draw = (shown) => table("IDF of the query's terms",
    ["term", "documents", "share", ...columns.map((column) => overview.columns[column])],
    shown.map((term) => [termChip(term.label, term.saturated), term.n.toLocaleString("en"), term.percent,
      ...columns.map((column) => significant(term.idf[column]))]));
  const holder = card(draw(terms.slice(0, TERMS_SHOWN)));
  if (terms.length > TERMS_SHOWN) {
    holder.append(html("button", { class: "muted", click() {
      holder.replaceChildren(draw(terms));
      holder.focus();
    } }, `Show all ${terms.length} terms`));
  }
  return holder;
}

function namedTable(query) {
  const named = query.documents.filter((hit) => hit.named);
  return named.length > 0 && card(table("Ranks of the named documents",
    ["order", ...named.map((hit) => html("span", { title: hit.title }, shorten(hit.id, 30)))],
    overview.labels.map((label, column) => [label, ...named.map((hit) => hit.ranks[column])])));
}

function policyView(query, position, column) {
  const [overlap, rbo, tau] = ["overlap", "rbo", "tau"].map((name) => overview.queries[position].values[name][column]);
  const kinds = Object.values(query.diffs[column].moves).map((move) => move.kind);
  const tally = Object.keys(MOVES).filter((kind) => kinds.includes(kind))
    .map((kind) => `${kinds.filter((other) => other === kind).length} ${kind}`);
  return [
    html("p", {}, `${tally.join(", ") || "Nothing moves"} under `, html("code", {}, overview.columns[column]), ". ",
      html("span", { class: "muted" }, `Overlap ${ratio(overlap)}, RBO ${ratio(rbo)}, tau ${ratio(tau)}.`)),
    html("div", { class: "pair" }, idfFigure(query, column), rankFigure(query, column)),
    html("ul", { class: "notes" }, query.notes.map((note) =>
      html("li", { class: note.warning && "warning" }, sentence(note.text)))),
    html("div", { class: "pair" }, query.terms.length > 0 && termTable(query), namedTable(query)),
    hitLists(query, column),
  ];
}

function queryView(query, position, column) {
  const { id, text } = overview.queries[position];
  const heading = html("h2", { tabindex: -1 }, id !== text && html("bdi", { class: "muted" }, `${id} `), html("bdi", {}, text));
  if (!query.documents.length) return [heading, html("p", {}, "No document matches.")];
  const body = html("div", { class: "stack" }, policyView(query, position, column));
  const choice = (other) => html("label", { class: `choice ${series(other)}` },
    html("input", { type: "radio", name: "policy", checked: other === column && "", change() {
      history.replaceState(null, "", `#query=${position}&policy=${overview.shown.indexOf(other)}`);
      body.replaceChildren();
      fill(body, {}, policyView(query, position, other));
    } }), overview.columns[other]);
  return [
    html("div", { class: "row" }, heading,
      html("fieldset", { class: "row", "aria-label": "Policy" }, overview.shown.slice(1).map(choice))),
    body,
  ];
}

// The address names the query and the policy, so a view can be linked to and Back works.
async function showQuery() {
  const hash = location.hash;
  const asked = new URLSearchParams(hash.slice(1));
  const linked = /^\d+$/.test(asked.get("query")) && Number(asked.get("query")) < overview.queries.length;
  const position = linked ? Number(asked.get("query")) : overview.worst[0];
  const { rbo } = overview.queries[position].values;
  const column = overview.shown.slice(1)[Number(asked.get("policy")) - 1]
    ?? overview.policies.reduce((worst, other) => (rbo[other] < rbo[worst] ? other : worst));
  const query = await loadQuery(position);
  if (hash !== location.hash) return;
  const detail = document.getElementById("detail");
  detail.replaceChildren(...queryView(query, position, column));
  markCurrent(position);
  if (linked) {
    detail.querySelector("h2").focus({ preventScroll: true });
    detail.scrollIntoView();
  }
}
