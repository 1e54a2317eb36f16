"""A telo-3 bundle, under a C host that follows the released kernel's conventions."""

import functools
from pathlib import Path

import pytest

from tests.running import run
from tests.tools.shipping.support import SOURCES, play

DONE = {"ok": None}
INCOMPATIBLE = "ERR_CONTROLLER_HOST_INCOMPATIBLE"


@pytest.fixture(scope="module")
def artifact(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("telo3") / "bundle"
    made = cli("bundle", SOURCES / "assorted.py", "-o", folder, "--abi", "telo-3")
    assert "&abi=telo-3&" in made.stderr
    return Path(made.stdout.strip())


@pytest.fixture
def steps(host3, artifact):
    return functools.partial(play, host3, artifact, env={})


def create(kind, **config):
    return "create", {"kind": f"Demo.{kind}", "metadata": {"name": "my-demo"}, **config}


def codes(outcomes):
    return [each["error"]["code"] for each in outcomes if "error" in each]


def test_a_whole_life_before_and_after_dlclose(steps):
    life = (*create("Echo", size=2), "invoke", {"text": "ñ 😀"}, "snapshot", "destroy")
    outcomes, stderr = steps(*life, "reload", *life)
    echoed = {"config": {"size": 2}, "inputs": {"text": "ñ 😀"}}
    assert outcomes == [DONE, {"ok": echoed}, {"ok": {"size": 2}}, DONE] * 2
    assert stderr.count('info my-demo: echoing {"keys": 1}\n') == 2
    assert "below the threshold" not in stderr


def test_whole_numbers_arrive_as_int(steps):
    numbers = "[1, -0, 1.0, 1e3, 9223372036854775807, 9223372036854775808, 18446744073709551616]"
    outcomes, _ = steps(*create("TypeNames"), "invoke", numbers)
    assert outcomes[1] == {"ok": ["int", "int", "float", "float", "int", "UInt", "float"]}


def test_values_are_plain_json(steps):
    tagged = {"$telo": "int", "value": "1"}
    calls = [("invoke", {"which": it}) for it in ("bytes", "duration", "wide", "nan")]
    outcomes, _ = steps(*create("Special"), *sum(calls, ()), *create("Echo"), "invoke", tagged)
    assert outcomes[1:4] == [{"ok": "-_8"}, {"ok": "90s"}, {"ok": 2**63 - 1}]
    assert outcomes[4]["error"]["data"] == {"path": "/0"}
    assert outcomes[6]["ok"]["inputs"] == tagged


def test_effects_are_reverted_newest_first(steps):
    outcomes, stderr = steps(*create("Layers"), "invoke", {}, "destroy")
    assert outcomes == [DONE, {"ok": 4}, DONE]
    order = ["fourth", "third", "second", "first"]
    assert stderr.splitlines() == ["disposed early", *(f"undid {each}" for each in order)]


def test_a_failing_step_undoes_the_ones_before_it(steps):
    outcomes, stderr = steps(*create("Layers", fail="step"))
    assert outcomes == [{"error": {"code": "ERR_STEP", "message": "first's result"}}]
    assert stderr == "undid first\n"


def test_a_failing_inverse_does_not_stop_the_rest(steps):
    outcomes, stderr = steps(*create("Layers", fail="inverse"), "destroy")
    assert codes(outcomes) == ["ERR_EFFECT_RECOVERY_FAILED"]
    assert "RuntimeError" in outcomes[1]["error"]["message"] and "the inverse broke" in stderr
    assert stderr.endswith("undid first\n")


def test_is_cancelled_cancels_the_call(steps):
    outcomes, stderr = steps(*create("Slow"), "cancelled", {}, "destroy")
    assert codes(outcomes) == ["ERR_INVOKE_CANCELLED"]
    assert stderr.endswith("unwound\n")


def test_failures_keep_their_code_and_data(steps):
    outcomes, logged = steps(*create("Failing"), "invoke", {"code": "ERR_MINE"}, "invoke", {})
    assert outcomes[1]["error"] == {
        "code": "ERR_MINE",
        "message": "as asked",
        "data": {"detail": 1},
    }
    assert outcomes[2]["error"]["code"] == "ERR_CONTROLLER_PANIC"
    assert "division" not in str(outcomes[2]) and "1 / 0" in logged
    assert outcomes[2]["error"]["data"]["reference"] in logged


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ((*create("Emitting"), "invoke", {}), "Event.Emit"),
        ((*create("Special"), "invoke", {"which": "stream"}), "Channel.Open"),
        (create("Service"), "Telo.Invocable"),
    ],
)
def test_what_generation_3_lacks_is_named(steps, script, named):
    error = steps(*script)[0][-1]["error"]
    assert error["code"] == INCOMPATIBLE
    assert named in error["message"]


def test_bad_input_fails_only_its_call(steps):
    bad = ["", "{", "NaN", '"\\ud800"', "[" * 600 + "]" * 600, "[" * 100_000]
    outcomes, _ = steps(
        *("create", "[]", "create", "{", *create("Missing"), "invoke", {}),
        *(*create("TypeNames"), *(word for text in bad for word in ("invoke", text))),
        *("invoke", [], "destroy", "destroy"),
    )
    invalid = "ERR_CONTROLLER_INVALID"
    assert codes(outcomes[:4]) == [invalid, "ERR_INPUT_INVALID", invalid, invalid]
    assert "'Missing'; it has Careless, Echo" in outcomes[2]["error"]["message"]
    assert codes(outcomes[4:-3]) == ["ERR_INPUT_INVALID"] * len(bad)
    assert outcomes[-3:-1] == [{"ok": []}, DONE]
    assert codes(outcomes[-1:]) == [invalid]


def test_a_missing_python_fails_register(host3, artifact):
    outcomes, _ = play(host3, artifact, env={"TELO_PYTHON": "/no/python"}, status=1)
    assert codes(outcomes) == [INCOMPATIBLE]
    assert "/no/python: there is no such file" in outcomes[0]["error"]["message"]


def test_a_kernel_of_generation_6_declines_it(c_kernel, artifact):
    assert INCOMPATIBLE in run(c_kernel, artifact, "Echo", "{}", status=1).stderr
