// The page holds all of a visitor's state and sends it with each question. The only HTML that it inserts is the
// server's escaped view; all other text goes in through textContent.

const $ = (id) => document.getElementById(id);
const state = { photo: null, drawn: null, tables: [], added: new Map(), off: new Map() };
const TABLE = /\.(csv|tsv|txt|xlsx?|ods|jsonl)$/i;
let maxBytes = Infinity;
let shown = null; // the form that gave the answer on show, and that answer in words
let running = false;
let askAgain = false;

async function call(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server did not answer. Is it still running?");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `The server failed with status ${response.status}.`);
}

/** Wrap an action so that its failure is shown. */
const reporting = (action) => async (...values) => {
  $("error").textContent = "";
  try {
    await action(...values);
  } catch (error) {
    $("error").textContent = error.message;
    $("status").textContent = "";
    $("error").scrollIntoView({ block: "nearest" });
  }
};

function edits() {
  const list = (triples, kind) => [...triples].map(([head, relation, tail]) => ({ head, relation, tail, state: kind }));
  return [...list(state.added.values(), "on"), ...list(state.off.values(), "off")];
}

function questionForm() {
  if (!state.photo && !state.drawn) throw new Error("Choose a photo first.");
  const examples = state.tables.length ? [...$("examples").files] : [];
  checkSize([state.photo, ...state.tables, ...examples]);
  const form = new FormData();
  form.set("question", $("question").value);
  if (state.photo) form.set("photo", state.photo);
  else form.set("example", state.drawn.example);
  for (const table of state.tables) form.append("facts", table);
  for (const photo of examples) form.append("photos", photo);
  form.set("edits", JSON.stringify(edits()));
  form.set("about", $("about").value.trim());
  form.set("facts_only", $("facts-only").checked);
  return form;
}

function checkSize(files) {
  if (files.reduce((sum, file) => sum + (file?.size ?? 0), 0) > maxBytes) {
    throw new Error(`The files are over the server's limit of ${maxBytes / 2 ** 20} MB.`);
  }
}

function post(form, format) {
  form.set("format", format);
  return call("api/ask", { method: "POST", body: form });
}

/** Ask, with one request in flight at most. Changes made meanwhile are sent together afterwards. */
const ask = reporting(async () => {
  askAgain = true;
  if (running) return;
  running = true;
  $("view").ariaBusy = "true";
  try {
    let form, html;
    while (askAgain) {
      askAgain = false;
      form = questionForm();
      $("status").textContent = "Answering…";
      html = await (await post(form, "editable")).text();
    }
    show(form, html);
  } finally {
    running = false;
    $("view").ariaBusy = "false";
  }
});

function show(form, html) {
  const focused = document.activeElement?.dataset.fact;
  $("view").innerHTML = html;
  const switches = [...$("view").querySelectorAll("[data-fact]")];
  if (focused) (switches.find((input) => input.dataset.fact === focused) ?? switches[0])?.focus({ preventScroll: true });

  const text = (selector) => $("view").querySelector(selector)?.textContent;
  const confidence = text(".ks-confidence b");
  const words = text(".ks-answer") + (confidence ? ` (${confidence})` : "");
  const same = shown && ["question", "photo", "example"].every((name) => shown.form.get(name) === form.get(name));
  const change = !same ? "" : shown.words === words ? ", as before" : `. Before: ${shown.words}`;
  $("status").textContent = `Answer: ${words}${change}.`;
  $("save-page").hidden = false;
  $("references").hidden = !state.drawn?.answers.length || state.drawn.question !== form.get("question");
  if (!same && $("result").getBoundingClientRect().top > innerHeight / 3) $("result").scrollIntoView();
  shown = { form, words };
}

