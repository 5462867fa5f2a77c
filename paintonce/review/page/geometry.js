// Where each tile goes. All are the same size, so this is arithmetic, however many there are.

const GAP = 12;
const BETWEEN_ROWS = 12; // further room between two rows of the batch on one line
const CAPTION = 68;
const NARROWEST = 140;
const USUAL = 220;
const WIDEST = 400; // a thumbnail's size

/**
 * @param {number} room the width to fill
 * @param {number} count of tiles
 * @param {number} across how many tiles make a row of the batch, which stay together
 * @param {number} shape of a picture, as width over height
 */
export function geometry(room, count, across, shape) {
  const fitting = (/** @type {number} */ width) => Math.max(Math.floor((room + GAP) / (width + GAP)), 1);
  // A row that is too wide for one line takes several of its own.
  const linesARow = Math.ceil(across / fitting(NARROWEST));
  const usual = Math.max(fitting(USUAL), Math.min(fitting(NARROWEST), 2));
  const rowsALine =
    linesARow > 1 ? 1 : Math.max(Math.min(Math.round(usual / across), Math.floor(fitting(NARROWEST) / across)), 1);
  const columns = Math.ceil(across / linesARow) * rowsALine;
  const between = across > 1 ? BETWEEN_ROWS : 0;
  const width = Math.min(Math.floor((room - GAP * (columns - 1) - between * (rowsALine - 1)) / columns), WIDEST);
  const height = Math.round(width / Math.min(Math.max(shape, 0.67), 1.6)) + CAPTION;
  const pitch = height + GAP;
  const slotsARow = linesARow > 1 ? columns * linesARow : across;
  const slotOf = (/** @type {number} */ index) => Math.floor(index / across) * slotsARow + (index % across);
  const lineOf = (/** @type {number} */ index) => Math.floor(slotOf(index) / columns);
  const columnOf = (/** @type {number} */ index) => slotOf(index) % columns;
  const lines = count ? lineOf(count - 1) + 1 : 0;

  return {
    width,
    height,
    pitch,
    lines,
    columns,
    lineOf,
    columnOf,
    /** @param {number} index */
    leftOf: (index) => columnOf(index) * (width + GAP) + Math.floor(columnOf(index) / across) * between,
    /** The tile at that place or, where there is none, the one before it. @param {number} line @param {number} column */
    indexAt(line, column) {
      const slot = Math.min(Math.max(line, 0), Math.max(lines - 1, 0)) * columns + column;
      const index = Math.floor(slot / slotsARow) * across + Math.min(slot % slotsARow, across - 1);
      return Math.min(index, count - 1);
    },
  };
}
