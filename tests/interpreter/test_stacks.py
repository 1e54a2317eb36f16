"""However little stack the caller has, depth is an error and never a signal."""

import pytest

from tests.interpreter.building import again, call, ok
from tests.running import run

PLACES = [("thread", kib) for kib in (128, 512, 2048, 6400, 8192)] + [("coroutine", 256)]


@pytest.mark.parametrize(("place", "kib"), PLACES)
def test_deep_values_and_runaway_recursion(hosts, artifact, place, kib):
    deep = '[{"k":' * 250 + "null" + "}]" * 250
    done = run(
        *[hosts.path("steps"), place, kib, "open", artifact, "create", "echo"],
        *["invoke", "echo", deep, *call("recurse", "sort"), *again("recurse", "repr")],
        *[*call("nest", 100_000), "invoke", "echo", "[" * 50_000 + "]" * 50_000, "unload"],
    )
    echoed, by_sort, by_repr, too_deep_out, too_deep_in = done.stdout.splitlines()
    assert echoed == '{"ok":{"result":' + deep + "}}"
    for answer in (by_sort, by_repr):
        assert "ERR_CONTROLLER_PANIC" in answer and "RecursionError" in answer
    assert too_deep_out.startswith('{"error"') and "512" in too_deep_out
    assert "ERR_CONTROLLER_PROTOCOL_VIOLATION" in too_deep_in and "512" in too_deep_in


def test_only_a_thread_with_room_is_borrowed(steps, artifact):
    assert steps(
        *["open", artifact, "create", "is_lent"],
        *["thread", 128, *again("is_lent"), "end", "thread", 8192, *again("is_lent"), "end"],
        *["coroutine", 8192, *again("is_lent")],
    ) == [ok(False), ok(True), ok(False)]
