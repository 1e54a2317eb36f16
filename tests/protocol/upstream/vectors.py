import json
import os
from pathlib import Path

FOLDER = Path(os.environ["TELO_VECTORS"])


def read(name):
    return json.loads((FOLDER / "vectors" / name).read_bytes())


def schemas():
    documents = [json.loads(path.read_bytes()) for path in FOLDER.glob("messages/*.json")]
    return {document["name"]: document for document in documents}
