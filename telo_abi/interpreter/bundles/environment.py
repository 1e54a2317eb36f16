"""Making the interpreter behave as the bundled project's own environment would.

A child interpreter must see the bundle's packages, and the host's `environ` is not ours to change.
So `sys.executable` becomes the interpreter of a small virtual environment that lists them.
"""

import os
import site
import sys
from types import ModuleType

from telo_abi.interpreter.bundles.restoring import restored
from telo_abi.interpreter.bundles.run_cache import cached, line_that_holds
from telo_abi.interpreter.bundles.settings import PYTHON, Settings
from telo_abi.interpreter.import_hooks import after_import

# How `telo-py bundle` begins a Python script, which the shell and Python can both read.
SCRIPT_START = b"#!/bin/sh\n''':'\n"
_LAYOUT = 3
_PTH = f"lib/python{PYTHON}/site-packages/bundles.pth"

# What children need of the bundles so far: folders of packages, of own code and of programs.
_sites: list[str] = []
_roots: list[str] = []
_commands: dict[str, str] = {}
_mirrors: list[str] = []
_interpreter = sys.executable
_search_path = os.environ.get("PATH", os.defpath)


def activate(bundle: str, settings: Settings, guest: bool) -> None:
    """A `guest` is in an interpreter that the host started, whose settings stay the host's."""
    if settings.editable and not os.path.exists(os.path.join(bundle, settings.source)):
        warn(
            f"{bundle} is an editable bundle, which runs {settings.source} in place, and that is"
            " not here. To ship a project, run `telo-py bundle` without `--editable`"
        )
    try:
        place = bundle if settings.editable else restored(bundle)
    except OSError as error:
        place = bundle
        warn(f"the programs in {bundle} cannot be run: {error}")
    sites = [os.path.join(place, each) for each in (*settings.sites, settings.runtime)]
    sites = list(dict.fromkeys(sites))
    # Last, so that nothing the host or an earlier bundle imports can change.
    for folder in sites:
        if folder not in sys.path:
            site.addsitedir(folder)
    if not guest and not settings.editable:
        try:
            _share_with_children(bundle, place, settings, sites)
        except OSError as error:
            warn(f"child interpreters will not see the packages of {bundle}: {error}")


def warn(text: str) -> None:
    print(f"telo-abi: {text}", file=sys.stderr, flush=True)


def _share_with_children(bundle: str, place: str, settings: Settings, sites: list[str]) -> None:
    global _interpreter
    if not _sites:
        # As in a virtual environment, this is where `bin` and `share` are looked for.
        sys.prefix = sites[0]
        after_import("subprocess", _keep_site_in_children)
        if _is_carried(bundle, settings):
            _interpreter = os.path.join(place, settings.interpreter)
    source = os.path.join(bundle, settings.source)
    roots = [f"{source}/src", source] if os.path.isdir(source) else [os.path.dirname(source)]
    _roots.extend(filter(os.path.isdir, roots))
    _sites.extend(sites)
    _mirrors.extend({place} - {bundle})
    for folder in filter(os.path.isdir, (os.path.join(each, "bin") for each in sites)):
        for name in sorted(os.listdir(folder)):
            _commands.setdefault(name, os.path.join(folder, name))
    inputs = (_LAYOUT, PYTHON, _interpreter, _sites, _roots, _commands)
    folder = cached(bundle, inputs, _write_environment, _PTH)
    sys.executable = f"{folder}/bin/python"
    programs = f"{folder}/by-name:{folder}/bin"
    # Python's own copy alone, which is what `subprocess` and `shutil.which` search.
    vars(os.environ)["_data"][b"PATH"] = os.fsencode(f"{programs}:{_search_path}")


def _keep_site_in_children(subprocess: ModuleType) -> None:
    """`multiprocessing` and joblib hand our own `-S` on, which would hide the packages."""
    flags = subprocess._args_from_interpreter_flags
    vars(subprocess)["_args_from_interpreter_flags"] = lambda: [it for it in flags() if it != "-S"]


def _is_carried(bundle: str, settings: Settings) -> bool:
    if os.path.isabs(settings.interpreter):
        return False
    ours = os.path.join(bundle, os.path.dirname(settings.interpreter), "../lib")
    return os.path.realpath(ours) == os.path.realpath(os.path.join(sys.base_prefix, "lib"))


def _write(folder: str, name: str, text: str, mode: int = 0o644) -> None:
    path = os.path.join(folder, name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(os.fsencode(text))
    os.chmod(path, mode)


def _quoted(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"


def _write_environment(draft: str, final: str) -> None:
    real = os.path.realpath(_interpreter)
    settings = f"home = {os.path.dirname(real)}\ninclude-system-site-packages = false\n"
    _write(draft, "pyvenv.cfg", settings)
    lines = [f"import site; site.addsitedir({each!a})\n" for each in _sites]
    lines.append(f"import sys; sys.path += {_roots!a}\n")
    # A child may outlive this process, so it keeps the cache's folders from being pruned itself.
    lines += map(line_that_holds, (final, *_mirrors))
    _write(draft, _PTH, "".join(lines))
    os.mkdir(os.path.join(draft, "bin"))
    interpreters = ("python", "python3", f"python{PYTHON}")
    for name in interpreters:
        os.symlink(real, os.path.join(draft, "bin", name))
        # Started by its bare name, Python would look for itself on the host's PATH.
        command = f"exec {_quoted(f'{final}/bin/{name}')}"
        _write(draft, f"by-name/{name}", f'#!/bin/sh\n{command} "$@"\n', 0o755)
    for name, path in _commands.items():
        if name in interpreters:
            continue
        if _is_console_script(path):
            command = f"exec {_quoted(f'{final}/bin/python')} {_quoted(path)}"
            _write(draft, f"bin/{name}", f'#!/bin/sh\n{command} "$@"\n', 0o755)
        else:
            os.symlink(path, os.path.join(draft, "bin", name))


def _is_console_script(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(SCRIPT_START)) == SCRIPT_START
