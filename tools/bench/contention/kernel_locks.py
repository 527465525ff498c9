# SPDX-License-Identifier: Apache-2.0
"""The kernel's locks that some processes take, by address, from kprobes on the functions that take them."""
import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TRACEFS = Path("/run/tracefs")
SLEEPING = ["mutex_lock", "mutex_lock_interruptible", "mutex_lock_killable", "mutex_lock_io", "mutex_trylock",
            "down_read", "down_read_killable", "down_read_trylock",
            "down_write", "down_write_killable", "down_write_trylock"]
SPINNING = ["_raw_spin_trylock", *(f"_raw_{kind}_lock{suffix}" for kind in ("spin", "read", "write")
                                   for suffix in ("", "_bh", "_irq", "_irqsave"))]
TRACER_PREFIX = "trace_"
ALLOCATIONS = ["kmem/kmalloc", "kmem/kmem_cache_alloc"]

# The third flag is a dot unless the event is of an interrupt.
EVENT = re.compile(r"-(\d+) +\[\d+\] ..\.\S* +[\d.]+: (\w+): (.*)")


@dataclass(frozen=True)
class Lock:
    address: int
    allocation: int  # tells apart objects that had one address in turn
    sleeping: bool


def is_possible() -> bool:
    TRACEFS.mkdir(exist_ok=True)
    mounted = subprocess.run(["mount", "-t", "tracefs", "tracefs", TRACEFS]).returncode == 0
    return mounted and (TRACEFS / "kprobe_events").exists()


def define_probe(line: str) -> None:
    """Appends, which leaves the probes of others alone."""
    fd = os.open(TRACEFS / "kprobe_events", os.O_WRONLY | os.O_APPEND)
    try:
        os.write(fd, line.encode())
    finally:
        os.close(fd)


class Tracer:
    def __init__(self, instance: Path) -> None:
        self.instance = instance

    def set(self, name: str, value: str) -> None:
        (self.instance / name).write_text(value)

    @contextlib.contextmanager
    def recording(self, pids: list[int]) -> Iterator[None]:
        events = [self.instance.name, *ALLOCATIONS]
        self.set("trace", "")
        self.set("set_event_pid", " ".join(map(str, pids)))
        for event in events:
            self.set(f"events/{event}/enable", "1")
        try:
            yield
        finally:
            for event in events:
                self.set(f"events/{event}/enable", "0")

    def taken(self) -> Iterator[tuple[int, Lock, str]]:
        """Each time that a lock was taken: by which process, which lock, and from which function."""
        text = (self.instance / "trace").read_text()
        if not re.search(r"entries-written: (\d+)/\1 ", text):
            raise SystemExit("the trace has lost events")

        allocation_of: dict[int, int] = {}
        for number, (pid, event, rest) in enumerate(EVENT.findall(text), 1):
            fields = dict(re.findall(r"(\w+)=(\S+)", rest))
            if "lock" in fields and not fields["caller"].startswith(TRACER_PREFIX):
                address = int(fields["lock"], 16)
                lock = Lock(address, allocation_of.get(address, 0), event in SLEEPING)
                yield int(pid), lock, re.split(r"[+.]", fields["caller"])[0]
            elif "ptr" in fields:
                start = int(fields["ptr"], 16)
                words = range(start, start + int(fields["bytes_alloc"]), 4)
                allocation_of.update(dict.fromkeys(words, number))


@contextlib.contextmanager
def tracer() -> Iterator[Tracer]:
    group = f"lamina_{os.getpid()}"
    with contextlib.ExitStack() as stack:
        for function in SLEEPING + SPINNING:
            define_probe(f"p:{group}/{function} {function} lock=$arg1 caller=$stack0:symbol")
            stack.callback(define_probe, f"-:{group}/{function}")

        result = Tracer(TRACEFS / "instances" / group)
        result.instance.mkdir()
        stack.callback(result.instance.rmdir)
        result.set("buffer_size_kb", "16384")
        result.set("options/hash-ptr", "0")
        yield result