/** List the visitor's tables and edits, and answer again with them. */
function factsChanged() {
  const item = (name, note, action, undo) => {
    const [row, label, small, button] = ["li", "span", "small", "button"].map((tag) => document.createElement(tag));
    small.textContent = note;
    label.append(name, " ", small);
    Object.assign(button, { textContent: action, ariaLabel: `${action} ${name}`, className: "quiet" });
    button.onclick = () => {
      undo();
      $("tables").focus({ preventScroll: true });
      factsChanged();
    };
    row.append(label, button);
    return row;
  };
  $("yours").replaceChildren(
    ...state.tables.map((table, at) => item(table.name, "table", "Remove", () => state.tables.splice(at, 1))),
    ...[...state.added].map(([key, fact]) => item(fact.join(" · "), "added", "Remove", () => state.added.delete(key))),
    ...[...state.off].map(([key, fact]) => item(fact.join(" · "), "off", "Restore", () => state.off.delete(key))),
  );
  $("save-edits").disabled = !edits().length;
  if ((state.photo || state.drawn) && $("question").value.trim()) ask();
}

function setPhoto(photo, drawn = null) {
  Object.assign(state, { photo, drawn });
  $("photo-name").textContent = photo?.name ?? `Photo of question ${drawn.id}`;
  $("preview").hidden = $("references").hidden = true;
  URL.revokeObjectURL($("preview").src);
  if (photo) $("preview").src = URL.createObjectURL(photo);
}

/** Take photos and tables. Each is copied, as browsers refuse to send a file that changed after it was chosen. */
const takeFiles = reporting(async (files, isTable = (file) => TABLE.test(file.name)) => {
  checkSize(files);
  for (const file of files) {
    const copy = new File([await file.arrayBuffer()], file.name, { type: file.type });
    if (isTable(file)) state.tables = [...state.tables.filter((table) => table.name !== file.name), copy];
    else setPhoto(copy);
  }
  if (files.some(isTable)) factsChanged();
  else $("question").focus();
});

async function download(response, name) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

for (const id of ["photo", "tables"]) {
  $(id).onchange = async () => {
    await takeFiles([...$(id).files], () => id === "tables");
    $(id).value = "";
  };
}
$("preview").onload = () => ($("preview").hidden = false);
document.onpaste = (event) => event.clipboardData.getData("text") || takeFiles([...event.clipboardData.files]);
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondrop = (event) => {
  document.body.classList.remove("dragging");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  takeFiles([...event.dataTransfer.files]);
};

$("ask").onsubmit = (event) => {
  event.preventDefault();
  ask();
};
$("question").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  $("ask").requestSubmit();
};
$("about").onchange = $("examples").onchange = $("facts-only").onchange = factsChanged;

$("view").onchange = ({ target }) => {
  const fact = JSON.parse(target.dataset.fact);
  if (target.checked) state.off.delete(JSON.stringify(fact));
  else state.off.set(JSON.stringify(fact), fact);
  factsChanged();
};
$("add").onsubmit = (event) => {
  event.preventDefault();
  const fact = [...new FormData($("add")).values()].map((text) => text.trim());
  state.added.set(JSON.stringify(fact), fact);
  state.off.delete(JSON.stringify(fact));
  $("add").reset();
  factsChanged();
};

$("random").onclick = reporting(async () => {
  const drawn = await (await call("api/random")).json();
  setPhoto(null, drawn);
  $("question").value = drawn.question;
  const votes = new Map();
  for (const answer of drawn.answers) votes.set(answer, (votes.get(answer) ?? 0) + 1);
  const answers = [...votes].sort((a, b) => b[1] - a[1]).map(([answer, n]) => (n > 1 ? `${answer} (${n} votes)` : answer));
  $("references").textContent = `Reference answers: ${answers.join(", ")}`;
  await ask();
});
$("save-page").onclick = reporting(async () => download(await post(shown.form, "html"), "explanation.html"));
$("save-edits").onclick = reporting(async () => {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(edits()) };
  await download(await call("api/edits", options), "edits.csv");
});

reporting(async () => {
  const info = await (await call("api/info")).json();
  maxBytes = info.max_upload_bytes;
  $("random").hidden = !info.examples;
})();
