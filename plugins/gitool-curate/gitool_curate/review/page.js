"use strict";
// Only the frames on screen are ever in the document, and users' text goes in only as textContent.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const frames = data.frames;
const CLASS_KEYS = [..."1234567890qwertyuipadfghjkl"];
const STRIP = 12;
const MOST_COPIES = 40;
const NO_FINDING = "(none)";

const sets = new Map();
frames.forEach((frame, index) => {
  if (!sets.has(frame.copies)) sets.set(frame.copies, []);
  sets.get(frame.copies).push(index);
});

// ---- What the browser remembers. Each decision has its own key, so a key press costs the same however many there are.

const prefix = `gitool-${data.id}:`;
// By frame: `labels`, `leaveOut`, `wrongMask`, and whether a model was `consulted`.
const decisions = new Map();
let view = { queue: 0, places: [], added: [] };
let unsaved = false;
let forgetful = false;
let together = false;
let outlines = true;
const history = [];

function remember(key, value) {
  try {
    if (value === undefined) localStorage.removeItem(prefix + key);
    else localStorage.setItem(prefix + key, JSON.stringify(value));
  } catch {
    warnForgetful();
  }
}

function recall(key, text) {
  const value = JSON.parse(text);
  if (key === "unsaved") unsaved = Boolean(value);
  else if (key === "view") view.added = value?.added ?? view.added;
  else if (value) decisions.set(Number(key), { labels: value[0], leaveOut: value[1], wrongMask: value[2], consulted: value[3] });
  else decisions.delete(Number(key));
}

function warnForgetful() {
  forgetful = true;
  $("warning").textContent = "This browser cannot remember your decisions. Save them before you close or reload the page.";
  $("warning").hidden = false;
}

function restore() {
  try {
    view = JSON.parse(localStorage.getItem(`${prefix}view`)) ?? view;
    for (const key of Object.keys(localStorage)) {
      if (key.startsWith(prefix)) recall(key.slice(prefix.length), localStorage.getItem(key));
    }
  } catch {
    warnForgetful();
  }
  if (!data.queues[view.queue]) view.queue = 0;
}

function store(index, decision) {
  if (decision) decisions.set(index, decision);
  else decisions.delete(index);
  remember(index, decision && [decision.labels, +decision.leaveOut, +decision.wrongMask, +decision.consulted]);
}

function markUnsaved(value) {
  unsaved = value;
  remember("unsaved", value);
}

// ---- Deciding

const queue = () => data.queues[view.queue];
const place = () => Math.min(view.places[view.queue] ?? 0, queue().frames.length - 1);
const current = () => queue().frames[place()];
const classes = () => [...new Set([...data.classes, ...view.added])];
const labelsOf = (index) => decisions.get(index)?.labels ?? frames[index].labels;
const spell = (labels) => (labels === null ? "" : [...labels].sort().join(";") || NO_FINDING);

function go(to) {
  view.places[view.queue] = Math.max(0, Math.min(to, queue().frames.length - 1));
  remember("view", view);
  draw();
}

function nextUndecided() {
  const isOpen = (index) => !decisions.has(index);
  const after = queue().frames.findIndex((index, at) => at > place() && isOpen(index));
  return after < 0 ? queue().frames.findIndex(isOpen) : after;
}

function jumpTo(index) {
  if (!queue().frames.includes(index)) view.queue = data.queues.findIndex((other) => other.frames.includes(index));
  go(queue().frames.indexOf(index));
}

// `change` is laid over the decision for the frame, or for its whole set. With none, the decision is cleared.
function decide(change, { advance = true, alone = false } = {}) {
  const indices = together && !alone ? sets.get(frames[current()].copies) : [current()];
  history.push({ frame: current(), before: indices.map((index) => [index, decisions.get(index)]) });
  for (const index of indices) {
    const before = decisions.get(index) ?? { labels: null, leaveOut: false, wrongMask: false };
    store(index, change && { ...before, leaveOut: false, ...change, consulted: before.consulted || queue().consulted });
  }
  markUnsaved(true);
  let next = place() + (advance ? 1 : 0);
  while (advance && indices.includes(queue().frames[next])) next += 1;
  go(next < queue().frames.length ? next : place());
}

function choose(name) {
  if (!data.multiLabel) return decide({ labels: [name] });
  const labels = labelsOf(current()) ?? [];
  const toggled = labels.includes(name) ? labels.filter((other) => other !== name) : [...labels, name];
  decide({ labels: toggled }, { advance: false });
}

function keep() {
  if (queue().masks) return decide({ wrongMask: false }, { alone: true });
  const labels = labelsOf(current()) ?? (data.multiLabel ? [] : null);
  if (labels) decide({ labels });
}

