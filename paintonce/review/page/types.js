// The shapes of what the server sends. `tiles.py`, `summaries.py` and `api.py` make them.

/** @typedef {"kept" | "rejected" | null} Verdict */
/** @typedef {{kind: string, detail: string}} Gap */

/**
 * @typedef {object} Take
 * @property {string} job
 * @property {number} number
 * @property {Verdict} verdict
 * @property {boolean} finished
 * @property {boolean} can_judge
 * @property {string[]} images
 * @property {string[]} flagged
 * @property {string[]} inputs
 * @property {Gap | null} gap
 * @property {string} prompt
 * @property {[string, string][]} facts
 * @property {string[]} notes
 */

/**
 * @typedef {object} Tile
 * @property {number} position
 * @property {string} layout
 * @property {string} name
 * @property {[string, string][]} labels
 * @property {string[]} variant
 * @property {number} chosen
 * @property {Take[]} takes
 */

/** @typedef {{layout: string, width: number, positions: number[], shape: number | null}} Outline */
/** @typedef {Partial<Record<string, number>>} Counts */
/** @typedef {{positions: number[], states: Counts, verdicts: Counts, models: Counts, redoing: number}} Found */
/** @typedef {{states: Counts, verdicts: Counts, images: string[]}} Cover */
/** @typedef {{queue: string, batch: string, resumable: boolean, reason: {message: string, next_step: string}}} Pause */

/**
 * The single paintings have only `pauses`.
 * @typedef {object} Progress
 * @property {Pause[]} pauses
 * @property {boolean} [finished]
 * @property {boolean} [stalled]
 * @property {string} [spent]
 * @property {string} [left]
 * @property {{count: number, since: number, due: number} | null} [at_vendor]
 * @property {string} [trouble]
 * @property {number | null} [seconds_left]
 * @property {number | null} [ended_at]
 */

/**
 * @typedef {object} Offer
 * @property {unknown} quote
 * @property {number} count
 * @property {boolean} paid
 * @property {string} price
 * @property {string} worst
 * @property {string} left
 * @property {boolean} economy
 * @property {{direct: string, economy: string} | null} routes
 * @property {boolean} may_run_out
 * @property {string[]} skipped
 */

export {};
