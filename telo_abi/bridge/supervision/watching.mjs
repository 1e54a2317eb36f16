// Notices edits to the Python files of an editable bundle's source.

import { existsSync, readdirSync, rm, stat, watch } from "node:fs";
import { basename, dirname, join } from "node:path";

// Only what Python could import from, which leaves out hidden folders.
const IMPORTABLE = /^(?!__pycache__$|node_modules$)[\p{ID_Start}_]\p{ID_Continue}*$/u;
const NOT_SOURCES = ["pyvenv.cfg", "bundle.conf"];
// A single file may be in a folder as large as a home.
const MOST_FOLDERS = 2_000;

/**
 * For as long as Node runs. Its own recursive watch would also walk a virtual environment.
 * @param {string} source A file or a project's folder.
 * @param {(file: string) => void} changed
 */
export function watchSources(source, changed) {
  /** @type {Map<string, import("node:fs").FSWatcher>} */
  const watchers = new Map();

  /** @param {string} top */
  function add(top) {
    const folders = [top];
    for (const folder of folders) {
      watchers.get(folder)?.close();
      watchers.delete(folder);
      if (watchers.size >= MOST_FOLDERS || NOT_SOURCES.some((it) => existsSync(join(folder, it))))
        continue;
      for (const entry of entriesOf(folder)) {
        if (entry.isDirectory() && IMPORTABLE.test(entry.name))
          folders.push(join(folder, entry.name));
      }
      try {
        const watcher = watch(folder, { persistent: false }, (event, name) => {
          if (name?.endsWith(".py") && !name.startsWith(".")) edited(join(folder, name));
          else if (name && event === "rename" && IMPORTABLE.test(name))
            stat(join(folder, name), (_, found) => found?.isDirectory() && add(join(folder, name)));
        });
        watchers.set(
          folder,
          watcher.on("error", () => {}),
        );
      } catch (/** @type {any} */ error) {
        if (!["ENOENT", "EACCES"].includes(error.code)) console.error(`telo-abi: ${error.message}`);
      }
    }
  }

  /** @param {string} file */
  function edited(file) {
    // Python would take its cached bytecode for an edit of the same size in the same second.
    const [cache, stem] = [join(dirname(file), "__pycache__"), basename(file, "py")];
    for (const { name } of entriesOf(cache)) {
      if (name.startsWith(stem)) rm(join(cache, name), () => {});
    }
    changed(file);
  }

  add(source.endsWith(".py") ? dirname(source) : source);
}

/**
 * None if it is not a folder, or has gone.
 * @param {string} folder
 */
function entriesOf(folder) {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    return [];
  }
}
