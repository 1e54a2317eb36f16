"""Reading the `controllers:` lines of a definition."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from telo_abi.tools.bundle.bridge import MODULE
from telo_abi.tools.bundle.targets import this_machine

BRIDGED = re.compile(rf"pkg:telo/local/js\?(?:.*&)?path=([^&#]*)/{re.escape(MODULE)}(?:&.*)?#(.*)")
NATIVE = re.compile(r"pkg:telo/local/dylib\?(?:.*&)?path=([^&#]*)/controller\.(?:so|dylib)")


def candidates_of(definition: dict[str, Any]) -> list[str]:
    listed = definition.get("controllers")
    return [str(each) for each in listed] if isinstance(listed, list) else []


def bridged(definition: dict[str, Any]) -> list[re.Match[str]]:
    """Its candidates that lead into a bundle of ours, each with its folder and its controller."""
    return list(filter(None, map(BRIDGED.fullmatch, candidates_of(definition))))


def bundles_here(definition: dict[str, Any]) -> list[str]:
    """The folders of those that are not for another platform."""
    machine = this_machine()

    def is_for_here(candidate: str) -> bool:
        axes = dict(parse_qsl(urlsplit(candidate).query))
        return all(
            axes.get(it, here) == here for it, here in (("os", machine.os), ("arch", machine.arch))
        )

    return [unquote(each[1]) for each in bridged(definition) if is_for_here(each[0])]
