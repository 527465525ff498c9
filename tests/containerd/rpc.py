# SPDX-License-Identifier: Apache-2.0
"""A gRPC client that shares no code with the service, and can misbehave."""
import collections
import socket
import struct
import urllib.parse

import h2.connection
import h2.events

from support.system import DEADLINE

OK, INVALID_ARGUMENT, DEADLINE_EXCEEDED, NOT_FOUND, ALREADY_EXISTS = 0, 3, 4, 5, 6
RESOURCE_EXHAUSTED, FAILED_PRECONDITION, UNIMPLEMENTED, INTERNAL, UNAVAILABLE = 8, 9, 12, 13, 14


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(fields):
    """A protobuf message from {number: value}: text, a message as a dict, or a list of those."""
    data = b""
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            value = encode(value) if isinstance(value, dict) else value.encode(errors="surrogateescape")
            data += varint(number << 3 | 2) + varint(len(value)) + value
    return data


def decode(data):
    """{number: [integers or bytes]}"""
    fields = collections.defaultdict(list)
    position = 0

    def take_varint():
        nonlocal position
        position += 1
        byte = data[position - 1]
        return byte if byte < 128 else byte & 127 | take_varint() << 7

    while position < len(data):
        tag, value = take_varint(), take_varint()
        if tag & 7 == 2:
            start, position = position, position + value
            value = data[start:position]
        fields[tag >> 3].append(value)
    return fields


def frame(message):
    return struct.pack(">BI", 0, len(message)) + message


class RpcError(Exception):
    def __init__(self, code, message):
        super().__init__(code, message)
        self.code, self.message = code, message


class Stream:
    def __init__(self, number):
        self.number = number
        self.headers = {}
        self.data = bytearray()
        self.ended = False

    def messages(self):
        """Raises RpcError unless the call succeeded."""
        code = int(self.headers["grpc-status"])
        if code != OK:
            raise RpcError(code, urllib.parse.unquote(self.headers["grpc-message"]))
        messages, position = [], 0
        while position < len(self.data):
            _, size = struct.unpack_from(">BI", self.data, position)
            start, position = position + 5, position + 5 + size
            messages.append(decode(bytes(self.data[start:position])))
        return messages


class Channel:
    def __init__(self, path, service):
        self.service = service
        self.streams = {}
        self.unread = set()  # streams whose flow-control window is left to fill up
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(DEADLINE)
        self.socket.connect(str(path))
        self.http = h2.connection.H2Connection()
        self.http.initiate_connection()
        self.http.increment_flow_control_window(1 << 30)
        self.flush()

    def flush(self):
        if data := self.http.data_to_send():
            self.socket.sendall(data)

    def receive(self):
        data = self.socket.recv(1 << 20)
        if not data:
            raise ConnectionError("the server closed the connection")
        for event in self.http.receive_data(data):
            stream = self.streams.get(getattr(event, "stream_id", None))
            if isinstance(event, (h2.events.ResponseReceived, h2.events.TrailersReceived)):
                stream.headers.update((name.decode(), value.decode()) for name, value in event.headers)
            elif isinstance(event, h2.events.DataReceived):
                stream.data += event.data
                if stream not in self.unread:
                    self.http.acknowledge_received_data(event.flow_controlled_length, stream.number)
            elif isinstance(event, (h2.events.StreamEnded, h2.events.StreamReset)):
                stream.ended = True
        self.flush()

    def start(self, method, body, headers=None, end=True):
        """`body` is a message as a dict, or the bytes to send as they are."""
        stream = Stream(self.http.get_next_available_stream_id())
        self.streams[stream.number] = stream
        self.http.send_headers(
            stream.number,
            {
                ":method": "POST",
                ":scheme": "http",
                ":authority": "localhost",
                ":path": f"/{self.service}/{method}",
                "content-type": "application/grpc",
                "te": "trailers",
                **(headers or {}),
            }.items(),
        )

        body = memoryview(frame(encode(body)) if isinstance(body, dict) else body)
        while body:
            size = min(self.http.local_flow_control_window(stream.number), self.http.max_outbound_frame_size)
            if size == 0:
                self.receive()
                continue
            self.http.send_data(stream.number, bytes(body[:size]))
            self.flush()
            body = body[size:]
        if end:
            self.http.end_stream(stream.number)
        self.flush()
        return stream

    def finish(self, stream):
        while not stream.ended:
            self.receive()
        return stream.messages()

    def call(self, method, body, **options):
        return self.finish(self.start(method, body, **options))

    def cancel(self, stream):
        self.http.reset_stream(stream.number, error_code=8)
        self.flush()
