// Fetches the page again and changes only what differs, so that focus, selection and open folds stay as they are.
"use strict";

// For this long after the reader's last move, what they point at keeps its place. A forgotten pointer holds nothing.
const ATTENTION_MS = 60000;

const root = document.documentElement;
let pointer = null;
let lastActive = -Infinity;
let lastSelected = -Infinity;
// Room that is added above the content, when what stood there has gone and the page cannot scroll up any further.
let padding = 0;

for (const type of ["pointermove", "pointerdown", "keydown", "wheel"]) {
  const note = (event) => {
    lastActive = performance.now();
    pointer = type === "keydown" ? null : [event.clientX, event.clientY];
  };
  addEventListener(type, note, { passive: true });
}
root.addEventListener("pointerleave", () => (pointer = null));
document.addEventListener("selectionchange", () => (lastSelected = performance.now()));

// The history entry remembers the folds and the focus, so Back finds them as they were.
for (const id of history.state?.open ?? []) document.getElementById(id)?.setAttribute("open", "");
const rememberFolds = () => [...document.querySelectorAll("details[id][open]")].map((fold) => fold.id);
const remember = (more) => history.replaceState({ ...history.state, ...more }, "");
addEventListener("toggle", () => remember({ open: rememberFolds() }), true);
addEventListener("click", (event) => remember({ link: event.target.closest("a[href]")?.href }), true);
[...document.links].find((link) => link.href === history.state?.link)?.focus({ preventScroll: true });

async function fetchPage() {
  // Not location.href: fetch refuses a URL that holds a password.
  const url = location.origin + location.pathname + location.search;
  const patience = new AbortController();
  setTimeout(() => patience.abort(), 10000);
  const reply = await fetch(url, { cache: "no-store", signal: patience.signal });
  if (!reply.ok) throw new Error(`It sent status ${reply.status}.`);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!page.getElementById("updated")) throw new Error("Another page came in its place.");
  return page;
}

// `held` are the elements that must not move or go. `kept` are those that must stay in the document if they still exist.
function whatIsInUse() {
  const [main, selection] = [document.querySelector("main"), getSelection()];
  const isSelecting = !selection.isCollapsed && performance.now() - lastSelected < ATTENTION_MS;
  const range = isSelecting ? selection.getRangeAt(0) : null;
  const element = (node) => (node instanceof Element ? node : node?.parentElement);
  const inside = (nodes) => nodes.map(element).filter((node) => node && node !== main && main.contains(node));
  const kept = inside([pointer && document.elementFromPoint(...pointer), range?.startContainer, document.activeElement]);
  const isAttending = performance.now() - lastActive < ATTENTION_MS;
  return { range, kept, held: isAttending ? kept : inside([range?.startContainer]) };
}

const holdsAny = (node, elements) => elements.some((element) => node.contains(element));
const keyOf = (node) => node.id || `${node.nodeName} ${node.classList?.[0] ?? ""}`;

function update(old, fresh, use) {
  if (!(old instanceof Element)) {
    if (old.data !== fresh.data && !use.range?.intersectsNode(old)) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // The headline is always the true one, even under a selection.
  if (old.classList.contains("verdict")) updateChildren(old, fresh, { ...use, range: null, held: [] });
  else if (old.classList.contains("list") && holdsAny(old, use.held)) updateRowsInPlace(old, use);
  else updateChildren(old, fresh, use);
}

// A list in use keeps its rows and their order. Only their content changes.
function updateRowsInPlace(list, use) {
  for (const row of list.querySelectorAll("tr[id]")) {
    const fresh = use.page.getElementById(row.id);
    if (fresh) update(row, fresh, use);
    else row.classList.add("stale");
  }
}

function updateChildren(old, fresh, use) {
  const unmatched = new Map([...old.childNodes].map((child) => [keyOf(child), []]));
  for (const child of old.childNodes) unmatched.get(keyOf(child)).push(child);
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unmatched.get(keyOf(child))?.shift();
    if (match) update(match, child, use);
    return match ?? document.importNode(child, true);
  });
  for (const gone of [...unmatched.values()].flat()) {
    if (holdsAny(gone, use.held) || use.range?.intersectsNode(gone)) gone.classList?.add("stale");
    else gone.remove();
  }
  // Moving a node drops its focus and selection, so those in use stay and the others move around them.
  const isFixed = (node) => node.parentNode === old && (holdsAny(node, use.kept) || use.range?.intersectsNode(node));
  let previous = null;
  for (const node of wanted) {
    const next = previous ? previous.nextSibling : old.firstChild;
    if (node !== next && !isFixed(node)) old.insertBefore(node, next);
    previous = node;
  }
}

function show(page) {
  const [use, focused, open] = [{ ...whatIsInUse(), page }, document.activeElement, rememberFolds()];
  const anchor = use.held.find((held) => !held.closest(".verdict"));
  const top = anchor?.getBoundingClientRect().top;
  document.title = page.title;
  updateChildren(document.querySelector("main"), page.querySelector("main"), use);
  // These matter only for what has moved to another parent, such as a row that went into a fold.
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });

  const shift = () => (anchor?.isConnected ? anchor.getBoundingClientRect().top - top : 0);
  const pad = (pixels) => (document.body.style.paddingTop = `${(padding = pixels)}px`);
  if (padding) pad(0);
  root.style.minHeight = anchor ? `${scrollY + shift() + innerHeight}px` : "";
  scrollBy(0, shift());
  if (shift() < -1) pad(-shift());
}

async function refresh() {
  const page = await fetchPage().catch((error) => {
    document.title = "No answer · decodewatch";
    document.getElementById("offline-cause").textContent = error.name === "Error" ? error.message : "";
  });
  root.classList.toggle("offline", !page);
  try {
    if (page) show(page);
  } catch {
    // The daemon did answer, and this browser cannot change the page in place.
    location.reload();
  }
  later();
}

function later() {
  setTimeout(refresh, 1000 * document.getElementById("updated").dataset.refreshSeconds);
}

later();