function undo() {
  const last = history.pop();
  if (!last) return;
  for (const [index, decision] of last.before) store(index, decision);
  markUnsaved(true);
  jumpTo(last.frame);
}

function addClass(event) {
  event.preventDefault();
  const name = $("name").value.trim();
  const isKnown = classes().some((other) => other.toLowerCase() === name.toLowerCase());
  const isReserved = /[;|]/.test(name) || data.reserved.includes(name.toLowerCase());
  $("name").setCustomValidity(isReserved ? "A table cannot hold that as one class. Choose another name." : "");
  if (!$("name").reportValidity()) return;
  if (!isKnown) view.added.push(name);
  $("name").value = "";
  $("name").blur();
  go(place());
}

// ---- Saving

function cell(text) {
  const safe = /^'*[=+\-@\t\r]/.test(text) ? `'${text}` : text; // a spreadsheet would run it as a formula
  return `"${safe.replaceAll('"', '""')}"`;
}

function save() {
  const yes = (value) => (value ? "yes" : "");
  const lines = ["path,was,label,leave_out,wrong_mask,model_consulted"];
  for (const [index, decision] of [...decisions].sort((a, b) => a[0] - b[0])) {
    if (!(decision.labels || decision.leaveOut || decision.wrongMask)) continue; // a mask that was found right
    const texts = [frames[index].path, spell(frames[index].labels), spell(decision.labels)].map(cell);
    lines.push([...texts, yes(decision.leaveOut), yes(decision.wrongMask), yes(decision.consulted) || "no"].join(","));
  }
  if (lines.length === 1) {
    $("status").textContent = "There is no correction to save yet.";
    return;
  }
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([`\ufeff${lines.join("\n")}\n`], { type: "text/csv" }));
  link.download = "corrections.csv";
  link.click();
  markUnsaved(false);
  draw();
}

// ---- Drawing

const batches = new Map();

function thumbnail(index) {
  const number = Math.floor(index / data.batch);
  if (!batches.has(number)) batches.set(number, $(`thumbnails-${number}`).textContent.split(" "));
  return `data:image/webp;base64,${batches.get(number)[index % data.batch]}`;
}

