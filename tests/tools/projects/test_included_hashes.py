"""A hash is checked in whichever requirements file states it."""

import hashlib

import pytest

from tests.tools.projects.support import installed, project
from tests.tools.shipping.support import write_files, write_wheel


@pytest.mark.parametrize("line", ["-r pins/all.txt  # pinned", "--requirement=pins/all.txt"])
def test_the_hashes_in_an_included_file_are_checked(cli, tmp_path, line):
    digest = hashlib.sha256(write_wheel(tmp_path, "inner", "1.0").read_bytes()).hexdigest()
    write_files(tmp_path, project("return 1", ["inner"]))
    write_files(tmp_path, {"app/pins/all.txt": "-r ../base.txt\n"})
    # This line has no hash, and what it requires is not listed.
    text = f"{line}\r\npython-dateutil==2.9.0.post0\r\n"
    (tmp_path / "app/requirements.txt").write_text(text, "utf-16")
    words = ["bundle", tmp_path / "app", "-o", tmp_path / "out", "-f", tmp_path]
    write_files(tmp_path, {"app/base.txt": f"inner==1.0 --hash=sha256:{digest}\n"})
    cli(*words)
    assert installed(tmp_path / "out") == {"inner", "python_dateutil", "six"}
    write_files(tmp_path, {"app/base.txt": f"inner==1.0 --hash=sha256:{'0' * 64}\n"})
    assert "Hash mismatch" in cli(*words, status=1).stderr
