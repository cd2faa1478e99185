import hashlib
import json
import struct


def rewrite(path, edit):
    """Change the description and keep the checksum right, as another version of jaxts might."""
    content = path.read_bytes()
    size, payload_size = struct.unpack("<QQ", content[12:28])
    description = json.loads(content[60 : 60 + size])
    edit(description)
    text = json.dumps(description).encode()
    body = text + content[60 + size :]
    sizes = struct.pack("<QQ", len(text), payload_size)
    path.write_bytes(
        content[:12]
        + sizes
        + hashlib.sha256((content[8:12] if content[8] >= 3 else b"") + body).digest()
        + body
    )
