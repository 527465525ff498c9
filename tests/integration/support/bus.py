# SPDX-License-Identifier: Apache-2.0
"""A private dbus-daemon, laminad on it, and ways to talk to them."""
import contextlib
import json
import os
import queue
import re
import signal
import socket
import subprocess
import threading
from xml.etree import ElementTree

import dbus
import pytest

from support import SOURCE
from support.store import Store
from support.system import DEADLINE, wait_until

NAME = "org.lamina.Registry1"
PATH = "/org/lamina/Registry1"
LAYER = "org.lamina.Layer1"
JOB = "org.lamina.Job1"
DATA = SOURCE / "service/data"
POLKIT_POLICY = "<include>/usr/share/dbus-1/system.d/org.freedesktop.PolicyKit1.conf</include>"


class Bus:
    """Has the default policy of Debian's system bus and Lamina's shipped one, and activates nothing else."""

    def __init__(self, directory, extra="", kind="system"):
        self.address = f"unix:path={directory}/bus"
        system = ElementTree.parse("/usr/share/dbus-1/system.conf").getroot()
        policies = "".join(ElementTree.tostring(policy, "unicode") for policy in system.findall("policy"))
        config = directory / "bus.conf"
        config.write_text(
            f"""<busconfig><type>{kind}</type><listen>{self.address}</listen><auth>EXTERNAL</auth>
            {policies}<include>{DATA}/{NAME}.conf</include>{extra}</busconfig>"""
        )
        self.process = subprocess.Popen(
            ["dbus-daemon", "--config-file", config, "--print-address", "--nosyslog"], stdout=subprocess.PIPE
        )
        assert self.process.stdout.readline()

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def attempt(self, *arguments, prefix=()):
        return subprocess.run(
            [*prefix, "busctl", f"--address={self.address}", *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=DEADLINE,
        )

    def busctl(self, *arguments, **options):
        result = self.attempt(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def call(self, member, *arguments, path=PATH, interface=NAME, **options):
        """Calls a method with busctl, and returns the list of results."""
        output = self.busctl(
            "--json=short", "call", "--", NAME, path, interface, member, *arguments, **options
        )
        return json.loads(output)["data"] if output else []

    def get(self, path, name, **options):
        interface = NAME if path == PATH else JOB if "/job/" in path else LAYER
        return json.loads(
            self.busctl("--json=short", "get-property", NAME, path, interface, name, **options)
        )["data"]

    def connect(self, uid=0):
        return Connection(self.address, uid)


class Connection:
    """One that stays open between calls, and can pass descriptors."""

    def __init__(self, address, uid):
        os.seteuid(uid)
        try:
            self.bus = dbus.bus.BusConnection(address)
        finally:
            os.seteuid(0)
        self.bus.set_exit_on_disconnect(False)

    def call(self, member, signature="", *arguments, path=PATH, interface=NAME):
        return self.bus.call_blocking(NAME, path, interface, member, signature, arguments, timeout=DEADLINE)

    def start(self, member, signature, *arguments):
        """Starts a job. Files among the arguments go as descriptors."""
        return self.call(
            member,
            signature,
            *(
                dbus.types.UnixFd(argument) if hasattr(argument, "fileno") else argument
                for argument in arguments
            ),
        )

    def wait(self, job):
        """Returns the job's results."""
        while True:
            finished, _, results = self.call("Wait", "t", 0, path=job, interface=JOB)
            if finished:
                return results

    def close(self):
        self.bus.close()


@contextlib.contextmanager
def raises(name, cause=""):
    """The block must get the D-Bus error whose name ends in `name`."""
    with pytest.raises(dbus.DBusException) as caught:
        yield
    assert caught.value.get_dbus_name().rpartition(".")[2] == name, caught.value
    assert cause in caught.value.get_dbus_message()


def as_the_unit():
    """A command prefix that leaves only the privileges that the systemd unit does."""
    kept = re.findall(r"\bCAP_(\w+)", (DATA / "laminad.service.in").read_text())
    return [
        "setpriv",
        "--no-new-privs",
        "--bounding-set=-all" + "".join(f",+{name.lower()}" for name in kept),
    ]


class Service:
    def __init__(self, bus, root, *options):
        self.options = options
        self.bus = bus
        self.root = root
        self.process = None
        self.notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notifications.bind(f"{root}.notify")
        self.notifications.settimeout(DEADLINE)

    def start(self, **environment):
        self.process = subprocess.Popen(
            [*as_the_unit(), "laminad", "--root", self.root, "--bus", self.bus.address, *self.options],
            env={**os.environ, "NOTIFY_SOCKET": self.notifications.getsockname(), **environment},
        )
        self.await_notification(b"READY=1")

    def await_notification(self, text):
        while text not in self.notifications.recv(4096):
            pass

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        assert self.process.wait(DEADLINE) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()
        wait_until(lambda: self.bus.attempt("status", NAME).returncode != 0, "the name to be free")

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class Monitor:
    """The service's signals, as `busctl monitor` shows them."""

    def __init__(self, bus):
        self.process = subprocess.Popen(
            [
                "busctl",
                f"--address={bus.address}",
                "--json=short",
                "monitor",
                "--match",
                f"type='signal',path_namespace='{PATH}'",
            ],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        assert b"Monitoring" in self.process.stderr.readline()
        self.lines = queue.Queue()
        self.reader = threading.Thread(target=lambda: list(map(self.lines.put, self.process.stdout)))
        self.reader.start()

    def until(self, member, *first_arguments):
        """Returns (member, path, arguments) of each signal up to the first such one."""
        seen = []
        while True:
            message = json.loads(self.lines.get(timeout=DEADLINE))
            arguments = message["payload"]["data"]
            seen.append((message["member"], message["path"], arguments))
            if message["member"] == member and tuple(arguments[: len(first_arguments)]) == first_arguments:
                return seen

    def close(self):
        self.process.kill()
        self.reader.join()
        self.process.communicate()


@pytest.fixture
def bus(scratch):
    with contextlib.closing(Bus(scratch, POLKIT_POLICY)) as made:
        yield made


@pytest.fixture
def service_options():
    """laminad's further arguments. A test file overrides this."""
    return []


@pytest.fixture
def service(bus, store, service_options):
    """laminad on `store`. Unless the test has ended it, it must still be up, and stop cleanly."""
    made = Service(bus, store.root, *service_options)
    made.start()
    yield made
    if made.process.returncode is None:
        made.stop()
    made.notifications.close()


@pytest.fixture
def remote(bus, service, store):
    """Like `store`, through the service."""
    return Store(store.root, "--bus", bus.address)


@pytest.fixture(params=["direct", "bus"])
def client(request, store):
    """Runs the test on `store`, and again through the service."""
    return store if request.param == "direct" else request.getfixturevalue("remote")


@pytest.fixture(params=["store", "remote"])
def either(request):
    """Runs the test with `store`, and with `remote`."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def connection(bus, service):
    with contextlib.closing(bus.connect()) as made:
        yield made


@pytest.fixture
def monitor(bus, service):
    with contextlib.closing(Monitor(bus)) as made:
        yield made
