// Fetches the page again and swaps its content in place, which keeps the scroll position.
"use strict";

const root = document.documentElement;
root.classList.toggle("narrowed", new URLSearchParams(location.search).has("target"));
let shown = Date.now();

async function fetchPage() {
  // Not location.href: fetch refuses a URL that holds a password.
  const url = location.origin + location.pathname + location.search;
  const reply = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(10000) });
  if (!reply.ok) throw new Error(`It sent status ${reply.status}.`);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!page.getElementById("updated")) throw new Error("Another page came in its place.");
  return page;
}

function show(page) {
  document.title = page.title;
  // Someone may be copying a command, but a forgotten selection must not freeze the page.
  if (String(getSelection()) && Date.now() - shown < 20000) return;
  shown = Date.now();
  for (const old of document.querySelectorAll("details[id]")) {
    page.getElementById(old.id)?.toggleAttribute("open", old.open);
  }
  const focused = document.activeElement?.id;
  const [x, y] = [scrollX, scrollY];
  document.querySelector("main").replaceChildren(...page.querySelector("main").childNodes);
  document.getElementById(focused)?.focus({ preventScroll: true });
  if (scrollY !== y) scrollTo(x, y);
}

async function refresh() {
  try {
    show(await fetchPage());
    root.classList.remove("offline");
  } catch (error) {
    root.classList.add("offline");
    document.title = "No answer · decodewatch";
    document.getElementById("offline-cause").textContent = error.name === "Error" ? error.message : "";
  }
  later();
}

function later() {
  setTimeout(refresh, 1000 * document.getElementById("updated").dataset.refreshSeconds);
}

later();
