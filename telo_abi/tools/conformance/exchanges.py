"""sequences.json and carrier-equivalence.json."""

from telo_abi.protocol.framing import DATA, Frame
from telo_abi.protocol.messages import MESSAGES
from telo_abi.tools.conformance.frames import checked_frame
from telo_abi.tools.conformance.playing import ANY_OK, Line, play
from telo_abi.tools.conformance.rows import Mismatch, Row, Table, expect, require_members
from telo_abi.values._codec import decode, encode


def _line(entry: Row) -> Line:
    require_members(entry, "from meta frame data?")
    frame = checked_frame(entry["frame"], entry["meta"], entry.get("data", ""))
    return Line({"kernel": True, "controller": False}[entry["from"]], frame)


def _sequence(row: Row) -> None:
    lines = [_line(entry) for entry in row["frames"]]
    if "reentrancy" in row:
        require_members(claim := row["reentrancy"], "outer inner")
        nested = [claim[name] for name in ("outer", "inner", "inner", "outer")]
        order = [line.frame.type for line in lines if line.frame.type in nested]
        expect(order, nested, "the nesting")
    if "signal" in row:
        require_members(claim := row["signal"], "code raisedBy reraisedBy")
        codes = [(line.frame.type, line.body.get("error", {}).get("code")) for line in lines]
        carriers = [type for type, code in codes if code == claim["code"]]
        expect(carriers, [claim["raisedBy"], claim["reraisedBy"]], "what carries the signal")
    play(row["open"], lines)


def _around(frame: Frame, is_response: bool) -> list[Line]:
    """The shortest exchange that holds this frame."""
    by_kernel = not frame.id & 1
    if is_response and by_kernel:
        asking = frame._replace(payload=encode({"instance": "h1"}))
        return [Line(True, asking), Line(False, frame)]
    if is_response:
        raise Mismatch("unknown row shape: a response of the kernel's")
    if frame.type == DATA:
        named = {key: decode(frame.payload)[key] for key in ("channelId", "session")}
        opening = {**named, "purpose": "stream", "credit": float(len(frame.chunk or b""))}
        return [
            Line(by_kernel, each)
            for each in (
                Frame(frame.id + 2, "Channel.Open", frame.session, encode(opening), None),
                frame,
                Frame(frame.id + 4, "Channel.Close", frame.session, encode(named), None),
            )
        ]
    if MESSAGES[frame.type].reply is None:
        return [Line(by_kernel, frame)]
    answer = ANY_OK if by_kernel else encode({"error": {"code": "ERR_NO", "message": "no"}})
    return [Line(by_kernel, frame), Line(not by_kernel, frame._replace(payload=answer))]


def _equivalence(row: Row) -> None:
    require_members(framed := row["framed"], "meta frame")
    require_members(abi := row["abi"], "buffer chunk?")
    frame = checked_frame(framed["frame"], framed["meta"], abi.get("chunk", ""))
    expect(frame.type, row["message"], "the frame's type")
    expect(frame.payload, row["payload"].encode(), "the frame's payload")
    expect(frame.payload, bytes.fromhex(abi["buffer"]), "the ABI's buffer")
    is_response = {"request": False, "response": True}[row["part"]]
    play([] if frame.session is None else [frame.session], _around(frame, is_response))


SEQUENCES = {"sequences": Table(_sequence, "name note open frames reentrancy? signal?")}
EQUIVALENCE = {"rows": Table(_equivalence, "name section message part payload framed abi")}
