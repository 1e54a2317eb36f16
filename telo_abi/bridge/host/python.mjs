// Finds the interpreter for a bundle, in the loader's order. It needs no shared library.

import { execFile } from "node:child_process";
import { constants, existsSync, readdirSync, rmSync } from "node:fs";
import { access, chmod, copyFile, mkdir, mkdtemp, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, delimiter, isAbsolute, join, resolve } from "node:path";
import process from "node:process";
import { promisify } from "node:util";

import { Failure, INCOMPATIBLE } from "../wire/failure.mjs";

const PROBE =
  "import sys; v = sys.version_info;" +
  " print('%s %d.%d%s' % (sys.implementation.name, v[0], v[1], 't' * ('t' in sys.abiflags)))";
const PROBE_TIMEOUT_MS = 20_000;
const SYSTEM_FOLDERS = ["/usr/local/bin", "/usr/bin", "/opt/homebrew/bin"];

/**
 * @param {string} bundle
 * @param {import("./settings.mjs").Settings} settings
 * @param {NodeJS.ProcessEnv} env
 */
export async function findPython(bundle, settings, env) {
  const { where, candidates } = await places(bundle, settings, env);
  const tried = [];
  for (const candidate of new Set(candidates)) {
    const fault = await faultOf(candidate, settings.python, env);
    if (!fault) return candidate;
    tried.push(`\n  ${candidate}: ${fault}`);
  }
  throw new Failure(
    INCOMPATIBLE,
    `found no CPython ${settings.python} ${where}. Tried:${tried.join("")}\n` +
      "Install one and set TELO_PYTHON to its interpreter's path, or make the bundle again with" +
      " the Python that this machine has.",
  );
}

/**
 * @param {string} bundle
 * @param {import("./settings.mjs").Settings} settings
 * @param {NodeJS.ProcessEnv} env
 */
async function places(bundle, { python, interpreter, editable }, env) {
  if (env.TELO_PYTHON) return { where: "at TELO_PYTHON", candidates: [resolve(env.TELO_PYTHON)] };
  if (editable) {
    return {
      where: "in the environment that this editable bundle uses",
      candidates: [interpreter],
    };
  }
  if (!isAbsolute(interpreter)) {
    return { where: "in the bundle", candidates: [await runnable(join(bundle, interpreter))] };
  }
  const folders = [
    ...(env.PATH ?? "").split(delimiter),
    ...SYSTEM_FOLDERS,
    ...managed(env.PYENV_ROOT, "versions"),
    ...managed(env.HOME, ".pyenv/versions"),
    ...managed(env.HOME, ".local/share/uv/python"),
  ];
  const others = folders.filter(isAbsolute).map((folder) => join(folder, `python${python}`));
  return {
    where: "where the bundle was made, on PATH, in the system's folders, or under pyenv or uv",
    candidates: [interpreter, ...others.filter((path) => existsSync(path))],
  };
}

/**
 * The `bin` folders of a version manager's installations.
 * @param {string | undefined} root
 * @param {string} below
 */
function managed(root, below) {
  if (!root) return [];
  try {
    const names = readdirSync(join(root, below)).sort().reverse();
    return names.map((name) => join(root, below, name, "bin"));
  } catch {
    return [];
  }
}

/**
 * Publishing clears every exec bit, and may unpack the bundle where it cannot be changed.
 * @param {string} interpreter
 */
async function runnable(interpreter) {
  if (!existsSync(interpreter)) return interpreter;
  try {
    await access(interpreter, constants.X_OK).catch(() => chmod(interpreter, 0o755));
    return interpreter;
  } catch {
    const prefix = await mkdtemp(join(tmpdir(), "telo-python-"));
    process.once("exit", () => rmSync(prefix, { recursive: true, force: true }));
    const copy = join(prefix, "bin", basename(interpreter));
    await mkdir(join(prefix, "bin"));
    await copyFile(interpreter, copy);
    await chmod(copy, 0o755);
    await symlink(join(interpreter, "../../lib"), join(prefix, "lib"));
    return copy;
  }
}

/**
 * Why this interpreter will not do, or undefined if it will.
 * @param {string} interpreter
 * @param {string} version
 * @param {NodeJS.ProcessEnv} env
 */
async function faultOf(interpreter, version, env) {
  if (!existsSync(interpreter)) return "there is no such file";
  try {
    const options = { env, timeout: PROBE_TIMEOUT_MS };
    const { stdout } = await promisify(execFile)(interpreter, ["-I", "-S", "-c", PROBE], options);
    const found = stdout.trim();
    if (found === `cpython ${version}`) return undefined;
    return /^\w+ \d+\.\d+t?$/.test(found) ? `it is ${found}` : "it is not Python";
  } catch (error) {
    const { code, signal } = /** @type {any} */ (error);
    return `it does not run as Python 3 (${code ?? signal})`;
  }
}
