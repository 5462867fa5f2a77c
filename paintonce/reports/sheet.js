// The contact sheet's filter, lazy thumbnails and large view. It is written into the page.

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const words = /** @type {HTMLInputElement} */ (byId("words"));
const kind = /** @type {HTMLSelectElement} */ (byId("kind"));
const large = /** @type {HTMLDialogElement} */ (byId("large"));
const rows = [...document.querySelectorAll("section")];
const links = [...document.querySelectorAll("main a")];
const shownLinks = () => links.filter((link) => !link.closest("[hidden]"));

/** @param {Element} row */
function loadThumbnails(row) {
  for (const image of row.querySelectorAll("img")) image.src ||= image.dataset.src ?? "";
}

const nearby = new IntersectionObserver(
  (entries) => {
    for (const entry of entries) if (entry.isIntersecting) loadThumbnails(entry.target);
  },
  { rootMargin: "1200px" },
);
for (const row of rows) nearby.observe(row);
addEventListener("beforeprint", () => {
  for (const row of rows) if (!row.hidden) loadThumbnails(row);
});

/** For matching that ignores case and accents, as `fold` in ipc/gallery.py does. @param {string} text */
function fold(text) {
  const plain = text.toUpperCase().toLowerCase().normalize("NFKD");
  return plain.replace(/[\u0300-\u036f]/g, "").replace(/[øłđς]/g, (letter) => "oldσ".charAt("øłđς".indexOf(letter)));
}

/** @param {Element | null | undefined} parent @param {string} selector */
const textsIn = (parent, selector) => [...(parent?.querySelectorAll(selector) ?? [])].map((part) => part.textContent);

/** @type {string[] | undefined} */
let texts;

function filter() {
  const wanted = fold(words.value).split(/\s+/).filter(Boolean);
  if (wanted.length) texts ??= rows.map((row) => fold(textsIn(row, ".labels, .prompt, figcaption, .gap").join(" ")));
  for (const [index, row] of rows.entries()) {
    const hasWords = wanted.every((word) => texts?.[index]?.includes(word));
    row.hidden = !hasWords || Boolean(kind.value && !row.querySelector(kind.value));
  }
  const left = rows.filter((row) => !row.hidden).length;
  const pictures = shownLinks().length;
  const counts = `${left} of ${rows.length} rows, ${pictures} ${pictures === 1 ? "picture" : "pictures"}`;
  byId("shown").textContent = left < rows.length ? counts : "";
}

/** The link whose picture is in the large view. @type {Element | undefined} */
let viewed;

/** The address says which picture is large, so that Back closes it and a reload keeps it. */
function showAddressed() {
  const link = links[Number(location.hash.replace("#picture-", "")) - 1];
  if (!link) {
    large.close();
    if (viewed instanceof HTMLElement) viewed.focus(); // which scrolls only if it is out of sight
    viewed = undefined;
    return;
  }
  viewed = link;
  const shown = shownLinks();
  const image = new Image();
  image.src = link.getAttribute("href") ?? "";
  image.alt = "The file cannot be shown. It may have been moved.";
  image.onload = () => image.setAttribute("alt", link.querySelector("img")?.alt ?? "");
  byId("picture").replaceChildren(image);
  byId("file").setAttribute("href", image.src);
  byId("file").textContent = link.nextElementSibling?.firstChild?.textContent ?? "";
  byId("place").textContent = `${shown.indexOf(link) + 1} of ${shown.length}`;
  const about = [...textsIn(link.closest(".row"), ".labels"), ...textsIn(link.closest(".frame"), ".variant")];
  byId("about").textContent = [about.join(" · "), ...textsIn(link.closest(".row"), ".prompt")].join("\n").trim();
  if (!large.open) large.showModal();
}

const addressOf = (/** @type {Element} */ link) => `#picture-${links.indexOf(link) + 1}`;

/** @param {number} by */
function step(by) {
  const shown = shownLinks();
  const link = viewed && shown[shown.indexOf(viewed) + by];
  if (!link) return;
  history.replaceState(history.state, "", addressOf(link));
  showAddressed();
}

/** @param {Event} event */
function close(event) {
  event.preventDefault();
  if (history.state === "opened here") return history.back();
  history.replaceState(null, "", location.href.split("#")[0]);
  showAddressed();
}

addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("main a:not(.gap)");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState("opened here", "", addressOf(link));
  showAddressed();
});
addEventListener("keydown", (event) => {
  if (!large.open || event.altKey) return;
  if (event.key === "ArrowLeft") step(-1);
  if (event.key === "ArrowRight") step(1);
  if (event.key === "Escape" && !event.repeat) close(event);
});
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("close").onclick = close;
large.oncancel = close;
// After the browser has put the scroll position back.
addEventListener("popstate", () => setTimeout(showAddressed));
words.oninput = filter;
kind.oninput = filter;
// After a reload, the browser fills the fields in again without an input event.
addEventListener("pageshow", () => {
  filter();
  showAddressed();
});
