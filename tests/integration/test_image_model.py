# SPDX-License-Identifier: Apache-2.0
"""Random images go through random commands, directly and through the service, against docker-registry.
Whatever comes out must have, in skopeo's reading, the config, platform and digest that a model expects."""
import dataclasses
import gzip
import itertools
import json
import random

import pytest

from support import LONG, SANITIZED
from support.images import HOST, MANIFEST, Image, descriptor, docker_archive, layer, pack, skopeo
from support.registries import real_registry
from support.tars import digest

SEEDS = range(40 if LONG else 1 if SANITIZED else 4)
STEPS = 45
ARCHITECTURES = sorted({HOST, "s390x", "arm/v6"})


@dataclasses.dataclass(frozen=True)
class Expected:
    settings: dict  # the platform, and "config"
    diff_ids: tuple
    config: bytes = None  # where it is known byte for byte
    manifest: bytes = None
    index: bytes = None
    published: bool = False  # the registry has the blobs of `manifest`

    @staticmethod
    def of(image, **more):
        return Expected(settings_in(image.config), tuple(map(digest, image.layers)), image.config, **more)

    def extended(self, diff_id):
        return Expected(self.settings, (*self.diff_ids, diff_id))

    def check_config(self, config):
        assert settings_in(config) == self.settings
        assert tuple(json.loads(config)["rootfs"]["diff_ids"]) == self.diff_ids
        assert config == (self.config or config)

    def check_manifest(self, manifest, compression, oci, kept_blobs):
        """`compression` and `oci` are what the output must have; None and False leave it as it came."""
        got = json.loads(manifest)
        original = json.loads(self.manifest) if self.manifest else {"mediaType": MANIFEST, "layers": []}
        assert got["mediaType"] == (MANIFEST if oci else original["mediaType"])
        assert got.get("annotations") == original.get("annotations")
        if compression:
            assert {ending(entry) for entry in got["layers"]} <= {compression}
        elif self.manifest:
            assert list(map(ending, got["layers"])) == list(map(ending, original["layers"]))

        same = bool(self.manifest) and got["mediaType"] == original["mediaType"] and all(
            ending(entry) == (compression or ending(entry)) and (kept_blobs or ending(entry) == ".tar")
            for entry in original["layers"])
        assert (manifest == self.manifest) == same
        return bool(self.manifest) and not same


def settings_in(config):
    return {key: json.loads(config).get(key) for key in ("os", "architecture", "variant", "config")}


def ending(entry):
    return entry["mediaType"][-4:]


