// The page holds the case and sends all of it each time. It is kept in this tab's session storage, and nowhere else.
import { amount, element, entries, field, percent, shown } from "./fields.js";

const $ = (id) => document.getElementById(id);
const SHOWN_AT_ONCE = 14; // known values
const PATIENCE = 300; // milliseconds before the page says that it is waiting
const TIMEOUT = 30_000;

// `history` has the measured values after each entry, and is empty until the case starts. The key decides any audit.
const blank = () => ({ key: crypto.getRandomValues(new Uint32Array(3)).join("-"), reference: "", date: "", known: {}, history: [] });
let state = JSON.parse(sessionStorage.getItem("case")) ?? blank();
let model, answer, busy = false;

const feature = (name) => model.features.find((own) => own.name === name);
const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
const items = (texts) => texts.map((text) => element("li", {}, text));
const warnings = (reply) => reply?.steps.map((step) => step.warning).filter(Boolean) ?? [];

async function call(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const failure = (cause) => Object.assign(new Error(`${cause} Your values are still here.`), { passing: true });
  const reply = await fetch(path, { ...post, signal: AbortSignal.timeout(TIMEOUT) }).catch(() => {
    throw failure("The server cannot be reached, or is too slow.");
  });
  const content = await reply.json().catch(() => null);
  if (reply.ok && content) return content;
  throw content?.error ? new Error(content.error) : failure(`Something other than this server answered (status ${reply.status}).`);
}

// The state changes only once the server has accepted it, and the user any odd value in it.
async function goTo(next, { typed = false } = {}) {
  if (busy) return;
  busy = true;
  const timer = setTimeout(() => {
    $("waiting").textContent = "Waiting for the server…";
    document.body.ariaBusy = "true";
  }, PATIENCE);
  const endWait = () => {
    clearTimeout(timer);
    $("waiting").textContent = "";
    document.body.ariaBusy = "false";
  };
  try {
    if (!model || !next.history.length) model = await call("api/model");
    const reply = next.history.length && await call("api/explain", { key: next.key, known: next.known, measured: next.history.at(-1) });
    if (reply && reply.plan !== model.plan) model = await call("api/model");
    endWait();
    $("trouble").hidden = true;
    const doubts = typed ? warnings(reply).filter((own) => !warnings(answer).includes(own)) : [];
    if (doubts.length && !(await confirmed(doubts))) return;
    keep(next);
    answer = reply || null;
    show();
  } catch (error) {
    endWait();
    $("error").textContent = error.message;
    // A kept case that the model refuses, as after a change of model, can only be dropped.
    const stuck = !error.passing && !typed;
    $("retry").textContent = stuck ? "New case" : "Try again";
    $("retry").hidden = !error.passing && typed;
    $("retry").onclick = () => (stuck ? restart() : goTo(next, { typed }));
    $("trouble").hidden = false;
    $("trouble").scrollIntoView({ block: "nearest" });
  } finally {
    busy = false;
  }
}

function keep(next) {
  state = next;
  sessionStorage.setItem("case", JSON.stringify(state));
}

function restart() {
  keep(blank()); // at once, so that nothing of the last case outlives a failed request
  answer = null;
  if (model) show();
  goTo(state);
}

async function confirmed(doubts) {
  const focused = document.activeElement.closest("form")?.querySelector("[name]:focus, #fields [name]");
  const others = [$("opening"), $("question"), $("progress")];
  $("doubt").replaceChildren(...items(doubts));
  $("check").hidden = false;
  for (const part of others) part.inert = true;
  $("correct").focus();
  const isRight = await new Promise((resolve) => {
    $("confirm").onclick = () => resolve(true);
    $("correct").onclick = () => resolve(false);
  });
  $("check").hidden = true;
  for (const part of others) part.inert = false;
  focused?.focus();
  focused?.select?.();
  return isRight;
}

function tell(values) {
  const known = { ...state.known };
  let measured = [...state.history.at(-1)];
  for (const [name, value] of values) {
    if (Object.hasOwn(known, name)) {
      known[name] = value;
      continue;
    }
    // A test that was skipped and is done after all takes its place now. A correction keeps its place.
    measured = measured.filter((entry) => entry.feature !== name || entry.value !== null);
    const at = measured.findIndex((entry) => entry.feature === name);
    measured[at < 0 ? measured.length : at] = { feature: name, value };
  }
  const earlier = [...state.earlier ?? [], state.known];
  goTo({ ...state, known, earlier, history: [...state.history, measured] }, { typed: true });
}

function undo() {
  const earlier = state.earlier ?? [];
  goTo({ ...state, known: earlier.at(-1) ?? state.known, earlier: earlier.slice(0, -1), history: state.history.slice(0, -1) });
}

function ask(picked) {
  const names = picked ? [picked] : answer.ask_all;
  const old = answer.steps.find((step) => step.feature === picked);
  const order = !picked && answer.order;
  const price = (name) => (answer.prices[name] ? `price ${amount(answer.prices[name])}` : "free");
  const note = (name) => (old ? `was ${shown(feature(name), old.value)}` : order ? "" : price(name));
  const values = order && order.features.length;
  $("name").textContent = old ? "Correct a value" : order ? `Order: ${order.name}, ${amount(order.price)}` : names.length > 1 ? "Order these together" : "Next test";
  $("gives").textContent = values > 1 ? `It gives ${values} values: ${order.features.join(", ")}.` : "";
  const each = (name) => field(feature(name), { value: old?.value, required: names.length === 1, note: note(name) });
  $("fields").replaceChildren(...names.map(each));
  $("why").textContent = picked ? "" : answer.explanation.sentences.join(" ");
  $("skip").textContent = names.length > 1 ? "All unavailable" : "Unavailable";
  $("skip").onclick = once(() => tell(names.map((name) => [name, null])));
  $("skip-order").hidden = !(order && order.features.some((name) => !names.includes(name)));
  $("skip-order").textContent = order ? `No ${order.name}` : "";
  $("skip-order").onclick = once(() => tell(order.features.map((name) => [name, null])));
  $("cancel").hidden = !picked;
  $("result").hidden = true;
  $("question").hidden = false;
  const first = $("fields").querySelector("[name]");
  first.focus();
  first.select?.();
}

