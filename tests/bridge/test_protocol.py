"""The bridge's JavaScript suites, under Node's own test runner."""

import os
import re

import pytest

from tests.bridge.support import HERE, NODE, give_sdk, needs_node
from tests.running import run

pytestmark = needs_node


def run_suite(name, **env):
    done = run(NODE, "--test-reporter=tap", HERE / name, env={**os.environ, **env})
    assert re.search(r"(?m)^# pass [1-9]", done.stdout), done.stdout


def test_the_wire(bundle):
    run_suite("wire.test.mjs", BUNDLE=str(bundle))


def test_the_guards_around_sqlite():
    run_suite("sqlite.test.mjs")


def test_attachments_and_units():
    run_suite("attachments.test.mjs")


@pytest.mark.parametrize("shape", ["classes", "branded"])
def test_the_protocol_under_each_shape_of_the_sdk(bundle, shape):
    run_suite("protocol.test.mjs", BUNDLE=str(give_sdk(bundle, shape)))


@pytest.mark.parametrize("shape", ["classes", "branded"])
def test_the_extension_under_each_shape_of_the_sdk(bundle, shape):
    run_suite("extension.test.mjs", BUNDLE=str(give_sdk(bundle, shape)))
