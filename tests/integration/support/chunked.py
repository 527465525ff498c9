# SPDX-License-Identifier: Apache-2.0
"""zstd:chunked layers written by hand, so that a test can make any part of one lie."""
import base64
import ctypes
import io
import struct
import tarfile

from support.images import OCI, Image, descriptor, encode
from support.tars import digest

PREFIX = "io.github.containers.zstd-chunked."
ZSTD = ctypes.CDLL("libzstd.so.1")
ZSTD.ZSTD_compress.restype = ctypes.c_size_t
ZSTD.ZSTD_compress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2 + [ctypes.c_int]
ISAL = ctypes.CDLL("libisal.so.2")
ISAL.crc64_iso_refl.restype = ctypes.c_uint64
ISAL.crc64_iso_refl.argtypes = [ctypes.c_uint64, ctypes.c_char_p, ctypes.c_uint64]


def crc(data):
    value = struct.pack(">Q", ISAL.crc64_iso_refl(0, data, len(data)))
    return base64.b64encode(value).decode() if data else None


def frame(data):
    room = ctypes.create_string_buffer(len(data) + len(data) // 64 + 128)
    size = ZSTD.ZSTD_compress(room, len(room), data, len(data), 1)
    return room.raw[:size]


def skippable(data):
    return struct.pack("<II", 0x184d2a50, len(data)) + data


def segment(data):
    return {"type": 2, "payload": base64.b64encode(data).decode()}


class Chunked:
    """Change `table`, `split` (its lines) or `frames` (the blob before them) at will, before finish()."""

    def __init__(self, tar, chunk_size=1 << 30):
        self.tar, self.frames, self.split, self.files = tar, bytearray(), [], {}
        self.table = {"version": 1, "entries": []}
        done = 0
        for member in tarfile.open(fileobj=io.BytesIO(tar)):
            self.add_segment(tar[done:member.offset_data])
            done = member.offset_data + member.size
            entry = {"type": "reg" if member.isreg() else "other", "name": member.name}
            self.table["entries"].append(entry)
            if content := tar[member.offset_data:done]:
                entry |= {"size": member.size, "digest": digest(content), "offset": len(self.frames)}
                for start in range(0, member.size, chunk_size):
                    if start:
                        self.table["entries"].append({"type": "chunk", "name": member.name,
                                                      "offset": len(self.frames), "chunkOffset": start})
                    self.frames += frame(content[start:start + chunk_size])
                entry["endOffset"] = len(self.frames)
                self.files[member.name] = entry
            self.split.append({"type": 1, "name": member.name, "size": member.size, "payload": crc(content)})
        self.add_segment(tar[done:])

    def add_segment(self, data):
        self.frames += frame(data)
        self.split.append(segment(data))

    def texts(self):
        """The table and the tar-split."""
        split = b"".join(encode(line) + b"\n" for line in self.split)
        return encode({"tarSplitDigest": digest(frame(split)), **self.table}), split

    def finish(self):
        """Returns the blob and its annotations."""
        blob, places = bytes(self.frames), []
        texts = self.texts()
        for text in texts:
            packed = frame(text)
            places.append(f"{len(blob) + 8}:{len(packed)}:{len(text)}")
            blob += skippable(packed)
        return blob, {PREFIX + "manifest-checksum": digest(frame(texts[0])),
                      PREFIX + "manifest-position": places[0] + ":1", PREFIX + "tarsplit-position": places[1]}


def chunked_image(*layers, **config):
    """An Image whose layers are each a Chunked, or a tar for one."""
    layers = [item if isinstance(item, Chunked) else Chunked(item) for item in layers]
    image = Image(*(item.tar for item in layers), compress=False, **config)
    finished = [item.finish() for item in layers]
    image.packed = [blob for blob, _ in finished]
    image.document["layers"] = [descriptor(OCI + "layer.v1.tar+zstd", blob, annotations=annotations)
                                for blob, annotations in finished]
    return image
