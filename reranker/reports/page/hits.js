// A result list, with each hit's marked text, its terms' shares of the score and why it moved.
const MOVES = { entered: "Entered", left: "Left", up: "Up", down: "Down" };
const HITS_SHOWN = 50;
const WORDS = /[\p{L}\p{N}\p{M}]+/gu;
const UNSPACED = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Thai}]/u;

// The analyzer is not here, so a word is marked if it is a matched token or begins with a long one.
function marked(text, terms) {
  const tokens = terms
    .flatMap((term) => (term.text.replace(/ in ".*"$/, "").match(WORDS) ?? []).map((word) => ({ word, term })))
    .sort((a, b) => b.word.length - a.word.length);
  if (!tokens.length) return text;
  const pattern = tokens.map(({ word }) => UNSPACED.test(word) ? `(${word})`
    : `(?<![\\p{L}\\p{N}])(${word}${word.length > 3 ? "\\p{L}{0,4}" : ""})(?![\\p{L}\\p{N}])`);
  const parts = [];
  let end = 0;
  for (const found of text.matchAll(new RegExp(pattern.join("|"), "giu"))) {
    const { term } = tokens[found.slice(1).findIndex(Boolean)];
    parts.push(text.slice(end, found.index), html("mark", { class: term.saturated && "saturated" }, found[0]));
    end = found.index + found[0].length;
  }
  return [...parts, text.slice(end)];
}

// A share is of the sum of the parts' sizes, since parts of both signs can cancel.
function scoreParts(query, hit, column) {
  const at = overview.shown.indexOf(column);
  const parts = hit.matches.map(([position, freq, ...values]) => {
    const term = query.terms[position];
    return { label: term.label, style: term.saturated ? "saturated" : "", freq, value: values[at] };
  });
  const size = () => parts.reduce((sum, part) => sum + Math.abs(part.value), 0);
  const rest = (hit.scores[column] ?? 0) - parts.reduce((sum, part) => sum + part.value, 0);
  if (Math.abs(rest) > 1e-3 * size()) parts.push({ label: "not BM25", style: "rest", value: rest });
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

function hitItem(query, position, column, move, widest) {
  const hit = query.documents[position];
  const terms = hit.matches.map(([term]) => query.terms[term]);
  const parts = scoreParts(query, hit, column);
  const score = hit.scores[column];
  const facts = [
    score == null ? "no match" : `score ${significant(score)}`,
    ...parts.filter((part) => part.value).slice(0, 3).map((part) => `${shorten(part.label, 30)} ${part.share}`),
  ];
  const grade = query.judged && (hit.grade == null ? "unjudged" : hit.grade > 0 ? `relevant (${hit.grade})` : "not relevant");
  return html("li", { class: `hit ${move?.kind ?? ""}` },
    html("span", { class: "rank" }, hit.ranks[column]),
    html("div", { class: "stack" },
      html("p", {},
        html("bdi", { class: "title" }, marked(hit.title, terms)), " ",
        html("bdi", { class: "muted" }, hit.id),
        grade && [" ", html("span", { class: hit.grade > 0 ? "muted good" : "muted" }, `· ${grade}`)]),
      html("p", { class: "muted excerpt", dir: "auto" }, marked(hit.excerpt, terms)),
      shareBar(parts, widest),
      html("details", {},
        html("summary", { class: "muted" }, facts.join(" · ")),
        parts.length > 0 && html("div", { class: "scroll" }, table(null, ["term", "freq", "adds", "share"],
          parts.map((part) => [part.label, String(part.freq ?? ""), significant(part.value), part.share])))),
      move && html("div", { class: "why" }, move.reasons.map((reason, at) =>
        html("p", {}, at === 0 && html("b", {}, `${MOVES[move.kind]}, ${move.journey}: `), sentence(reason))))));
}

function hitLists(query, column, depth = HITS_SHOWN) {
  const { moves } = query.diffs[column];
  const sides = [overview.shown[0], column];
  const listed = new Set(sides.flatMap((side) => query.top[side]));
  const size = (position, side) =>
    scoreParts(query, query.documents[position], side).reduce((sum, part) => sum + Math.abs(part.value), 0);
  const widest = sides.map((side) => Math.max(...query.top[side].map((position) => size(position, side))));
  // A move is told once: in the policy's list, or in the engine's if the document has left.
  const told = (position, side) => (side === column || !query.top[column].includes(position)) && moves[position];
  const lists = html("div", { class: "lists" }, sides.map((side, at) =>
    html("div", { class: `card list ${series(side)}` },
      html("h3", {}, overview.columns[side]),
      html("ol", {}, query.top[side].slice(0, depth).map((position) =>
        hitItem(query, position, side, told(position, side) || null, widest[at]))))));
  const longest = Math.max(...sides.map((side) => query.top[side].length));
  lists.style.setProperty("--rows", Math.min(longest, depth));
  const more = longest > depth && html("button", { click() {
    const whole = hitLists(query, column, longest);
    holder.replaceWith(whole);
    whole.querySelectorAll(".list summary")[depth]?.focus();
  } }, `Show all ${longest} ranks`);
  const others = Object.keys(moves).map(Number).filter((position) => !listed.has(position));
  const key = (style, label) =>
    html("span", {}, html("span", { class: "shares key" }, html("span", { class: style })), label);
  const legend = html("p", { class: "row muted" }, "Each term's share of the score:",
    key("saturated", "saturated"), key("", "not saturated"), key("saturated negative", "negative"));
  const holder = html("div", { class: "stack" }, legend, lists, more, others.length > 0 && html("div", { class: "card" },
    html("h3", {}, `Outside both lists, under ${overview.columns[column]}`),
    html("ol", {}, others.map((position) =>
      hitItem(query, position, column, moves[position], Math.max(widest[1], size(position, column)))))));
  return holder;
}
