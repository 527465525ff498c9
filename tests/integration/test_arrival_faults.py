# SPDX-License-Identifier: Apache-2.0
"""Partial pulls and streamed jobs under seeded faults: a reader gets the right bytes or an error, and the
store stays sound. LAMINA_TEST_LONG=1 tries twenty times the seeds."""
# ctest-labels: threads
# ctest-timeout: 3600
import itertools
import random
import signal
import time

import pytest

from support.arrivals import EIO, FILES, MODES, NEW, NEW_BYTES, Client, Tripwire
from support.arrivals import assert_sound, is_for_layer, registry_with_image, seeds, send_signal
from support.arrivals import store_with_old_image
from support.images import pack
from support.registries import Tokens, real_registry
from support.store import Store
from support.system import wait_until

# What a reader that has outlived its fetcher is told.
ORPHANED = EIO, "Transport endpoint is not connected", "Software caused connection abort"


@pytest.fixture
def store(scratch):
    return store_with_old_image(scratch / "store")


@pytest.fixture
def registry():
    with registry_with_image() as started:
        yield started


@pytest.fixture(params=seeds(1))
def rng(request):
    return random.Random(request.node.name)


def disturbed_client(store, registry, mode, rng, action, *options):
    """Returns once action(client) has run, at a random byte of the download."""
    clients = []
    wire = Tripwire(registry, rng.randrange(NEW_BYTES), lambda: action(wait_until(lambda: clients)[0]))
    clients.append(Client(store, registry.name, mode, rng, *options))
    wire.wait()
    return clients[0]


@pytest.mark.parametrize("mode, victims", [
    ("partial", "front"), ("streamed", "front"), ("streamed", "keeper"), ("streamed", "front keeper"),
    ("streamed", "program reader")
])
def test_a_kill_fails_nobody_else(store, registry, rng, mode, victims):
    others = []

    def kill(client):
        family = dict(zip(["front", "keeper", "program", "reader"], client.family()))
        others.extend(Client(store, registry.name, other, rng) for other in MODES)
        time.sleep(rng.uniform(0, 0.1))
        send_signal([family[name] for name in victims.split() if name in family], signal.SIGKILL)

    disturbed_client(store, registry, mode, rng, kill).finish(*ORPHANED)
    for other in others:
        other.must_succeed()
    assert_sound(store, registry.name, rng)


@pytest.mark.parametrize("mode", MODES)
def test_kills_one_after_another(store, registry, rng, mode):
    """By the clock, so that they also come after the download."""
    other = store_with_old_image(store.root.with_name("other"))
    start = time.monotonic()
    options = ["--commit", "made"] * (mode == "streamed")
    Client(other, registry.name, mode, rng, *options).must_succeed()
    usual = time.monotonic() - start

    for delay in sorted(rng.uniform(0, usual / 2) for _ in range(6)):
        client = Client(store, registry.name, mode, rng, *options)
        time.sleep(delay)
        send_signal(client.family()[:2], signal.SIGKILL)
        client.finish(*ORPHANED)
    assert_sound(store, registry.name, rng)


@pytest.mark.parametrize("mode", MODES)
def test_a_stopped_fetcher_holds_up_no_job(store, registry, rng, mode):
    stopped = []

    def stop(client):
        stopped.extend(client.family()[:2][-1:])
        send_signal(stopped, signal.SIGSTOP)

    client = disturbed_client(store, registry, mode, rng, stop)
    try:
        Client(store, registry.name, "streamed", rng).must_succeed()
    finally:
        send_signal(stopped, signal.SIGCONT)
    client.must_succeed()
    assert_sound(store, registry.name, rng)


def test_a_stopped_reader_gets_its_files_later(store, registry, rng):
    def pause(client):
        program = client.family()[2:]
        send_signal(program, signal.SIGSTOP)
        time.sleep(rng.uniform(0, 0.1))
        send_signal(program, signal.SIGCONT)

    disturbed_client(store, registry, "streamed", rng, pause).must_succeed()
    assert_sound(store, registry.name, rng)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "stop"])
@pytest.mark.parametrize("mode", MODES)
def test_docker_registry_goes_away(store, scratch, registry, rng, mode, number):
    source = Store(scratch / "source")
    source.run("import", "--tag", "it", "-", input=pack(NEW.layout()))

    with real_registry(scratch / "registry") as real:
        source.run("push", "--plain-http", "--compress", "zstd:chunked", "it", f"{real.host}/app")
        # Each file that a dead registry owes takes its own time to fail.
        client = Client(store, f"{real.host}/app", mode, rng, "--retries", "1", "--timeout", "200ms",
                        n_files=6)

        # In short turns, so that it cannot finish unseen.
        answers = rng.randrange(1, 5)
        while len(real.requests("GET .*/blobs/")) < answers and client.process.poll() is None:
            for each in signal.SIGCONT, signal.SIGSTOP:
                real.process.send_signal(each)
                time.sleep(rng.uniform(0, 0.002))
        real.process.send_signal(number)
        client.finish(EIO)
    assert_sound(store, registry.name, rng)


