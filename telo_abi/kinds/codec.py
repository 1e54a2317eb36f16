"""Telo's `Codec` module. Its kinds have no methods: a codec is a controller with an `invoke`."""

import telo_abi as telo

_SOURCE = "oci://ghcr.io/telorun/codec@0.8.2"


class Encoder(telo.Interface, kind="Codec.Encoder", source=_SOURCE, capability="Telo.Invocable"):
    """Its `invoke` takes a stream as `input`, and gives a stream of bytes as `output`."""


class Decoder(telo.Interface, kind="Codec.Decoder", source=_SOURCE, capability="Telo.Invocable"):
    """Its `invoke` takes a stream of bytes as `input`."""
