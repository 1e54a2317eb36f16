"""The kernel hangs up, and the resources unwind without it."""

import pytest

from tests.polling import until
from tests.runtime.laws.routes import kernel_on
from tests.runtime.stopping import busy
from tests.runtime.stopping.stage import in_background

IN_ORDER = ["newest", "middle", "oldest"]
both = pytest.mark.parametrize("controller", [busy.Journal, busy.AsyncJournal])


def hang_up(route, path, *resources, calls=0):
    """What was said to have gone wrong, and the lines of the journal."""
    kernel = kernel_on(route)
    for name, controller, seconds in resources:
        resource = kernel.create(controller, {"path": str(path), "seconds": seconds}, name=name)
        resource.start()
    for _ in range(calls):
        resource.begin()
    until(lambda: len(kernel.logs) >= min(calls, 32))
    return kernel._binding.close(), path.read_text().splitlines()


@both
def test_work_ends_and_none_starts_before_the_inverses(route, controller, tmp_path):
    complaints, lines = hang_up(route, tmp_path / "journal", ("a", controller, 0), calls=100)
    assert (complaints, lines[-3:]) == ([], [f"a {name}" for name in IN_ORDER])
    assert lines.count("a start") == lines.count("a end") >= 32


def for_both(route, tmp_path, seconds):
    """Side by side, since each takes seconds."""

    def attempt(controller):
        resources = ("a", controller, 0), ("b", controller, seconds)
        return lambda: hang_up(route, tmp_path / controller.__name__, *resources)

    attempts = [in_background(attempt(each)) for each in (busy.Journal, busy.AsyncJournal)]
    return [each.result(60) for each in attempts]


@pytest.mark.parametrize("route", ["direct", "framed", "abi"])
def test_a_slow_inverse_keeps_its_place(route, tmp_path):
    in_order = [f"{resource} {name}" for resource in "ba" for name in IN_ORDER]
    assert for_both(route, tmp_path, 5) == [([], in_order)] * 2


@pytest.mark.parametrize("route", ["framed", "abi"])
def test_a_hung_inverse_is_named_with_those_that_it_kept_from_running(route, tmp_path, capfd):
    outcomes = for_both(route, tmp_path, 600)
    for complaints, lines in outcomes:
        # A task can be cancelled at the very end, and the older inverse then has its turn.
        assert lines[:4] == ["b newest", *(f"a {name}" for name in IN_ORDER)]
        assert complaints == ["the host exited with status 1"] or "'middle'" in complaints[0]
    said = capfd.readouterr().err + "".join(outcomes[0][0])
    assert "the inverse of 'middle'" in said and "'oldest' in Test.Journal 'b', which never" in said