// The second click of a double click would land on the next test's button.
const once = (action) => (event) => event.detail > 1 || action();

function showOpening() {
  const used = model.features.filter((own) => own.used).sort((a, b) => b.at_start - a.at_start);
  const fields = used.map((own) => field(own, { value: Object.hasOwn(state.known, own.name) ? state.known[own.name] : null }));
  $("known").replaceChildren(...fields.slice(0, SHOWN_AT_ONCE));
  $("more").replaceChildren(...fields.slice(SHOWN_AT_ONCE));
  $("further").hidden = fields.length <= SHOWN_AT_ONCE;
  $("reference").value = state.reference;
  for (const id of ["fields", "steps", "classes", "warnings", "caveats", "other", "reason", "label", "why", "doubt"]) $(id).replaceChildren();
  $("reference").focus();
}

function likeliest(shares) {
  if (model.risk_of !== null) return percent(shares[model.classes.indexOf(model.risk_of)]);
  return `${model.classes[shares.indexOf(Math.max(...shares))]} ${percent(Math.max(...shares))}`;
}

const stepCells = (step) => [
  step.feature,
  shown(feature(step.feature), step.value) + (step.used || step.value === null ? "" : step.source === "audit" ? " (audit)" : " (not used)"),
  step.source === "known" ? "known" : amount(step.price),
  likeliest(step.proba),
];

function show() {
  document.title = $("title").textContent = model.name;
  $("purpose").textContent = model.purpose;
  $("figures").textContent = `On held-out cases this plan was right in ${percent(model.held_out.accuracy)} ` +
    `of those that it decided, at a mean cost of ${amount(model.held_out.cost)}. ${model.promise ?? ""}`;
  $("record").textContent = answer ? [`Case ${state.reference || state.key}`, state.date, `plan ${model.plan}`].join(" · ") : "";
  $("opening").hidden = Boolean(answer);
  $("progress").hidden = !answer;
  $("question").hidden = $("result").hidden = true;
  if (!answer) return showOpening();
  for (const id of ["known", "more"]) $(id).replaceChildren();
  const { decision, steps, proba } = answer;
  const ranked = proba.map((share, at) => [String(model.classes[at]), share]).sort((a, b) => b[1] - a[1]);
  $("classes").replaceChildren(...ranked.slice(0, 8).map(([label, share]) =>
    row(label, element("progress", { value: share, ariaHidden: "true" }), percent(share))));
  $("cost").textContent = amount(answer.cost);
  $("after").textContent = model.risk_of === null ? "Likeliest after" : "Risk after";
  $("steps").replaceChildren(...steps.map((step) => row(...stepCells(step))));
  $("trail").hidden = !steps.length;
  $("warnings").replaceChildren(...items(warnings(answer)));
  $("other").replaceChildren(...model.features.map((own) => {
    const step = steps.find((step) => step.feature === own.name);
    return new Option(`${own.name}: ${step ? `now ${shown(own, step.value)}` : `price ${amount(answer.prices[own.name])}`}`, own.name);
  }));
  if (!decision) return ask();
  $("label").textContent = decision.reason === "undecided" ? `Undecided (best guess: ${decision.label})` : decision.label;
  $("reason").textContent = answer.explanation.sentences.join(" ");
  $("caveats").replaceChildren(...items(decision.caveats));
  $("result").hidden = false;
  $("result").focus();
}

function download() {
  const steps = answer.steps.map(stepCells).map(([name, value, price, after]) => `${name}: ${value} (price: ${price}; then ${after})`);
  const texts = (...ids) => ids.map((id) => $(id).textContent);
  const lines = [...texts("title", "purpose", "record"), "", `Answer: ${$("label").textContent}`, ...texts("reason"),
    ...answer.decision.caveats, ...warnings(answer), "", ...steps, `Cost: ${amount(answer.cost)}`, "", ...texts("figures"), ""];
  const href = URL.createObjectURL(new Blob([lines.join("\n")], { type: "text/plain;charset=utf-8" }));
  element("a", { href, download: `case ${state.reference || state.key}.txt` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

$("opening").addEventListener("submit", (event) => {
  event.preventDefault();
  const known = Object.fromEntries(entries($("opening")).filter(([, value]) => value));
  const date = new Date().toLocaleString("sv").slice(0, 16); // year first, which reads the same everywhere
  goTo({ ...state, reference: $("reference").value.trim(), date, known, history: [[]] }, { typed: true });
});
$("question").addEventListener("submit", (event) => {
  event.preventDefault();
  // Of several, those left empty are asked for again.
  const given = entries($("question")).filter(([, value]) => value);
  if (given.length) tell(given);
});
$("fields").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  const controls = [...$("fields").querySelectorAll("[name]")];
  const next = controls.slice(controls.indexOf(event.target) + 1).find((own) => !own.value);
  if (next) next.focus();
  else $("question").requestSubmit();
});
$("cancel").addEventListener("click", () => {
  $("trouble").hidden = true;
  show();
});
$("undo").addEventListener("click", undo);
$("restart").addEventListener("click", () => {
  if (answer.decision || !answer.steps.length || confirm("This case is not finished. Discard it?")) restart();
});
$("pick").addEventListener("click", () => ask($("other").value));
$("print").addEventListener("click", () => print());
$("download").addEventListener("click", download);
goTo(state);
