"""A command on a pseudo-terminal, as someone at a keyboard has it."""

import fcntl
import os
import pty
import re
import select
import subprocess
import termios
import time


class Terminal:
    def __init__(self, *command, cwd):
        self._ours, theirs = pty.openpty()
        self.shown, self._seen = "", 0
        self.process = subprocess.Popen(
            list(map(str, command)),
            cwd=cwd,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            env={**os.environ, "TERM": "dumb", "NO_COLOR": "1", "COLUMNS": "200"},
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait(30)
        os.close(self._ours)

    def expect(self, pattern):
        """What was shown since the last match, up to the end of this one."""
        deadline = time.monotonic() + 60
        while not (found := re.compile(pattern).search(self.shown, self._seen)):
            left = max(0, deadline - time.monotonic())
            assert select.select([self._ours], [], [], left)[0], f"no {pattern} in:\n{self.shown}"
            try:
                self.shown += os.read(self._ours, 65536).decode(errors="replace")
            except OSError:
                raise AssertionError(f"it ended with no {pattern} in:\n{self.shown}") from None
        start, self._seen = self._seen, found.end()
        return self.shown[start : found.end()]

    def type(self, text):
        os.write(self._ours, text.encode())

    def at_prompt(self, line):
        shown = self.expect(r"\(Pdb\) ")
        self.type(line + "\n")
        return shown
