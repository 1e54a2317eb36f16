"""Running a program to its end."""

import os
import subprocess


def run(*command, status=0, input="", env=None, timeout=100, **options):
    """`env` is the whole environment, but for the sanitizers' options. `status` may be None."""
    if env is not None:
        env = {k: v for k, v in os.environ.items() if k.endswith("SAN_OPTIONS")} | dict(env)
    done = subprocess.run(
        list(map(str, command)),
        input=input,
        env=env,
        timeout=timeout,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        **options,
    )
    assert status in (None, done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
    return done
