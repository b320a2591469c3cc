// What is said of one query besides its figures and lists. A query holds its legend's keys too.
const TERMS_SHOWN = 6;

function termTable(query) {
  const deciding = new Set(Object.values(query.diffs).map((diff) => query.terms[diff.term]));
  const terms = query.terms.toSorted((a, b) => deciding.has(b) - deciding.has(a) || b.share - a.share);
  const columns = query.shown.filter((column) => column !== query.indexWide && terms.some(({ idf }) => column in idf));
  const draw = (shown) => table("IDF of the query's terms",
    ["term", "documents", "share", ...columns.map((column) => query.columns[column])],
    shown.map((term) => [termChip(term.label, term.saturated), term.n.toLocaleString("en"), term.percent,
      ...columns.map((column) => (column in term.idf ? significant(term.idf[column]) : ""))]), "folding");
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
  const named = [...query.documents.entries()].filter(([, hit]) => hit.named);
  const link = ([position, hit]) => html("button", { class: "link", title: nameOf(hit), click() {
    const details = [...document.querySelectorAll(`.hit[data-document="${position}"] details`)].at(-1);
    details.open = true;
    details.firstChild.focus({ preventScroll: true });
    details.closest(".hit").scrollIntoView({ block: "center" });
  } }, shorten(hit.id, 30));
  return named.length > 0 && card(table("Ranks of the named documents", ["order", ...named.map(link)],
    query.labels.map((label, column) => [label, ...named.map(([, hit]) => hit.ranks[column])])));
}

function tally(query, column) {
  const { base, moves, agreement: { overlap, rbo, tau }, relevance } = query.diffs[column];
  const kinds = Object.values(moves).map((move) => move.kind);
  const counts = Object.keys(MOVES).filter((kind) => kinds.includes(kind))
    .map((kind) => `${kinds.filter((other) => other === kind).length} ${MOVES[kind].toLowerCase()}`);
  const measure = ([label, before, after]) => html("span", {}, html("span", { class: "muted" }, `${label} `),
    before === after ? before.toFixed(3)
      : html("b", { class: after > before ? "good" : "bad" }, `${before.toFixed(3)} → ${after.toFixed(3)}`));
  return [
    html("p", {}, `${counts.join(", ") || "Nothing moves"} under `, html("code", {}, query.columns[column]),
      base > 0 && [", against ", html("code", {}, query.columns[base])], ". ",
      html("span", { class: "muted" }, `Overlap ${ratio(overlap)}, RBO ${ratio(rbo)}, tau ${ratio(tau)}.`)),
    query.judged && html("p", { class: "row relevance" }, Object.values(relevance).map(measure)),
  ];
}

const noteList = (notes) =>
  html("ul", { class: "notes" }, notes.map((note) => html("li", { class: note.warning && "warning" }, sentence(note.text))));
