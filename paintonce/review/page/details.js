// All that is known of a take, beside the large view.

/** @import {Take, Tile} from "./types.js" */

import { byId, make, redraw, terms, withCommands } from "./dom.js";

/** @param {Tile | null | undefined} tile @param {Take | null | undefined} take */
export function drawDetails(tile, take) {
  const facts = [...(tile?.labels ?? []), ...(take?.facts ?? [])];
  const notes = [...(take?.images.length && take.gap ? [take.gap.detail] : []), ...(take?.notes ?? [])];
  redraw(byId("details"), [take?.prompt, facts, notes], () =>
    take
      ? [
          make("h3", {}, "Prompt"),
          make("p", { class: "prompt", dir: "auto" }, take.prompt),
          make("dl", {}, ...terms(facts)),
          notes.length > 0 && make("h3", {}, "Notes"),
          ...notes.map((note) => make("p", { class: "soft" }, ...withCommands(note))),
        ]
      : [],
  );
}
