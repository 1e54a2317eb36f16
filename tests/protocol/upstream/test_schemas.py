"""Our table against upstream's schemas, as the `jsonschema` library reads them."""

import copy
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from telo_abi.protocol.messages import MESSAGES
from telo_abi.tools.conformance.bodies import shaped
from telo_abi.values._codec import decode
from telo_abi.values.errors import ShapeError
from tests.protocol.upstream.vectors import read, schemas

SCHEMAS, VALID = schemas(), read("messages.json")["valid"]


def javascript_pattern(validator, pattern, instance, schema):
    if isinstance(instance, str) and not re.search(re.sub(r"\$$", r"\\Z", pattern), instance, re.A):
        yield jsonschema.ValidationError("no match")


Validator = jsonschema.validators.extend(
    jsonschema.Draft7Validator, {"pattern": javascript_pattern}
)


def nodes(value):
    yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from nodes(each)


def maps(value):
    return [node for node in nodes(value) if isinstance(node, dict)]


ODD = [None, True, "", "a", "A.B", "a.b.c", "9", "/~2", "/a", "x\n", "é", [], [1], ["a"], {}]
ODD += [-1, 0, 1, 1.5, 3, 24, 25, 65535, 65536, 1e30, {"a": None}, {"a": 1}, {"a": "b"}]
MEMBERS = [pair for row in VALID for node in maps(row["body"]) for pair in node.items()]


def mutate(chance, body, schema):
    body = copy.deepcopy(body)
    names = [name for node in maps(schema) for name in node.get("properties", {})] or ["a"]
    choices = [option for node in maps(schema) for option in node.get("enum", [])]
    for _ in range(chance.randint(1, 2)):
        node = chance.choice([it for it in nodes(body) if isinstance(it, dict | list)])
        if isinstance(node, list):
            node[chance.randint(0, len(node)) :] = copy.deepcopy([chance.choice(ODD + choices)])
            continue
        name = chance.choice([*node, chance.choice(names), chance.choice(names), "other"])
        alike = [value for key, value in MEMBERS if key == name] or ODD
        old = node.pop(name, None)
        near = [old + "\n", old[1:], old[:-1], old.upper(), old + "~"] if type(old) is str else ODD
        if pool := chance.choice([ODD, ODD, alike, alike, near, choices, []]):
            node[name] = copy.deepcopy(chance.choice(pool))
    return body


def accepts(attempt, argument):
    try:
        attempt(argument)
    except ShapeError:
        return False
    return True


def test_the_table_has_upstreams_messages():
    assert len(SCHEMAS) == 70
    assert {
        name: (it.direction, it.synchronous, it.reentrant, it.reply is None)
        for name, it in MESSAGES.items()
    } == {
        name: (it["direction"], it["synchronous"], it["reentrant"], it["response"] is None)
        for name, it in SCHEMAS.items()
    }


@pytest.mark.parametrize("name", MESSAGES)
def test_our_verdict_is_jsonschemas(name):
    rows, verdicts = [row for row in VALID if row["message"] == name], set()

    @settings(max_examples=25)
    @given(st.randoms(use_true_random=True))
    def agree(chance):
        for row in rows * 30:
            schema = SCHEMAS[name][row["part"]]
            body = mutate(chance, row["body"], schema)
            shape, payload, _ = shaped(name, row["part"], body)
            verdict = Validator(schema).is_valid(body)
            assert accepts(shape.decode, payload) == verdict, body
            assert accepts(shape.encode, decode(payload)) == verdict, body
            verdicts.add(verdict)

    agree()
    assert verdicts == {True, False}
