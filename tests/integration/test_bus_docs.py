# SPDX-License-Identifier: Apache-2.0
"""The commands in the manual's pages on the service and the bus run as they are written."""
import os
import subprocess

from support import manual
from support.system import DEADLINE


def test_the_service_on_a_bus_of_its_own(store, scratch):
    subprocess.run(manual.shell_command("service.md"), cwd=scratch, check=True, timeout=DEADLINE)
    assert store.names() == ["web-1"]


def test_the_calls_with_busctl(bus, service, store):
    environment = {**os.environ, "DBUS_SYSTEM_BUS_ADDRESS": bus.address}
    output = subprocess.check_output(manual.shell_command("dbus.md"), env=environment, text=True)
    assert '"app" "shop"' in output and f's "{store.root}/layers/' in output
    assert store.names() == []
