// A result list, with each hit's marked text, its terms' shares of the score and why it moved.
const MOVES = { entered: "Entered", left: "Left", up: "Up", down: "Down", won: "Won a tie", lost: "Lost a tie" };
const HITS_SHOWN = 50;

const marked = (pieces) => pieces.map((piece) =>
  typeof piece === "string" ? piece : html("mark", { class: piece[1] && "saturated" }, piece[0]));

const nameOf = (hit) => hit.title.map((piece) => (typeof piece === "string" ? piece : piece[0])).join("") || hit.id;

// A run gives ranks and no scores.
const scoreText = (hit, column) =>
  hit.scores[column] != null ? significant(hit.scores[column]) : hit.ranks[column] === "none" ? "no match" : "no score";

// A share is of the sum of the parts' sizes, since parts of both signs can cancel.
function scoreParts(query, hit, column) {
  const at = query.shown.indexOf(column);
  const parts = hit.matches.map(([position, freq, ...values]) => {
    const term = query.terms[position];
    return { label: term.label, style: term.saturated ? "saturated" : "", freq, value: values[at] };
  }).filter((part) => part.value !== null);
  const size = () => parts.reduce((sum, part) => sum + Math.abs(part.value), 0);
  const rest = (hit.scores[column] ?? 0) - parts.reduce((sum, part) => sum + part.value, 0);
  // A hybrid query's score is fused, and its terms make up only the lexical one.
  if (!query.legs && Math.abs(rest) > 1e-3 * size()) parts.push({ label: "not BM25", style: "rest", value: rest });
  const whole = size() || 1;
  for (const part of parts) part.share = `${Math.round((100 * part.value) / whole)}%`;
  return parts.sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
}

function shareBar(parts, widest) {
  return html("div", { class: "shares", "aria-hidden": true }, parts.filter((part) => part.value).map((part) => {
    const segment = html("span", { class: part.style + (part.value < 0 ? " negative" : ""), title: `${part.label} ${part.share}` });
    segment.style.width = `${(100 * Math.abs(part.value)) / widest}%`;
    return segment;
  }));
}

// Every term's part of the score on both sides, whichever list the document stands in.
function partsTable(query, hit, sides) {
  const parts = sides.map((side) => scoreParts(query, hit, side));
  const cell = (part) => (part ? [significant(part.value), html("span", { class: "muted" }, ` ${part.share}`)] : "");
  const rows = [...new Set(parts.flat().map((part) => part.label))].map((label) => {
    const found = parts.map((side) => side.find((part) => part.label === label));
    return [label, [...new Set(found.map((part) => part?.freq).filter(Boolean))].join(" → "), ...found.map(cell)];
  });
  const legs = (query.legs ?? []).map((leg, at) => [`rank in ${leg}`, "", ...sides.map((side) => hit.legs[side]?.[at] ?? "")]);
  return html("div", { class: "scroll" }, table(null, ["term", "freq", ...sides.map((side) => query.columns[side])], [
    ...rows,
    ...legs,
    ["score", "", ...sides.map((side) => scoreText(hit, side))],
    ["rank", "", ...sides.map((side) => hit.ranks[side])],
  ]));
}

function why({ kind, journey, reasons }) {
  const [first] = reasons;
  const told = ({ step, text }) => [step && html("span", { class: "step" }, `${step}: `), sentence(text)];
  const whole = first && !first.step;
  return html("div", { class: "why" },
    html("p", {}, html("b", {}, `${MOVES[kind]}, ${journey}${whole ? ": " : ""}`), whole && told(first)),
    reasons.slice(whole ? 1 : 0).map((reason) => html("p", {}, told(reason))));
}

function hitItem(query, position, { column, sides, move, widest }) {
  const hit = query.documents[position];
  const parts = scoreParts(query, hit, column);
  const facts = [
    (hit.scores[column] == null ? "" : "score ") + scoreText(hit, column),
    ...(hit.legs[column] ?? []).map((rank, at) => `${query.legs[at]} ${rank}`),
    ...parts.filter((part) => part.value).slice(0, 3).map((part) => `${shorten(part.label, 30)} ${part.share}`),
  ];
  const grade = query.judged && (hit.grade == null ? "unjudged" : hit.grade > 0 ? `relevant (${hit.grade})` : "not relevant");
  return html("li", { class: `hit ${move?.kind ?? ""} ${hit.named ? "named" : ""}`, "data-document": position, "data-id": hit.id },
    html("span", { class: "rank" }, hit.ranks[column]),
    html("div", { class: "stack" },
      html("p", {},
        !hit.untitled && [html("bdi", { class: "title" }, marked(hit.title)), " "],
        html("bdi", { class: hit.untitled ? "title id" : "muted id", title: hit.id }, hit.id),
        hit.named && [" ", html("span", { class: "badge" }, "named")],
        grade && [" ", html("span", { class: hit.grade > 0 ? "badge good" : "muted" }, grade)]),
      html("p", { class: hit.untitled ? "excerpt" : "muted excerpt", dir: "auto" }, marked(hit.excerpt)),
      shareBar(parts, widest),
      html("details", {}, html("summary", { class: "muted" }, facts.join(" · ")), partsTable(query, hit, sides)),
      move && why(move)));
}

function hitLists(query, column, depth = HITS_SHOWN) {
  const { base, moves } = query.diffs[column];
  const sides = [base, column];
  const size = (position, side) =>
    scoreParts(query, query.documents[position], side).reduce((sum, part) => sum + Math.abs(part.value), 0);
  const list = (side, heading, positions, moveOf) => {
    const widest = Math.max(...[...query.top[side], ...positions].map((position) => size(position, side)));
    return [html("h3", {}, heading), html("ol", {}, positions.map((position) =>
      hitItem(query, position, { column: side, sides, move: moveOf(position), widest })))];
  };
  // A move is told once: in the policy's list, or in the other if the document has left.
  const told = (side) => (position) => (side === column || !query.top[column].includes(position) ? moves[position] : null);
  const longest = Math.max(...sides.map((side) => query.top[side].length));
  const lists = html("div", { class: "lists", style: `--rows: ${Math.min(longest, depth)}` }, sides.map((side) =>
    html("div", { class: `card list ${series(query, side)}` },
      list(side, query.columns[side], query.top[side].slice(0, depth), told(side)))));
  const more = longest > depth && html("button", { click() {
    const whole = hitLists(query, column, longest);
    holder.replaceWith(whole);
    whole.querySelectorAll(".list summary")[depth]?.focus();
  } }, `Show all ${longest} ranks`);
  const listed = new Set(sides.flatMap((side) => query.top[side].slice(0, depth)));
  const others = [...query.documents.keys()].filter((position) => query.documents[position].named && !listed.has(position));
  const key = (style, label) =>
    html("span", {}, html("span", { class: "shares key" }, html("span", { class: style })), label);
  const legend = html("p", { class: "row muted" }, "Each term's share of the score:",
    key("saturated", "saturated"), key("", "not saturated"), key("saturated negative", "negative"));
  const holder = html("div", { class: "stack" }, legend, lists, more, others.length > 0 &&
    html("div", { class: "card" }, list(column, `Further down, under ${query.columns[column]}`, others, (position) => moves[position])));
  return holder;
}
