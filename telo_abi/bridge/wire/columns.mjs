// A long list of rows crosses as its keys and its columns, so that no key is written twice.

const FEWEST_ROWS = 32;

/**
 * Undefined unless the list is long, and its items are plain objects that have the same keys in
 * the same order and hold only scalars.
 * @param {any[]} list
 * @param {(item: unknown) => boolean} isRow
 */
export function columnsOf(list, isRow) {
  if (list.length < FEWEST_ROWS || !isRow(list[0])) return undefined;
  const keys = Object.keys(list[0]);
  if (!keys.length || keys.some((key) => key === "$telo" || !key.isWellFormed())) return undefined;
  /** @type {unknown[][]} */
  const columns = keys.map(() => new Array(list.length));
  for (let index = 0; index < list.length; index++) {
    const row = list[index];
    if (!isRow(row)) return undefined;
    let at = 0;
    for (const key in row) {
      const cell = row[key];
      if (key !== keys[at] || !isScalar(cell)) return undefined;
      columns[at++][index] = cell;
    }
    if (at < keys.length) return undefined;
  }
  return { keys, columns };
}

/**
 * Whether it is sure to cross. A fault is left for the walk that knows the row's pointer.
 * @param {unknown} cell
 */
function isScalar(cell) {
  if (typeof cell === "string") return cell.isWellFormed();
  if (typeof cell === "bigint") return BigInt.asIntN(64, cell) === cell;
  return typeof cell === "number" || typeof cell === "boolean" || cell === null;
}
