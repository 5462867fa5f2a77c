// Making and finding elements. Strings always become text nodes, and the content policy forbids any other way.

/** @import {Gap} from "./types.js" */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string | false | null | undefined)[]} children
 */
export function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {HTMLElement} [Kind=HTMLElement]
 * @param {string} id
 * @param {new () => Kind} [kind]
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof (kind ?? HTMLElement))) throw new Error(`The page has no #${id}`);
  return /** @type {Kind} */ (element);
}

/** @param {string} name */
export function icon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.appendChild(document.createElementNS(svg.namespaceURI, "use")).setAttribute("href", `#icon-${name}`);
  svg.ariaHidden = "true";
  return svg;
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Rebuilds the element only if the facts have changed, so that an update keeps focus, selected text and pictures.
 * @param {Element} element
 * @param {unknown} facts
 * @param {() => (Node | string | false | null | undefined)[]} build
 */
export function redraw(element, facts, build) {
  const text = JSON.stringify(facts) ?? "";
  if (drawnFrom.get(element) === text) return;
  drawnFrom.set(element, text);
  element.replaceChildren(...build().flatMap((child) => child || []));
}

/** @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {string} label @param {() => unknown} action @param {Record<string, string>} attributes */
export function button(label, action, attributes = {}) {
  const element = make("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", action);
  return element;
}

/** @param {[string, string][]} facts */
export function terms(facts) {
  return facts.flatMap(([name, value]) => [make("dt", {}, name), make("dd", { dir: "auto" }, value)]);
}

/** @param {Gap} gap */
export function emptyPlace({ kind, detail }) {
  const why = detail && make("small", {}, ...withCommands(detail));
  return make("div", { class: "gap", "data-kind": kind }, make("b", {}, kind), why);
}

/** @param {string} id @param {string} alt */
export function thumbnail(id, alt = "") {
  const image = make("img", { src: `thumbnails/${id}`, alt, draggable: "false" });
  image.addEventListener("error", () => image.classList.add("broken"));
  return image;
}

/** The daemon puts commands in backticks. @param {string} text */
export function withCommands(text) {
  return text.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part));
}
