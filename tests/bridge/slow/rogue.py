"""A host that shakes hands properly, and answers an invocation with the frame in ROGUE."""

import json
import os
import socket
import struct

IDENTITY = {"telo": "0.0.0", "runtime": {"name": "rogue", "version": "1"}}
ANSWERS = {
    "Session.Hello": {"generation": 6, "controller": IDENTITY},
    "Controller.Bind": {"controller": "c", "entryPoints": ["invoke"]},
    "Controller.Create": {"entryPoints": ["invoke"]},
    "Controller.Methods": {"methods": []},
    "Session.Extend": {"version": 1},
}


def send(meta):
    meta = meta.encode().replace(b"BAD_BYTE", b"\xff")
    kernel.sendall(struct.pack(">IBI", len(meta) + 5, 1, len(meta)) + meta)


os.close(int(os.environ["TELO_PY_SUPERVISOR"]))
kernel = socket.socket(fileno=3)
while head := kernel.recv(9, socket.MSG_WAITALL):
    asked = json.loads(kernel.recv(struct.unpack(">IBI", head)[2], socket.MSG_WAITALL))
    if asked["type"] == "Controller.Invoke":
        text = os.environ["ROGUE"].replace("ID", str(asked["id"]))
        text = text.replace("SESSION", asked["session"])
        for line in text.replace("INSTANCE", asked["payload"]["instance"]).splitlines():
            send(line)
    elif asked["id"] % 2 == 0 and not asked["type"].startswith(("Log.", "Channel.")):
        send(json.dumps({**asked, "payload": {"ok": ANSWERS.get(asked["type"], {})}}))
