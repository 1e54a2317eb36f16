"""This package's version, which the handshake reports."""

VERSION = "0.3.0"
