"""The development kernel's schemas mean what they mean to the Node kernel."""

import pytest

import telo_abi as telo
from telo_abi.testing.schemas import issues_of


@pytest.mark.parametrize(
    ("pattern", "text", "matches"),
    [
        (r"^\d+$", "١٢", False),
        (r"^\w+$", "é", False),
        ("^a$", "a\n", False),
        ("^.$", "\r", False),
        ("^.$", "😀", True),
        (r"^\s$", "\ufeff", True),
        (r"^\p{Lu}$", "É", True),
        (r"^(?<twice>a)\k<twice>$", "aa", True),
        (r"(?<=a+)b", "aab", True),
        ("^[^]$", "\n", True),
    ],
)
def test_a_pattern_is_javascripts_wherever_it_stands(pattern, text, matches):
    keyed = {"patternProperties": {pattern: {}}, "additionalProperties": False}
    recursive = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "pattern": pattern,
        "items": {"$ref": "#"},
    }
    assert (not issues_of(text, {"pattern": pattern})) is matches
    assert (not issues_of([text], recursive)) is matches
    assert (not issues_of({text: 1}, keyed)) is matches
    assert (not issues_of({text: 1}, {"propertyNames": {"pattern": pattern}})) is matches
    assert bool(issues_of({text: 1}, {"patternProperties": {pattern: {"type": "null"}}})) is matches


@pytest.mark.parametrize("pattern", ["(?P<name>a)", r"a\Z", "(?i)a"])
def test_a_pattern_that_only_python_reads_is_refused(pattern):
    with pytest.raises(telo.Error, match="not a JavaScript regular expression"):
        issues_of("a", {"pattern": pattern})
