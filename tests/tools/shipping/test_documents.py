"""The files that `run` reads, and its answers to wrong arguments."""

import pytest

from telo_abi.tools.running.documents import read_document
from tests.tools.shipping.support import SOURCES

SOURCE = SOURCES / "assorted.py"
VALUE = {"city": "Zürich 東京 😀", "sizes": [1, 2.5]}
JSON = '{\n\t"city": "Zürich 東京 \\ud83d\\ude00",\n\t"sizes": [1, 2.5]\n}\n'
YAML = "---\n# réglages\ncity: Zürich 東京 😀\nsizes:\n  - 1\n  - 2.5\n---\n"
ALIASES = "".join(f"k{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("name", "text"), [("a.json", JSON), ("a", JSON), ("[a].yml", YAML)])
def test_files_as_people_save_them(tmp_path, monkeypatch, name, text, encoding, newline):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(text, encoding=encoding, newline=newline)
    assert read_document("--input", name) == VALUE


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[no, on, 12:30, 2024-01-02, 1_000]", ["no", "on", "12:30", "2024-01-02", "1_000"]),
        ("[010, 0o10, 0x10, 1e3, -.5, ~, True]", [10, 8, 16, 1000.0, -0.5, None, True]),
        ("{404: missing, true: yes}", {"404": "missing", "true": "yes"}),
        ("[&a {x: 1, y: 1}, {<<: *a, y: 2}]", [{"x": 1, "y": 1}, {"x": 1, "y": 2}]),
        ("# nothing yet\n", {}),
        ("---\n~\n", None),
        ("NaN: [=, <<, 0b11, NaN]", {"NaN": ["=", "<<", "0b11", "NaN"]}),
        ("[&a 1, &a 2, *a]", [1, 2, 2]),
        ("%YAML 1.2\n---\n- a:b: x", [{"a:b": "x"}]),
    ],
)
def test_yaml_is_version_1_2(tmp_path, text, value):
    (tmp_path / "a.yaml").write_text(text)
    assert read_document("--input", str(tmp_path / "a.yaml")) == value


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.json", b'{"a": 1,\n"b" 2}', "not valid JSON at line 2, column 5"),
        ("a.json", b'{"a": 1, "a": 2}', "'a' is given twice"),
        ("a.json", b'{"a": NaN}', "not valid JSON, whose numbers are finite: it has NaN"),
        ("a", b'{"a": [-Infinity]}', "it has -Infinity"),
        ("a.json", b'{"a": 1e999}', "it has 1e999"),
        ("a.yaml", b"1: a\n'1': b", "'1' is given twice, at line 2"),
        ("a.yaml", b"[1]: a", "a key that is not text"),
        ("a.yaml", b"a: !!int x", "'x'"),
        ("a.yaml", b"a: \x01", "not valid YAML"),
        ("a.yaml", b"a: " + b"[" * 5000, "nested too deeply"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.yaml", b"a: 1\na: 2", "'a' is given twice"),
        ("a.yaml", b"a:\n\t- 1", "not valid YAML at line 2"),
        ("a.yaml", "a: café".encode("cp1252"), "not UTF-8"),
        ("a.yaml", b"a: 1\n---\nb: 2", "2 YAML documents"),
        ("a.yaml", b"- 1", "must be a map"),
        ("a.yaml", b"a: !cel x + 1", "line 1 has the tag !cel"),
        ("a.yaml", b"a: !!python/object/apply:os.getpid []", "has the tag"),
        ("a.yaml", b"a: &a [*a]", "holds itself"),
        ("a.yaml", f"k0: &a0 x\n{ALIASES}".encode(), "aliases expand"),
        ("a.yaml", b"a: !need {field: {}}", "wrong or missing `fields`"),
        ("a.yaml", b"a: !need {fields: {}, sensitive: [token]}", "no such field"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_file_is_named(cli, tmp_path, name, content, said):
    (tmp_path / name).write_bytes(content)
    stderr = cli("run", SOURCE, "Echo", "--config", tmp_path / name, status=2).stderr
    assert "--config" in stderr
    assert said in stderr


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([SOURCE, "--input", "missing.json"], 2, "No such file or directory: missing.json"),
        ([SOURCE, "--input", "{name: Ada}"], 2, "not valid JSON at line 1, column 2"),
        ([SOURCE, "--input", "NaN"], 2, "it has NaN"),
        ([SOURCE, "--input", "-", "--config", "-"], 2, "only one of"),
        ([SOURCE, "--diagram", SOURCES / "missing/a.mmd"], 1, "No such file or directory"),
        ([SOURCES], 1, "pyproject.toml is missing"),
        ([SOURCES.with_name("host3.c")], 1, "neither a .py file nor a project"),
    ],
)
def test_a_wrong_argument_is_named(cli, arguments, status, said):
    assert said in cli("run", *arguments, status=status).stderr


@pytest.mark.parametrize("command", ["new", "run", "bundle", "host", "doctor"])
def test_help_has_examples(cli, command):
    assert f"Examples:\n    telo-py {command}" in cli(command, "--help").stdout
