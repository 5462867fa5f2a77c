// The filters' controls, with their counts, and what the grid says when it is empty.

import { byId, make, setText, withCommands } from "./dom.js";
import { isListing, setFilter } from "./listing.js";
import { isFiltered, onChange, state } from "./state.js";
import { capital, number, STATES, total } from "./words.js";

const TYPING_MS = 150;
export const textField = byId("text", HTMLInputElement);
const states = byId("state", HTMLSelectElement);
const models = byId("model", HTMLSelectElement);
let typing = 0;

function draw() {
  const { found, filter } = state;
  for (const radio of byId("verdict").querySelectorAll("input")) {
    radio.checked = radio.value === filter.verdict;
    const counted = found && (radio.value ? (found.verdicts[radio.value] ?? 0) : total(found.states));
    if (radio.nextElementSibling) setText(radio.nextElementSibling, counted === null ? "" : number(counted));
  }
  const counted = (/** @type {number | undefined} */ value) => (found ? ` (${number(value ?? 0)})` : "");
  offer(states, filter.state, "Any state", STATES, (name) => capital(name) + counted(found?.states[name]));
  const names = [...new Set([...Object.keys(found?.models ?? {}), filter.model])].filter(Boolean).sort();
  offer(models, filter.model, "Any model", names, (name) => name + counted(found?.models[name]));
  models.hidden = names.length < 2 && !filter.model;

  byId("grid").ariaBusy = `${isListing()}`;
  byId("empty").hidden = !state.fault && (state.order.length > 0 || isListing());
  byId("unfilter").hidden = !isFiltered();
  byId("why-empty").replaceChildren(...withCommands(whyEmpty()));
}

function whyEmpty() {
  if (state.fault) return state.fault;
  if (isFiltered()) return "No picture matches.";
  return state.batch ? "This batch has no pictures." : "No single paintings yet. `paintonce paint PROMPT` makes one.";
}

/**
 * Changes the options in place, because replacing them would close an open menu.
 * @param {HTMLSelectElement} select
 * @param {string} chosen
 * @param {string} any
 * @param {string[]} values
 * @param {(value: string) => string} label
 */
function offer(select, chosen, any, values, label) {
  for (const [index, value] of ["", ...values].entries()) {
    const option = select.options[index] ?? select.appendChild(make("option", { value }));
    if (option.value !== value) option.value = value;
    setText(option, value ? label(value) : any);
  }
  select.length = values.length + 1;
  if (select.value !== chosen) select.value = chosen;
}

/** Without waiting for the user to stop typing. */
export function applyText() {
  clearTimeout(typing);
  if (textField.value !== state.filter.text) setFilter({ text: textField.value });
}

export function startFilters() {
  textField.value = state.filter.text;
  textField.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(applyText, TYPING_MS);
  };
  textField.onblur = applyText;
  states.onchange = () => setFilter({ state: states.value });
  models.onchange = () => setFilter({ model: models.value });
  for (const radio of byId("verdict").querySelectorAll("input")) {
    radio.onchange = () => setFilter({ verdict: radio.value });
  }
  byId("unfilter").onclick = () => {
    textField.value = "";
    setFilter({ verdict: "", state: "", model: "", text: "" });
  };
  onChange(draw);
}
