"""A first controller. `make demo` runs it inside the C kernel."""

import logging
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import telo_abi as telo

log = logging.getLogger(__name__)


@dataclass
class Request:
    text: str
    top: int = 3


@telo.controller
def word_count(inputs: Request) -> dict[str, object]:
    words = re.findall(r"\w+", unicodedata.normalize("NFC", inputs.text.casefold()))
    if not words:
        raise telo.Error("ERR_NO_WORDS", "there are no words to count")
    log.info("counting %d words", len(words))
    return {"commonest": [word for word, _ in Counter(words).most_common(inputs.top)]}
