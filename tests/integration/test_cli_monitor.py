# SPDX-License-Identifier: Apache-2.0
"""status, events, metrics and top."""
import json
import os
import re
import select
import signal

from support.system import wait_until
from support.terminal import Terminal


def test_status(store):
    store.run("create", "web")
    store.mount("web")

    status = store.json("status")
    assert status.items() >= {"root": str(store.root), "layers": 1, "mounts": 1, "clients": 1}.items()
    assert os.path.isfile(status["segment"]) and status["totals"]["creates"] == 1
    assert re.search(r"^Layers +1$", store.run("status"), re.MULTILINE)
    assert store.json("locks") == []


def test_events_come_in_order_without_a_service(store):
    def is_watching():
        store.run("label", "probe", f"time={os.urandom(4).hex()}")
        return select.select([watcher.stdout], [], [], 0.05)[0]

    store.run("create", "probe")
    with store.start("events", "--json") as watcher:
        try:
            wait_until(is_watching, "the first event")
            for command in (["create", "web"], ["mount", "web"], ["umount", "web"], ["rm", "web"]):
                store.run(*command)
            events = (event for event in map(json.loads, watcher.stdout) if event["name"] == "web")
            assert [next(events)["event"] for _ in range(4)] == ["added", "mounted", "unmounted", "removed"]
        finally:
            watcher.kill()


def test_events_stops_after_a_count(store):
    def has_ended():
        store.run("create", f"web {os.urandom(4).hex()}")
        return watcher.poll() is not None

    with store.start("events", "--count", "1") as watcher:
        wait_until(has_ended, "an event")
        assert re.fullmatch(rb"\S+Z +added +active +web \w+\n", watcher.stdout.read())
        assert watcher.returncode == 0


def test_metrics_are_in_the_text_format(store):
    store.run("create", "a")
    store.run("create", "b")
    store.run("rm", "a")

    text = store.run("metrics") + "\n"
    metric = r"# HELP (lamina_[a-z_]+) .+\n# TYPE \1 (gauge|counter)\n\1 ([0-9.]+)\n"
    found = re.findall(metric, text)
    assert re.sub(metric, "", text) == ""
    assert all((kind == "counter") == name.endswith("_total") for name, kind, _ in found)
    assert len({name.removesuffix("_total") for name, _, _ in found}) == len(found)

    values = {name: float(value) for name, _, value in found}
    assert values.items() >= {
        "lamina_layers": 1, "lamina_creates_total": 2, "lamina_removes_total": 1}.items()


def test_top_shows_rates_and_clients(store):
    with store.start("top", "--json", "--interval", "50ms") as top:
        try:
            frames = map(json.loads, top.stdout)
            first = next(frames)
            assert first["rates"]["creates"] == 0
            assert [(client["pid"], client["command"]) for client in first["attached"]] == [
                (top.pid, "laminactl")]

            store.run("create", "web")
            assert any(frame["rates"]["creates"] > 0 for frame, _ in zip(frames, range(2000)))
        finally:
            top.kill()


def test_top_redraws_a_terminal_until_ctrl_c(store):
    with Terminal(store.command("top", "--interval", "50ms")) as terminal:
        terminal.expect("0 layers")
        store.run("create", "web")
        terminal.expect("1 layer,")
        terminal.type("\x03")
        assert terminal.finish() == -signal.SIGINT
        assert terminal.screen.count(b"\x1b[H") >= 2
