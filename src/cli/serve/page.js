// Sends a task to /api/agent and shows its events as they arrive.
// Whatever comes from the server enters the page as a text node, never as markup.

const $ = (selector) => document.querySelector(selector);

let session = null;
let running = null; // The AbortController of the task in progress.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);
const dollars = (cost) => `$${cost < 0.1 ? Number(cost.toPrecision(2)) : cost.toFixed(2)}`;
/** Spells out the characters that hide or reorder text. */
const visible = (text) => text.replace(/\p{Cf}/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** A row that unfolds, in the markup of the HTML trace. */
class Step {
  constructor(kind, name, gist = "") {
    this.gist = element("span", "gist", gist.slice(0, 200));
    this.time = element("span", "time");
    this.inside = element("div", "inside");
    const what = element("span", "what", element("span", "name", name), this.gist);
    this.node = element("details", `step working ${kind}`, element("summary", "", what, this.time), this.inside);
  }

  part(title, text) {
    const body = element("pre", "", text);
    this.inside.append(element("h3", "", title), body);
    return body;
  }

  end(time = "") {
    this.node.classList.remove("working");
    this.time.textContent = time;
  }
}

/** The steps of one agent. It has a method for each type of event that it shows. */
class Steps {
  node = element("div", "steps");
  #calls = new Map();
  #said = null; // The text of the reply that is arriving.
  #thinking = null;

  show(event) {
    if (event.type !== "reasoning") this.#endThinking();
    if (Object.hasOwn(Steps.prototype, event.type)) this[event.type](event);
  }

  text({ delta }) {
    this.#said ??= this.node.appendChild(element("div", "said"));
    this.#said.append(delta);
  }

  reasoning({ delta }) {
    if (!this.#thinking) {
      const step = new Step("model", "Reasoning");
      this.#thinking = { step, body: step.part("Reasoning", ""), began: performance.now() };
      this.node.append(step.node);
    }
    const { step, body } = this.#thinking;
    body.append(delta);
    if (step.gist.textContent.length < 200) step.gist.append(delta);
  }

  tool_call({ id, name, arguments: values }) {
    this.#said = null;
    const step = new Step("tool", name, Object.values(values).map(plain).join(" · "));
    step.part("Arguments", plain(values));
    this.#calls.set(id, step);
    this.node.append(step.node);
  }

  progress({ id, text }) {
    this.#calls.get(id)?.time.replaceChildren(text.slice(0, 40));
  }

  tool_result({ id, output, is_error, seconds }) {
    const step = this.#calls.get(id);
    if (!step) return;
    this.#calls.delete(id);
    step.part("Result", output);
    step.node.classList.toggle("failed", is_error);
    step.end(`${is_error ? "failed · " : ""}${duration(seconds)}`);
  }

  retry({ attempt, seconds, reason }) {
    this.dropText();
    this.#note(`Retry ${attempt}`, reason, duration(seconds));
  }

  correction({ message }) {
    this.dropText();
    this.#note("Correction", message);
  }

  compaction({ replaced }) {
    this.#note("Compaction", `${count(replaced, "older message")} made way`);
  }

  check({ name, passed, output }) {
    if (!passed) this.dropText();
    const step = new Step(passed ? "ok" : "failed", "Check", name);
    step.part(name, output);
    step.end(passed ? "passed" : "failed");
    this.node.append(step.node);
  }

  warning({ message }) {
    this.#note("Warning", message);
  }

  // A delegate runs alone, so at each depth it belongs to the one call that is open.
  delegated({ profile, depth, event }) {
    const [call] = this.#calls.values();
    if (!call) return;
    if (!call.delegate) {
      call.delegate = new Steps();
      call.node.after(element("div", "nested", element("h3", "", profile), call.delegate.node));
    }
    call.delegate.show(depth > 1 ? { type: "delegated", profile, depth: depth - 1, event } : event);
  }

  dropText() {
    this.#said?.remove();
    this.#said = null;
  }

  /** Marks whatever was still going on when the run ended. */
  settle() {
    this.#endThinking();
    for (const call of this.#calls.values()) {
      call.delegate?.settle();
      call.node.classList.add("failed");
      call.end("interrupted");
    }
  }

  #note(name, text, time) {
    const step = new Step("note", name, text);
    step.part(name, text);
    step.end(time);
    this.node.append(step.node);
  }

  #endThinking() {
    this.#thinking?.step.end(duration((performance.now() - this.#thinking.began) / 1000));
    this.#thinking = null;
  }
}

/** One task with its steps and its ending. */
class Turn {
  steps = new Steps();
  #ending = element("div", "ending", element("span", "badge working", "working"));

