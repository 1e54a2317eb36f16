"""Output, locale, environment and fork."""

import pytest

from telo_abi.tools.bundle.editable import write_editable
from tests.interpreter.building import HERE, again, call, ok, refusal_in, result_of
from tests.running import run


def test_a_print_with_no_newline_reaches_a_pipe(hosts, artifact):
    done = run(hosts.path("steps"), "open", artifact, *call("print_unfinished", "né"), "die")
    assert done.stdout.startswith("né{")
    assert done.stderr == "né"


@pytest.mark.parametrize("setup", [[], ["setlocale"]], ids=["no-setlocale", "setlocale"])
@pytest.mark.parametrize("lang", ["C", "C.UTF-8"])
def test_locale_and_environment_are_unchanged_and_text_is_utf8(steps, tmp_path, lang, setup):
    folder = tmp_path / "données"
    folder.mkdir()
    source = tmp_path / "contrôleur.py"
    source.write_bytes((HERE / "controllers.py").read_bytes())
    artifact = write_editable(source, tmp_path / "束")
    inputs = {"path": str(folder / "日本.txt"), "text": "żółć"}
    before, answer, after = steps(
        *setup, "state", "open", artifact, *call("write_text", inputs), "state", env={"LANG": lang}
    )
    assert answer == ok(["日本.txt"])
    assert (folder / "日本.txt").read_bytes() == "żółć".encode()
    assert f"LANG={lang}" in before["environ"]
    assert after == before


def test_python_variables_are_ignored_and_no_handler_is_on_the_main_thread(steps, artifact):
    env = {"PYTHONHOME": "/nowhere", "PYTHONOPTIMIZE": "2", "PYTHONIOENCODING": "nonsense"}
    (answer,) = steps("open", artifact, *call("interpreter"), env=env)
    assert result_of(answer)["optimize"] is False
    assert result_of(answer)["on_main_thread"] is False


def test_a_plain_handler_starts_without_what_it_does_not_use(steps, artifact):
    (first,) = steps("open", artifact, *call("interpreter"))
    _, then = steps("open", artifact, *call("emit"), *call("interpreter"))
    assert {"asyncio", "telo_abi.authoring.context"}.isdisjoint(result_of(first)["imported"])
    assert "telo_abi.authoring.context" in result_of(then)["imported"]
    assert result_of(first)["collects"] is True


def test_a_forked_child_gets_errors_and_the_parent_goes_on(steps, artifact):
    first, called, closed, opened, last = steps(
        *["open", artifact, *call("echo_async", "before")],
        *["fork", *again("echo_async"), "close", 600_000, "open", artifact, "end"],
        *[*again("echo_async", "after"), "unload"],
    )
    assert (first, last) == (ok("before"), ok("after"))
    for answer in (called, closed):
        assert answer["error"]["code"] == "ERR_CONTROLLER_HOST_EXITED"
        assert "forked" in answer["error"]["message"]
    assert "forked" in refusal_in(opened)


def test_a_child_forked_before_the_first_open_has_a_python_of_its_own(steps, artifact):
    use = ["open", artifact, *call("echo", "here"), "unload"]
    assert steps("fork", *use, "end", *use) == [ok("here")] * 2


@pytest.mark.parametrize("ending", [["unload"], ["die"]], ids=["exit", "_exit"])
def test_a_pools_workers_end_with_the_host(steps, artifact, ending):
    # The workers hold the host's stdout, so it would never be read to its end if they lived on.
    assert steps("open", artifact, *call("keep_a_pool"), *ending, timeout=30) == [ok(2)]