class Walk:
    def __init__(self, seed, clients, registry, scratch):
        self.random = random.Random(seed)
        self.clients, self.registry, self.scratch = clients, registry, scratch
        self.tags, self.jobs, self.numbers = {}, {}, itertools.count()

    def attempt(self, *arguments, **options):
        print(*arguments)
        result = self.random.choice(self.clients).attempt(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result

    def run(self, *arguments, **options):
        return self.attempt(*arguments, **options).stdout.decode().strip()

    def spell(self, name):
        return self.random.choice(["", "docker.io/", "docker.io/library/"]) + name + self.random.choice(
            ["", ":latest"])

    def any_name(self):
        return self.random.choice("pqrst")

    def known_name(self):
        return self.random.choice(sorted(self.tags))

    def new_image(self, arch=None, settings=None):
        """Few layers and few settings, so that twins are common, as is one config in two manifests."""
        choose = self.random.choice
        kind = choose(["docker", "oci", "annotated", "plain"])
        layers = self.random.choices("ab", k=choose([0, 1, 1, 2, 3]))
        image = Image(*layers, arch=arch or choose(ARCHITECTURES), docker_types=kind == "docker",
                      compress=kind != "plain", config={"Env": [settings or choose(["V=1", "V=2"])]})
        if kind == "annotated":
            image.document["annotations"] = {"build": str(next(self.numbers))}
        return image

    def do_import(self):
        image, name = self.new_image(), self.any_name()
        # Blobs that no registry has.
        image.packed = [data if data in image.layers else gzip.compress(gzip.decompress(data), mtime=1)
                        for data in image.packed]
        image.document["layers"] = [descriptor(entry["mediaType"], data)
                                    for entry, data in zip(image.document["layers"], image.packed)]
        self.run("import", "-", input=pack(image.layout(self.spell(name))))
        self.tags[name] = Expected.of(image, manifest=image.manifest)

    def do_import_docker_archive(self):
        image, name = self.new_image(settings=f"N={next(self.numbers)}"), self.any_name()
        self.run("import", "-", input=pack(docker_archive((image, [self.spell(name)]))))
        self.tags[name] = Expected.of(image)

    def do_import_layer(self):
        parent, name, data = self.known_name(), self.any_name(), layer(f"added-{next(self.numbers)}")
        self.run("import", "--parent", self.spell(parent), "--tag", self.spell(name), "-", input=data)
        self.tags[name] = self.tags[parent].extended(digest(data))

    def do_pull(self):
        images = list(map(self.new_image, self.random.sample(ARCHITECTURES, self.random.randint(1, 2))))
        image, name, repository = images[0], self.any_name(), f"source-{next(self.numbers)}"
        if len(images) > 1:
            source, listing = self.registry.add_index(images, repository)
        else:
            source, listing = self.registry.add(image, repository), None
        source += self.random.choice(["", "@" + digest(listing or image.manifest)])

        self.run("pull", "--plain-http", "--platform", "/".join(image.platform.values()), "--tag",
                 self.spell(name), source)
        self.tags[name] = Expected.of(image, manifest=image.manifest, index=listing, published=True)
        self.check_stored(source, self.tags[name])
        self.run("rm", source)

    def do_tag(self):
        old, new = self.known_name(), self.any_name()
        self.run("tag", self.spell(old), self.spell(new))
        self.tags[new] = self.tags[old]

    def do_create(self):
        name, job = self.known_name(), f"job-{next(self.numbers)}"
        self.run("create", job, self.spell(name))
        self.jobs[job] = self.tags[name]

    def do_commit(self):
        if not self.jobs:
            return self.do_create()
        job, name = self.random.choice(sorted(self.jobs)), self.any_name()
        top = self.run("commit", "--tag", self.spell(name), "--message", str(next(self.numbers)), job)
        self.tags[name] = self.jobs[job].extended(self.clients[0].inspect(top)["diff_id"])

    def do_rm(self):
        name = self.known_name()
        self.run("rm", self.spell(name))
        del self.tags[name]

    def do_export(self):
        name, path = self.known_name(), self.scratch / "archive"
        expected = self.tags[name]
        result = self.attempt("export", "--format", self.random.choice(["oci", "docker"]), "-o", path,
                              self.spell(name))

        manifest = skopeo("inspect", "--raw", f"oci-archive:{path}")
        expected.check_config(skopeo("inspect", "--raw", "--config", f"oci-archive:{path}"))
        assert expected.check_manifest(manifest, ".tar", True, False) == (b"has changed" in result.stderr)

        if self.random.random() < 0.5:
            self.run("import", path)
            self.tags[name] = dataclasses.replace(expected, manifest=manifest, index=None)

    def inspect_remote(self, name, *options):
        return skopeo("inspect", "--tls-verify=false", "--raw", *options, f"docker://{name}")

    def check_pushed(self, name, expected, compression):
        """Returns whether the digest has changed."""
        expected.check_config(self.inspect_remote(name, "--config"))
        return expected.check_manifest(self.inspect_remote(name), compression, compression == "zstd",
                                       expected.published)

    def do_push(self):
        name, compression = self.known_name(), self.random.choice([None, None, "gzip", "zstd"])
        repository = f"{self.registry.host}/target-{self.random.randrange(2)}"
        result = self.attempt("push", "--plain-http", *["--compress", compression] * bool(compression),
                              self.spell(name), f"{repository}:{next(self.numbers)}")
        pushed = f"{repository}@{result.stdout.decode().strip()}"
        assert self.check_pushed(pushed, self.tags[name], compression) == (b"has changed" in result.stderr)

    def do_push_index(self):
        names = list({it.settings["architecture"]: name for name, it in sorted(self.tags.items())}.values())
        repository = f"{self.registry.host}/target-{self.random.randrange(2)}"
        pushed = self.run("push", "--plain-http", "--index", f"{repository}:all", *map(self.spell, names))

        listing = self.inspect_remote(f"{repository}:all")
        entries = {entry["platform"]["architecture"]: entry for entry in json.loads(listing)["manifests"]}
        assert digest(listing) == pushed and len(entries) == len(names)
        for expected in map(self.tags.get, names):
            entry = entries[expected.settings["architecture"]]
            assert entry["platform"].get("variant") == expected.settings["variant"]
            self.check_pushed(f"{repository}@{entry['digest']}", expected, None)

    def check_stored(self, ref, expected):
        shown = self.random.choice(self.clients).json("inspect", "--image", ref)
        platform = "/".join(filter(None, map(expected.settings.get, ("os", "architecture", "variant"))))
        assert [shown["manifest"], shown["index"], shown["platform"]] == [
            *(data and digest(data) for data in (expected.manifest, expected.index)), platform]
        expected.check_config(self.random.choice(self.clients).output("inspect", "--config", ref))

    def step(self):
        sources = [self.do_import, self.do_import_docker_archive, self.do_pull, self.do_pull]
        others = [self.do_import_layer, self.do_tag, self.do_export, self.do_push_index,
                  *[self.do_create, self.do_commit, self.do_rm, self.do_push] * 2]
        self.random.choice(sources + others * bool(self.tags))()
        if self.tags:
            name = self.known_name()
            self.check_stored(self.spell(name), self.tags[name])


@pytest.mark.parametrize("seed", SEEDS)
def test_images_stay_what_they_were(store, remote, scratch, seed):
    with real_registry(scratch / "registry") as registry:
        walk = Walk(seed, [store, remote], registry, scratch)
        for _ in range(STEPS):
            walk.step()

    assert sum(len(image["tags"]) for image in store.json("images")) == len(walk.tags)
    store.run("check", "--deep")
