"""The child that one would write by hand: a line of JSON in, a line out, and no checks."""

import json
import sys

if __name__ == "__main__":
    for line in sys.stdin.buffer:
        request = json.loads(line)
        answer = {"id": request["id"], "result": request["inputs"]}
        sys.stdout.buffer.write(json.dumps(answer).encode() + b"\n")
        sys.stdout.buffer.flush()
