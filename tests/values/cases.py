"""Values with their frames, and frames with their faults. The fuzzers start from these too."""

import math

from telo_abi import Duration, Map, Timestamp, UInt, Url


def tag(name, value):
    return f'{{"$telo":"{name}","value":"{value}"}}'


def pairs(text):
    return f'{{"$telo":"map","value":{text}}}'


VALUES = [
    (None, "null"),
    ([True, False, [], {}], "[true,false,[],{}]"),
    ('a"b\\c/\b\f\n\r\t\x00\x1f\x7f', '"a\\"b\\\\c/\\b\\f\\n\\r\\t\\u0000\\u001f\x7f"'),
    ("Łódź 東京 🦉\u2028" * 3, '"' + "Łódź 東京 🦉\u2028" * 3 + '"'),
    ([0.0, 42.0, -2.5, 0.1 + 0.2], "[0,42,-2.5,0.30000000000000004]"),
    ([1e21, 1e20, 2e-6, 2e-7], "[1e+21,100000000000000000000,0.000002,2e-7]"),
    ([5e-324, 1.7976931348623157e308], "[5e-324,1.7976931348623157e+308]"),
    (-0.0, tag("double", "-0")),
    (math.nan, tag("double", "NaN")),
    (math.inf, tag("double", "Infinity")),
    (-(2**63), tag("int", -(2**63))),
    (2**53 + 1, tag("int", 2**53 + 1)),
    (UInt(2**64 - 1), tag("uint", 2**64 - 1)),
    (b"", tag("bytes", "")),
    (b"\xfb\xff\xfe\x01", tag("bytes", "-__-AQ")),
    (Timestamp(86_400, 120_000), tag("google.protobuf.Timestamp", "1970-01-02T00:00:00.00012Z")),
    (Duration(0, -1), tag("google.protobuf.Duration", "-0.000000001s")),
    (Url("db", host="::1", port=5, user="a b"), tag("Telo.Url", "db://a%20b@[::1]:5")),
    (
        {"\uffff": None, "🦉": None, "b": None, "B": None},
        '{"B":null,"b":null,"🦉":null,"\uffff":null}',
    ),
    ({"$telo": "int"}, pairs('[["$telo","int"]]')),
    (Map([(1, "a"), (True, "b")]), pairs(f'[[true,"b"],[{tag("int", 1)},"a"]]')),
]
FRAMES = [frame.encode() for _, frame in VALUES] + [b"[" * 512 + b"]" * 512]

FAULTS = [
    (b"", ""),
    (b"[1,]", ""),
    (b"01", ""),
    (b"NaN", ""),
    (b'"\xff"', ""),
    (b'"\n"', ""),
    (b"\xef\xbb\xbf1", ""),
    (b"1 2", ""),
    (b"[" * 513 + b"]" * 513, ""),
    (b'{"a":[1e999]}', "/a/0"),
    (b'{"a/b":{"~":1,"~":2}}', "/a~1b/~0"),
    (b'["\\ud800"]', "/0"),
    (tag("real", 1).encode(), "/$telo"),
    (tag("int", "01").encode(), "/value"),
    (tag("int", "-0").encode(), "/value"),
    (tag("int", 2**63).encode(), "/value"),
    (tag("uint", -1).encode(), "/value"),
    (tag("double", 1).encode(), "/value"),
    (tag("bytes", "AR").encode(), "/value"),
    (tag("bytes", "AQ==").encode(), "/value"),
    (tag("google.protobuf.Timestamp", "2026-02-30T00:00:00Z").encode(), "/value"),
    (tag("google.protobuf.Duration", "1.50s").encode(), "/value"),
    (tag("Telo.Url", "HTTP://a").encode(), "/value"),
    (b'[{"$telo":"int","value":"1","more":1}]', "/0"),
    (pairs('[["a",1]]').encode(), "/value"),
    (pairs("[[1,1]]").encode(), "/value/0/0"),
    (pairs("[[true,1],[true,2]]").encode(), "/value/1/0"),
]
