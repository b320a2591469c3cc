// The report: keeps the table and the open query in step with the address.
let drawn = {};

// Each query is stored deflated and is read only when shown, so a long report opens at once.
function loadQuery(position) {
  const packed = atob(byId(`query-${position}`).textContent);
  const bytes = Uint8Array.from(packed, (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const policyPicker = (name) => html("fieldset", { class: "row", "aria-label": "Policy" }, choices.map((column) =>
  html("label", { class: `choice ${series(legend, column)}` },
    html("input", { type: "radio", name, value: column, change() {
      // The picker beside a query keeps that query open, though another may now be the most changed.
      change({ policy: legend.columns[column], ...(name === "detail" && { query: overview.queries[drawn.position].id }) });
    } }), legend.columns[column])));

function policyView(query, column) {
  if (!query.documents.length) return html("p", {}, "No document matches.");
  return [
    tally(query, column),
    html("div", { class: "pair" }, idfFigure(query, column), rankFigure(query, column)),
    noteList(query.notes),
    html("div", { class: "pair" }, query.terms.length > 0 && termTable(query), namedTable(query)),
    hitLists(query, column),
  ];
}

async function drawQuery(position, column, missing) {
  if (drawn.position === position && drawn.column === column && drawn.missing === missing) return;
  const asked = (drawn = { position, column, missing });
  const query = { ...legend, ...(await loadQuery(position)) };
  if (asked !== drawn) return;
  const { id, text } = overview.queries[position];
  const heading = [id !== text && html("bdi", { class: "muted clip id", title: id }, id), html("bdi", {}, text)];
  document.querySelector("#detail h2").replaceChildren(...heading.filter(Boolean));
  const warning = missing && noteList([{ text: `No query has the id \`${missing}\`, so this is the most changed one.`, warning: true }]);
  byId("detail").lastChild.replaceWith(html("div", { class: "stack" }, warning || null, policyView(query, column)));
}

async function draw() {
  const state = view();
  const linked = overview.queries.findIndex(({ id }) => id === state.query);
  const position = linked < 0 ? byChange(state.column)[0] : linked;
  drawTable(state, position);
  for (const radio of document.querySelectorAll(".choice input")) radio.checked = Number(radio.value) === state.column;
  await drawQuery(position, state.column, linked < 0 && state.query);
}

function change(keys) {
  history.replaceState(null, "", addressOf({ ...addressState(), ...keys }));
  draw();
}

async function open() {
  await draw();
  if (!addressState().query) return;
  document.querySelector("#detail h2").focus({ preventScroll: true });
  byId("detail").scrollIntoView();
}

// A link keeps the rest of the state, and works again when the address is already its own.
async function follow(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const keys = Object.fromEntries(new URLSearchParams(link.hash.slice(1)));
  const address = addressOf({ ...addressState(), query: null, ...keys });
  if (address !== location.hash) history.pushState(null, "", address);
  await open();
  if (!keys.query) byId(byId("queries").hidden ? "detail" : "queries").scrollIntoView();
}

if (overview.queries.length) {
  byId("policy").append(policyPicker("table"));
  byId("detail").replaceChildren(html("div", { class: "row" }, html("h2", { tabindex: -1 }), policyPicker("detail")), html("div"));
  setUpTable(change);
  addEventListener("hashchange", open);
  addEventListener("click", follow);
  open();
}
