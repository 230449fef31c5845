// Small additions to pages that the server renders. Every form also works without them.
"use strict";

// Times, in the reader's zone.

const formats = {
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }),
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: "medium" }),
  title: new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" }),
  relative: {
    format(date) {
      const seconds = (date - Date.now()) / 1000;
      if (seconds <= 0 && seconds > -10) return "just now";
      const units = [["d", 86400, 2], ["h", 3600, 1.5], ["min", 60, 1], ["s", 1, 0]];
      const [unit, size] = units.find(([, size, from]) => Math.abs(seconds) >= size * from);
      const amount = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
      return seconds > 0 ? `in ${amount}` : `${amount} ago`;
    },
  },
};

document.cookie = `zone=${formats.full.resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

function showTimes(selector) {
  for (const time of document.querySelectorAll(selector)) {
    const date = new Date(time.dateTime);
    time.textContent = formats[time.dataset.style].format(date);
    time.title = formats.title.format(date);
  }
}

function showWaitingInTitle() {
  const count = document.querySelector("#waiting .count")?.textContent;
  document.title = (count ? `(${count}) ` : "") + document.title.replace(/^\(\d+\) /, "");
}

function refresh() {
  showTimes("time:not([title])");
  showWaitingInTitle();
}

refresh();
document.addEventListener("htmx:afterSwap", refresh);
setInterval(() => showTimes("time[data-style=relative]"), 5000);

// Polling.

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const offline = document.getElementById("offline");
  if (offline) offline.hidden = detail.xhr.status > 0 && detail.xhr.status < 500;
});

// A list that refreshes must not put another row under the pointer, take away the one that has the
// focus, or close a menu. It waits for the next poll instead.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const list = detail.target;
  if (!list.matches("[data-holds-still]") || !detail.shouldSwap) return;
  const fresh = new DOMParser().parseFromString(detail.serverResponse, "text/html");
  const ids = (root) => [...root.querySelectorAll("[data-row]")].map((row) => row.id);
  const [before, after] = [ids(list), ids(fresh)];
  const pointed = matchMedia("(hover)").matches && list.querySelector("[data-row]:hover, .pager:hover");
  const focused = list.querySelector(":focus");
  const wouldMove = pointed && (!pointed.id || before.indexOf(pointed.id) !== after.indexOf(pointed.id));
  const wouldBlur = focused && !fresh.getElementById(focused.id);
  if (!wouldMove && !wouldBlur && !list.querySelector("details[open]")) return;
  detail.shouldSwap = false;
  list.classList.add("is-held");
  for (const id of before) document.getElementById(id).classList.toggle("gone", !after.includes(id));
});

// The list beside a card opens at that card's row.
document.addEventListener("htmx:afterSwap", ({ target }) => {
  const row = target.matches(".beside") && target.querySelector("[data-row][aria-current]");
  if (row) target.scrollTop = row.offsetTop - target.clientHeight / 3;
});

// The tree stays where it was scrolled to, unless the chosen span would then be out of sight.
let treeScroll = 0;
function showChosenSpan() {
  const row = document.querySelector(".tree [aria-current]");
  if (!row) return;
  const tree = row.closest(".tree");
  const isInSight = row.offsetTop >= treeScroll && row.offsetTop < treeScroll + tree.clientHeight - 10;
  treeScroll = tree.scrollTop = isInSight ? treeScroll : row.offsetTop - tree.clientHeight / 3;
  tree.onscroll = () => (treeScroll = tree.scrollTop);
}
showChosenSpan();
document.addEventListener("htmx:afterSwap", ({ target, detail }) => {
  if (target.id !== "trace") return;
  showChosenSpan();
  const wasChosen = detail.requestConfig.triggeringEvent.type === "click";
  if (wasChosen) history.replaceState(null, "", target.querySelector("[aria-current]").href);
});

addEventListener("pagehide", () => {
  const form = document.getElementById("company");
  if (!form) return;
  const leaving = new FormData(form);
  leaving.set("left", "");
  navigator.sendBeacon(form.getAttribute("hx-post"), leaving);
});

// A decision opens the next card, and the second half of a double tap must not land on its buttons.
if (document.getElementById("decided")) {
  const buttons = document.querySelectorAll("[data-decides] button:not([hidden])");
  for (const button of buttons) button.style.pointerEvents = "none";
  setTimeout(() => buttons.forEach((button) => (button.style.pointerEvents = "")), 600);
}

// Typing on a card. The server holds on to it when the form is sent with its hidden "keep" button.

const keeper = () => document.querySelector("button[name=keep]");

document.addEventListener("input", ({ target }) => {
  target.form?.querySelector("button[name=keep]")?.setAttribute("data-typed", "");
  // Until the check has answered, the changes that it last showed are out of date.
  if (target.closest(".editor")) document.getElementById("edit-check").ariaBusy = "true";
});

// After Back, the browser silently refills the form, so its values are shown and checked afresh.
addEventListener("pageshow", () => {
  const form = keeper()?.form;
  if (!form) return;
  const asServed = form.cloneNode(true);
  asServed.reset();
  for (const [place, control] of [...form.elements].entries()) {
    const served = asServed.elements[place];
    if (control.value === served.value && control.checked === served.checked) continue;
    control.classList.add("is-typed");
    control.closest("details")?.setAttribute("open", "");
    control.dispatchEvent(new Event("input", { bubbles: true }));
  }
});

document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target.id === "edit-check") target.ariaBusy = null;
});

document.addEventListener("click", (event) => {
  if (!event.target.closest("a[data-keeps-typing]") || !keeper()) return;
  event.preventDefault();
  keeper().click();
});

// A poll that finds the sign-in expired leads to the sign-in page, but never away from typing.
document.addEventListener("htmx:beforeOnLoad", (event) => {
  const notice = document.getElementById("signed-out");
  if (!notice) return;
  notice.hidden = !event.detail.xhr.getResponseHeader("HX-Redirect");
  if (notice.hidden) return;
  event.preventDefault();
  if (!document.querySelector("[data-typed]")) location.assign(notice.querySelector("a").href);
});

// The JSON editor follows the fields, but a late answer must not replace what was typed in it.
document.addEventListener("htmx:oobBeforeSwap", (event) => {
  const editor = event.target.querySelector("textarea");
  if (editor && editor.value !== editor.defaultValue) event.preventDefault();
});

// Keys.

document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, textarea, select");
  if (typing && event.key === "Escape" && !event.isComposing) typing.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const shown = (name) =>
    [...document.querySelectorAll(`[data-${name}]`)].find((e) => e.dataset[name] === event.key && e.offsetParent);
  // A key never presses a button that decides. It only moves the focus there.
  const bound = shown("key") ?? shown("moves");
  if (bound) {
    event.preventDefault();
    bound.focus();
    return bound.matches("input, [data-moves]") || bound.click();
  }
  const step = { j: 1, k: -1 }[event.key];
  if (!step) return;
  const rows = [...document.querySelectorAll("[data-row]")];
  const current = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[Math.max(0, current + step)]?.focus();
});

// Search as you type. An input method's composition is left alone until it ends.

for (const type of ["input", "compositionend"]) {
  document.addEventListener(type, ({ target, isComposing }) => {
    if (isComposing || !target.form?.matches("[data-live-search]")) return;
    const given = [...new FormData(target.form)].filter(([, value]) => value);
    history.replaceState(null, "", `?${new URLSearchParams(given)}`);
    htmx.trigger(target.form, "typed");
  });
}

// Mark, in the steps themselves, whatever the snippets above them marked.
function highlight() {
  const marks = [...document.querySelectorAll("#matches mark")];
  const words = new Set(marks.map((mark) => mark.textContent.toLowerCase()));
  const steps = document.querySelector(".steps");
  if (!steps || !CSS.highlights) return;
  const found = new Highlight();
  for (const walker = document.createTreeWalker(steps, NodeFilter.SHOW_TEXT); words.size && walker.nextNode(); ) {
    const node = walker.currentNode;
    const text = node.data.toLowerCase();
    for (const word of words) {
      for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
        found.add(new StaticRange({ startContainer: node, startOffset: at, endContainer: node, endOffset: at + word.length }));
      }
    }
  }
  CSS.highlights.set("found", found);
}

highlight();
document.addEventListener("htmx:afterSwap", highlight);

// Buttons and forms.

document.addEventListener("change", ({ target }) => {
  const { maxMb, checks } = target.dataset;
  if (checks) for (const box of document.getElementsByName(checks)) box.checked = target.checked;
  if (!maxMb) return;
  const size = [...target.files].reduce((sum, file) => sum + file.size + 1000, 0);
  target.setCustomValidity(size > maxMb * 2 ** 20 ? `These files are larger than ${maxMb} MB.` : "");
});

document.addEventListener("click", async ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(target) || target.closest("button")) menu.open = false;
  }
  const { fills, copies, prints, goesBack } = target.dataset ?? {};
  if (prints) print();
  if (goesBack) history.back();
  if (fills) {
    const field = document.getElementById(fills);
    field.value = target.textContent;
    field.focus();
  }
  if (copies) {
    const source = document.getElementById(copies);
    getSelection().selectAllChildren(source);
    // A page without HTTPS has no clipboard object, but may still copy its selection.
    const written = await navigator.clipboard?.writeText(source.textContent).then(() => true, () => false);
    target.textContent = written || document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (target.textContent = "Copy"), 2000);
  }
});

// On a phone, the current tab may lie past the edge of its row.
for (const tab of document.querySelectorAll(".tabs [aria-current]")) {
  const row = tab.closest(".tabs");
  row.scrollLeft += Math.max(0, tab.getBoundingClientRect().right - row.getBoundingClientRect().right);
}

// A second tap, while the first is on its way, would start a second run.
document.addEventListener("submit", (event) => {
  const form = event.target;
  const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
  if (form.dataset.sent || (question && !confirm(question))) return event.preventDefault();
  form.dataset.sent = "yes";
  setTimeout(() => delete form.dataset.sent, 2000);
});
