"""The fields of a configuration that are more than data, and what `ctx` knows."""

import time
from dataclasses import dataclass

import pytest

import telo_abi as telo
from telo_abi.testing import Kernel


@pytest.fixture
def kernel():
    """Nothing here depends on the carrier."""
    with Kernel() as made:
        yield made


@dataclass
class Lookup:
    source: telo.Accessor


@telo.controller
def look_up(inputs, config: Lookup):
    source = config.source
    return [source.root, source.path, source.get(**inputs), source]


def test_an_accessor_follows_its_chain_or_holds_a_literal(kernel):
    chain = {"root": "request", "path": ["user", "name"]}
    resource = kernel.start(look_up, source=chain)
    found = resource.invoke({"request": {"user": {"name": "Ada"}}})
    assert found == ["request", ["user", "name"], "Ada", chain]
    for bindings, lacking in [({}, "request"), ({"request": {"user": "Ada"}}, "name")]:
        with pytest.raises(telo.Error, match=f"request.user.name.* finds no '{lacking}'"):
            resource.invoke(bindings)
    literal = {"value": None}
    assert kernel.start(look_up, source=literal).invoke() == [None, [], None, literal]


@pytest.mark.parametrize("source", ["request.user", {"root": "request"}, {"root": 1, "path": []}])
def test_what_is_not_an_accessor_is_refused(kernel, source):
    with pytest.raises(telo.Error, match="x-telo-eval: accessor"):
        kernel.start(look_up, source=source)


@dataclass
class Titled:
    title: telo.Text


@telo.controller
def title(inputs, config: Titled):
    text = config.title
    return [text.text, text.context, text.lang, text.computed, text]


def test_a_text_is_a_record_or_a_bare_string(kernel):
    record = {"text": "Open", "context": "verb", "lang": "en", "computed": True}
    assert kernel.start(title, title=record).invoke() == [*record.values(), record]
    assert kernel.start(title, title="Open").invoke()[:4] == ["Open", None, "und", False]
    assert telo.Text("Open") == telo.Text("Open") != telo.Text("Open", lang="en")
    with pytest.raises(telo.Error, match="expected a text"):
        kernel.start(title, title={"text": "Open"})


def test_a_need_is_reached_by_its_pointer(kernel):
    @telo.controller
    def connect(inputs, ctx):
        need = ctx.need(inputs)
        secret = need["password"]
        assert "hunter" not in f"{need!r} {secret}"
        return [need["host"], secret.reveal(), need.port, need.parameters, len(need)]

    fields = {"host": "db", "password": "hunter"}
    need = kernel.need(fields, sensitive=["password"], port=5432, parameters={"pool": "large"})
    resource = kernel.start(connect, stores=[need])
    assert resource.invoke("/stores/0") == ["db", "hunter", 5432, {"pool": "large"}, 2]
    with pytest.raises(telo.Error, match="is not a need"):
        resource.invoke("/stores/1")


@telo.controller
def origins(inputs, ctx):
    return [ctx.entry_url, *ctx.module, ctx.module.controller_module]


def test_the_entry_url_and_the_module_are_as_the_kernel_says(kernel):
    resource = kernel.start(origins)
    assert resource.invoke() == [None, "Test", None, None, None, None]
    ask, module = kernel._state.session.ask, {"name": "App", "source": "file:///app", "alias": "A"}
    told = {"entryUrl": "file:///app/telo.yaml", "module": {**module, "controllerModule": "Lib"}}
    kernel._state.session.ask = lambda type, **body: ask(
        type, **body | (told if "module" in body else {})
    )
    assert kernel.start(origins).invoke() == [told["entryUrl"], *module.values(), "Lib", "Lib"]


def test_a_span_continues_the_calls_trace_or_an_inbound_one(kernel):
    inbound = "4bf92f3577b34da6a3ce929d0e0e4736"

    @telo.controller
    class Traced:
        def init(self, ctx):
            self.off_a_call = ctx.trace_id
            with ctx.span("request", traceparent=f"00-{inbound}-00f067aa0ba902b7-01") as span:
                self.continued = [span.trace_id, ctx.trace_id]

        def invoke(self, inputs, ctx):
            with ctx.span("inner") as span:
                return [self.off_a_call, self.continued, span.trace_id, ctx.trace_id]

    resource = kernel.start(Traced)
    off_a_call, continued, of_span, of_call = resource.invoke()
    assert (off_a_call, continued, of_span, len(of_call)) == (None, [inbound] * 2, of_call, 32)
    assert resource.invoke()[3] != of_call


@dataclass
class Neighbour:
    other: telo.Ref


def test_only_a_resource_of_this_process_is_local(kernel):
    @telo.controller
    def is_local(inputs, config: Neighbour):
        return config.other.is_local

    others = kernel.start(origins), kernel.stub(print)
    assert [kernel.start(is_local, other=each).invoke() for each in others] == [True, False]


def test_an_analysis_says_why_a_manifest_could_not_be_loaded(kernel):
    @telo.controller
    async def check(inputs, ctx):
        analysis = await ctx.check_manifest(inputs)
        return [[each.code for each in analysis.diagnostics], analysis.load_error]

    finding = {"code": "UNUSED", "message": "it is unused", "severity": "warning"}
    kernel.manifest("known", diagnostics=[finding])
    resource = kernel.start(check)
    assert resource.invoke("known") == [["UNUSED"], None]
    assert resource.invoke("absent") == [[], "the test has no manifest 'absent'"]


def test_now_is_the_systems_clock_to_the_nanosecond():
    before, now, after = time.time_ns(), telo.Timestamp.now(), time.time_ns()
    assert before <= now.total_nanos <= after
    assert telo.Timestamp(-2, 5).total_nanos == -1_999_999_995
    assert telo.Duration(3, 5).total_nanos == 3_000_000_005
