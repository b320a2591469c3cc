// The live page: sends its state to the server at every change, and draws the newest answer.
const TEXTS = ["index", "query", "field", "size", "policy"];
const SLIDERS = { parameter: 0, k1: 1.2, b: 0.75 }; // where each rests until it is set
const PATIENCE = 200; // milliseconds that a change waits for the reply before it
const opening = JSON.parse(byId("opening").textContent);
let state = {};
let shown = null; // the answer on screen, and the state that it is for
let [sent, settled, waiting, saving] = [0, 0, null, null];

async function ask(action, asked) {
  const given = Object.fromEntries(Object.entries(asked).filter(([, value]) => value));
  const response = await fetch(action, { method: "POST", body: JSON.stringify(given) })
    .catch(() => Promise.reject(new Error("The server does not answer. Is `reranker serve` running?")));
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.reason);
  return reply;
}

// While a slider is dragged, each reply sets off a request for wherever it has got to.
function refresh() {
  byId("results").ariaBusy = true;
  if (settled === sent) send();
  else waiting ??= setTimeout(send, PATIENCE);
}

async function send() {
  clearTimeout(waiting);
  waiting = null;
  const [number, asked] = [++sent, state];
  const ready = asked.index && asked.query?.trim();
  if (ready && !shown) byId("tally").textContent = "Searching…";
  const answer = ready ? await ask("compare", asked).catch((error) => ({ error })) : {};
  if (number < settled) return;
  settled = number;
  if (waiting) send();
  draw(answer, asked);
  byId("results").ariaBusy = settled < sent;
}

function draw(answer, asked) {
  const { query, column, error } = answer;
  shown = query ? { ...answer, asked } : null;
  report(error);
  byId("code").hidden = true;
  for (const button of byId("take").children) button.ariaDisabled = !shown;
  byId("subtitle").textContent = answer.subtitle ?? "";
  const listed = query?.documents.length > 0;
  const nothing = error ? "" : query ? "No document matches." : "Choose an index, and type a query.";
  const place = (id, ...content) => byId(id).replaceChildren(...content.flat().filter(Boolean));
  place("tally", listed ? tally(query, column) : nothing);
  place("figures", listed && idfFigure(query, column));
  reordering(() => place("results", listed && [
    hitLists(query, column), noteList([...query.notes, ...answer.notes]), query.terms.length > 0 && termTable(query)]));
  drawSliders();
}

function report(error) {
  byId("problem").hidden = !error;
  byId("problem").replaceChildren(...sentence(error?.message ?? ""));
}

// Hits keep their open details, and slide from where they were.
function reordering(redraw) {
  const hits = () => [...document.querySelectorAll(".list:last-child .hit")];
  const before = new Map(hits().map((hit) => [hit.dataset.id, { top: hit.offsetTop, open: hit.querySelector("details").open }]));
  redraw();
  const kept = hits().filter((hit) => before.has(hit.dataset.id));
  for (const hit of kept) hit.querySelector("details").open = before.get(hit.dataset.id).open;
  if (matchMedia("(prefers-reduced-motion)").matches) return;
  for (const [hit, shift] of kept.map((hit) => [hit, before.get(hit.dataset.id).top - hit.offsetTop])) {
    if (shift) hit.animate({ translate: [`0 ${shift}px`, "0 0"] }, { duration: 120, easing: "ease-out" });
  }
}

function drawSliders() {
  const own = shown && shown.asked.policy === state.policy ? shown.sliders : {};
  for (const [name, resting] of Object.entries(SLIDERS)) {
    const value = state[name] || own[name];
    const slider = byId(name);
    slider.max = Math.max(slider.max, Number(value) || 0);
    slider.value = value ?? resting;
    byId(`${name}-value`).value = slider.ariaValueText = value ?? "engine's";
  }
  byId("parameter-slider").hidden = !state.parameter && typeof own.parameter !== "number";
}

function change(keys) {
  state = { ...state, ...keys };
  // Browsers refuse an address that changes as often as a slider does.
  clearTimeout(saving);
  saving = setTimeout(() => history.replaceState(null, "", addressOf(state)), PATIENCE);
  drawSliders();
  refresh();
}

function load() {
  state = location.hash ? { policy: opening.policy, ...addressState() } : opening;
  if (![...byId("policy").options].some(({ value }) => value === state.policy)) {
    byId("policy").append(html("option", { value: state.policy }, state.policy));
  }
  for (const name of TEXTS) byId(name).value = state[name] ?? "";
  change({});
}

async function take(textOf) {
  if (!shown) return;
  const wanted = shown;
  try {
    const text = await textOf(wanted);
    if (shown !== wanted) return;
    report(null);
    document.querySelector("#code pre").textContent = text;
    byId("code").hidden = false;
    byId("code").scrollIntoView({ block: "nearest" });
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    byId("copied").textContent = copied ? "Copied to the clipboard." : "Select this to copy it.";
  } catch (error) {
    byId("code").hidden = true;
    report(error);
  }
}

for (const name of [...TEXTS, ...Object.keys(SLIDERS)]) {
  const also = name === "policy" ? { parameter: null } : {};
  byId(name).oninput = ({ target }) => change({ [name]: target.value, ...also });
}
// Enter would only add a line to a query that has been sent already.
byId("query").onkeydown = (event) => {
  if (event.key === "Enter" && !event.isComposing && !event.target.value.trimStart().startsWith("{")) event.preventDefault();
};
byId("reset").onclick = () => change({ parameter: null, k1: null, b: null });
byId("python").onclick = () => take(({ python }) => python);
for (const button of document.querySelectorAll("[data-form]")) {
  button.onclick = () => take(async ({ asked }) => (await ask("export", { ...asked, form: button.dataset.form })).text);
}
addEventListener("hashchange", load);
load();
ask("indices", {}).then(({ indices }) => {
  fill(byId("indices"), {}, indices.map((value) => html("option", { value })));
  if (!state.index && indices.length === 1) change({ index: (byId("index").value = indices[0]) });
}, report);