function element(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function button(parts, pressed, action) {
  const made = element("button");
  made.append(...parts);
  made.setAttribute("aria-pressed", pressed);
  made.onclick = action;
  return made;
}

function tile(index) {
  const text = decisions.get(index)?.leaveOut ? "left out" : decisions.get(index)?.wrongMask ? "wrong mask" : spell(labelsOf(index));
  const picture = Object.assign(element("img"), { src: thumbnail(index), alt: "" });
  const made = button([picture, element("span", text || "\u00a0")], false, () => jumpTo(index));
  made.title = frames[index].path;
  made.className = "tile";
  made.classList.toggle("decided", decisions.has(index));
  made.classList.toggle("current", index === current());
  return made;
}

// The small copy shows at once. The frame itself takes its place, if it is still where it was and a browser can show it.
function drawPicture(index) {
  const frame = frames[index];
  $("stage").style.setProperty("--shape", frame.shape);
  $("outline").firstElementChild.setAttribute("d", outlines ? frame.outline : "");
  if ($("picture").dataset.index === String(index)) return;
  $("picture").dataset.index = index;
  $("picture").src = thumbnail(index);
  if (!frame.url) return;
  const whole = new Image();
  whole.onload = () => {
    if (index === current()) $("picture").src = whole.src;
  };
  whole.src = frame.url.startsWith("file:") ? frame.url : data.root + frame.url;
}

function describe(index) {
  const decision = decisions.get(index);
  if (!decision) return "";
  if (decision.leaveOut) return "You left this frame out.";
  const label = spell(decision.labels);
  const verb = label === spell(frames[index].labels) ? "kept the label" : "gave it the label";
  const said = [label && `You ${verb} ${label}.`, decision.wrongMask && "You marked its mask as wrong."];
  return said.filter(Boolean).join(" ") || "You kept its mask.";
}

function drawCopies(index) {
  const set = sets.get(frames[index].copies);
  $("set").hidden = set.length < 2 && !together;
  $("together").setAttribute("aria-pressed", together);
  $("together").lastElementChild.textContent = together
    ? `On: each decision covers the whole set (${set.length.toLocaleString()})`
    : `Decide all ${set.length.toLocaleString()} near-copies at once`;
  const first = Math.max(0, Math.min(set.indexOf(index) - MOST_COPIES / 2, set.length - MOST_COPIES));
  const shown = set.length < 2 ? [] : set.slice(first, first + MOST_COPIES);
  $("copies").replaceChildren(...shown.map(tile));
  shown.forEach((other, at) => {
    $("copies").children[at].classList.toggle("differs", spell(labelsOf(other)) !== spell(labelsOf(index)));
  });
  const hidden = set.length - MOST_COPIES;
  $("more").textContent = hidden > 0 ? `${hidden.toLocaleString()} more are not shown. A long run of frames may pass from one finding to another.` : "";
}

function draw() {
  const index = current();
  const frame = frames[index];
  const count = (number) => number.toLocaleString();
  $("queues").replaceChildren(
    ...data.queues.map((own, number) =>
      button([`${own.title} (${count(own.frames.length)})`], number === view.queue, () => {
        view.queue = number;
        go(place());
      }),
    ),
  );
  $("status").textContent = `${count(decisions.size)} decided` + (decisions.size ? (unsaved ? ", not saved" : ", saved") : "");
  $("place").textContent = `${count(place() + 1)} of ${count(queue().frames.length)}. ${queue().order}`;
  $("path").textContent = frame.path;
  $("given").textContent = frame.labels ? `Label in your data: ${spell(frame.labels)}` : "It has no label in your data.";
  $("reason").textContent = queue().masks ? frame.maskReason : frame.reason;
  $("decision").textContent = describe(index);
  $("classes").replaceChildren(
    ...classes().map((name, number) => {
      const key = CLASS_KEYS[number] ? [element("kbd", CLASS_KEYS[number].toUpperCase()), " "] : [];
      return button([...key, name], Boolean(labelsOf(index)?.includes(name)), () => choose(name));
    }),
  );
  $("keep").lastElementChild.textContent = queue().masks ? "Mask is right" : data.multiLabel ? "Labels are right" : "Label is right";
  $("keep").hidden = !(queue().masks || data.multiLabel || labelsOf(index));
  $("wrong").hidden = $("outlines").hidden = !frame.hasMask;
  $("outlines").setAttribute("aria-pressed", outlines);
  const first = Math.max(0, Math.min(place() - 3, queue().frames.length - STRIP));
  $("strip").replaceChildren(...queue().frames.slice(first, first + STRIP).map(tile));
  drawCopies(index);
  drawPicture(index);
}

// ---- Keys and buttons

const actions = {
  keep,
  save,
  undo,
  leave: () => decide({ leaveOut: true }),
  wrong: () => frames[current()].hasMask && decide({ wrongMask: true }, { alone: true }),
  clear: () => decide(undefined, { advance: false }),
  together: () => {
    together = !together;
    draw();
  },
  outlines: () => {
    outlines = !outlines;
    draw();
  },
};
const moves = {
  arrowright: () => go(place() + 1),
  arrowleft: () => go(place() - 1),
  pagedown: () => go(place() + STRIP),
  pageup: () => go(place() - STRIP),
  home: () => go(0),
  end: () => go(Infinity),
  n: () => go(nextUndecided() < 0 ? place() : nextUndecided()),
};
const keys = {
  enter: actions.keep,
  x: actions.leave,
  m: actions.wrong,
  delete: actions.clear,
  backspace: actions.clear,
  z: actions.undo,
  c: actions.together,
  o: actions.outlines,
  s: actions.save,
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === $("name")) return;
  if (event.key === "Enter" && event.target.matches("button, summary")) return; // it was reached with Tab
  // Digits go by their place, since some keyboards need Shift for them. So do letters that are not Latin.
  const byPlace = /^Digit\d$/.test(event.code) || (/^Key.$/.test(event.code) && !/^[ -~]+$/.test(event.key));
  const key = (byPlace ? event.code.at(-1) : event.key).toLowerCase();
  const name = classes()[CLASS_KEYS.indexOf(key)];
  const action = moves[key] ?? keys[key] ?? (name !== undefined && (() => choose(name)));
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || moves[key]) action(); // a key that is held down must not label frames unseen
}

for (const [id, action] of Object.entries(actions)) $(id).onclick = action;
$("add").onsubmit = addClass;
$("name").oninput = () => $("name").setCustomValidity("");
addEventListener("keydown", onKey);
addEventListener("click", (event) => event.detail && event.target.closest("button, summary")?.blur());
addEventListener("beforeunload", (event) => forgetful && unsaved && event.preventDefault());
addEventListener("storage", (event) => {
  if (!event.key?.startsWith(prefix)) return; // the same page is open in another tab
  recall(event.key.slice(prefix.length), event.newValue);
  draw();
});
restore();
draw();