def flipped(request, rng):
    data = bytearray(request.server.content[request.route])
    first, last = rng.choice(request.ranges(data) or [(0, len(data) - 1)])
    data[rng.randint(first, last)] ^= 1 << rng.randrange(8)
    return request.reply_range(bytes(data))


def shifted(request, rng):
    """Other bytes of the blob, under the right headers."""
    data = request.server.content[request.route]
    by = rng.randrange(1, len(data))
    return request.reply_range(data[by:] + data[:by])


def zeroed(request, rng):
    return request.reply_range(bytes(len(request.server.content[request.route])))


def swapped(request, rng):
    """Each file becomes another of its size, with the checksum after it, so that zstd finds nothing wrong."""
    data = request.server.content[request.route]
    changed = bytearray(data)
    for size in {len(content) for content in FILES.values()} - {1}:
        places = sorted({data.find(content) for content in FILES.values() if len(content) == size} - {-1})
        for to, source in zip(places, places[1:] + places[:1]):
            changed[to:to + size + 4] = data[source:source + size + 4]
    return request.reply_range(bytes(changed))


def cut_off(request, rng):
    return request.reply_range(request.server.content[request.route], cut_after=rng.randrange(2000))


def busy(request, rng):
    return request.refuse(rng.choice([429, 500, 503]), "busy")


def ignoring_ranges(request, rng):
    return request.reply(200, request.server.content[request.route])


def one_range_only(request, rng):
    data = request.server.content[request.route]
    return request.reply_range(data, request.ranges(data)[:1])


def refusing_ranges(request, rng):
    return request.headers["Range"] and request.refuse(rng.choice([400, 416]), "no ranges")


def misbehave(registry, rng, faults, turns):
    """Answers the requests for layers with numbers in `turns` by one of `faults`. Returns those used."""
    turn, used, seed = itertools.count(), [], rng.random()

    def hook(request):
        if not is_for_layer(request) or (number := next(turn)) not in turns:
            return False
        own = random.Random(f"{seed} {number}")
        used.append(own.choice(faults))
        return used[-1](request, own)

    registry.hooks.append(hook)
    return used


@pytest.mark.parametrize("mode", MODES)
def test_passing_faults_and_expiring_tokens_fail_nothing(store, registry, rng, mode):
    # Only two expire, or other threads could use up each new one before some request had its turn.
    lives = iter([rng.randint(2, 3), rng.randint(1, 2)])

    def set_life(_):
        tokens.uses = next(lives, 1000)
        return True

    tokens = Tokens(registry, registry, allowed=set_life)
    used = misbehave(registry, rng, [cut_off, busy, ignoring_ranges, one_range_only], rng.sample(range(4), 3))
    Client(store, registry.name, mode, rng).must_succeed()
    assert len(used) >= 1 and len(tokens.left) >= 3
    registry.hooks.clear()
    assert_sound(store, registry.name, rng)


@pytest.mark.parametrize("mode", MODES)
def test_a_login_is_withdrawn(store, registry, rng, mode):
    turn, last = itertools.count(), rng.randrange(2, 4)
    Tokens(registry, registry, uses=2, allowed=lambda _: next(turn) < last)
    Client(store, registry.name, mode, rng, "--retries", "0").finish(EIO)
    registry.hooks.clear()
    assert_sound(store, registry.name, rng)


@pytest.mark.parametrize("faults", [[flipped, shifted, zeroed], [swapped], [refusing_ranges]],
                         ids=["damaged", "swapped", "refused"])
@pytest.mark.parametrize("mode", MODES)
def test_wrong_answers_from_some_request_on(store, registry, rng, mode, faults):
    used = misbehave(registry, rng, faults, range(rng.randrange(2, 4), 10**6))
    Client(store, registry.name, mode, rng, "--retries", "1").finish(EIO)
    assert used
    registry.hooks.clear()
    assert_sound(store, registry.name, rng)


@pytest.mark.parametrize("fault", [ignoring_ranges, refusing_ranges, one_range_only])
@pytest.mark.parametrize("mode", MODES)
def test_a_registry_that_is_poor_at_ranges_will_do(store, registry, rng, mode, fault):
    used = misbehave(registry, rng, [fault], range(10**6))
    Client(store, registry.name, mode, rng).must_succeed()
    assert used
    assert_sound(store, registry.name, rng)