  constructor(task) {
    this.#ending.role = "status";
    this.node = element("section", "turn", element("div", "task", task), this.steps.node, this.#ending);
  }

  finish({ status, answer, error, steps, usage, cost_usd, seconds, files, pending }) {
    if (answer !== null) {
      this.steps.dropText();
      this.#ending.before(element("div", "answer", plain(answer)));
    }
    const facts = [count(steps, "step"), count(usage.input_tokens + usage.output_tokens, "token"), duration(seconds)];
    if (cost_usd !== null) facts.push(dollars(cost_usd));
    if (files.length) facts.push(`wrote ${files.join(", ")}`);
    if (pending?.length) this.#ask(pending);
    this.end(status, facts.join(" · "), pending?.length ? null : error?.message);
  }

  /** Shows in full the calls that wait. The ids make sure that the answer covers only these. */
  #ask(pending) {
    const ids = pending.map(({ id }) => id);
    const button = (label, verb, done) => {
      const node = element("button", verb, label);
      node.onclick = () => run(`api/sessions/${encodeURIComponent(session)}/${verb}`, { ids }, done);
      return node;
    };
    const calls = pending.flatMap((call) => [element("h3", "", call.name), element("pre", "", visible(plain(call.arguments)))]);
    const choice = element("p", "choice", button("Approve", "approve", "Approved"), button("Reject", "reject", "Rejected"));
    this.#ending.before(element("div", "pending", "Waiting for approval", ...calls, choice));
  }

  end(status, facts, problem) {
    this.steps.settle();
    if (problem) this.#ending.before(element("div", "problem", problem));
    this.#ending.replaceChildren(element("span", `badge ${status}`, status.replace("_", " ")), facts);
  }
}

/** The server-sent events of a response. `EventSource` can send neither a body nor a token. */
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = chunk.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}

/** Starts a task, or goes on with one that waits, as a new turn headed `title`. */
async function run(route, request, title) {
  if (running) return;
  const turn = new Turn(title);
  $("main").append(turn.node);
  $("#notice").textContent = "";
  $("#input").focus();
  scrollTo(0, document.documentElement.scrollHeight);
  setRunning(new AbortController());
  try {
    await watch(route, request, turn);
  } catch (error) {
    if (running.signal.aborted) turn.end("interrupted", "Stopped.");
    else turn.end("error", "", `The connection to the server was lost: ${error.message}`);
  }
  setRunning(null);
}

async function watch(route, request, turn) {
  const headers = { "Content-Type": "application/json" };
  if (!$("#lock").hidden) headers.Authorization = `Bearer ${encodeToken($("#token").value)}`;
  const body = JSON.stringify({ ...request, stream: true });
  const response = await fetch(route, { method: "POST", headers, body, signal: running.signal });
  if (!response.ok) return refused(response, request.input ?? "", turn);
  $(".choice")?.remove();
  $("#lock").classList.add("accepted");
  for await (const event of events(response)) {
    follow();
    if (event.type === "start") began(event);
    if (event.type === "result") return turn.finish(event);
    turn.steps.show(event);
  }
  throw new Error("the stream ended early");
}

// `fetch` throws on a header that is not Latin-1. This way the server says that the token is wrong.
const encodeToken = (token) => token.trim().replace(/[^ -~]/g, "?");

function began(event) {
  session = event.session;
  $("#about").textContent = `${event.model} · ${session ?? "nothing is saved, so each task stands alone"}`;
}

/** Nothing was run, so the task goes back into the box. */
async function refused(response, input, turn) {
  const { error } = await response.json().catch(() => ({}));
  turn.node.remove();
  $("#input").value ||= input;
  $("#notice").textContent = error ?? `The server answered ${response.status}.`;
  if (response.status === 401) askForToken("That token was not accepted.");
}

function askForToken(notice) {
  $("#notice").textContent = notice;
  $("#lock").hidden = false;
  $("#lock").classList.remove("accepted");
  $("#token").focus();
}

/** Keeps the newest step in view, unless the reader has scrolled up. */
let following = false;
function follow() {
  if (following) return;
  const page = document.documentElement;
  const atEnd = page.scrollHeight - scrollY - innerHeight < 80;
  following = true;
  requestAnimationFrame(() => {
    following = false;
    if (atEnd) scrollTo(0, page.scrollHeight);
  });
}

function setRunning(controller) {
  running = controller;
  $("#send").hidden = $("#new").disabled = Boolean(running);
  $("#stop").hidden = !running;
}

$("form").addEventListener("submit", (submit) => {
  submit.preventDefault();
  const input = $("#input").value;
  if (running || !input.trim()) return $("#input").focus();
  if (!$("#lock").hidden && !$("#token").value) return askForToken("This server needs its token.");
  $("#input").value = "";
  run("api/agent", { input, session }, input);
});

$("#input").addEventListener("keydown", (key) => {
  // An input method for Chinese or Japanese uses Enter to pick a word. Safari shows that only by 229.
  if (key.key !== "Enter" || key.shiftKey || key.isComposing || key.keyCode === 229) return;
  key.preventDefault();
  $("form").requestSubmit();
});

// Hanging up is what halts the run.
$("#stop").addEventListener("click", () => running?.abort());

$("#new").addEventListener("click", () => {
  session = null;
  $("main").replaceChildren($("#welcome"));
  $("#about").textContent = $("#notice").textContent = "";
  $("#input").focus();
});

if (document.body.dataset.needsToken === "true") askForToken("");
