# SPDX-License-Identifier: Apache-2.0
"""A streamed job learns which directories its image lacks without waiting for the image."""
from support import tars
from support.jobs import running
from support.streams import STREAM, held_layer
from support.streams import holding_registry, streaming_store  # noqa: F401


def test_a_labelled_job_makes_one_layer(store, registry):
    name, _ = registry.publish(held_layer(*tars.busybox_entries()),
                               config={"Env": ["PATH=/bin"], "WorkingDir": "/srv/app"})
    with running(store, *STREAM, "--label", "job=1", name) as ask:
        assert ask("pwd") == "/srv/app"
        assert set(registry.sent) == {"bin/busybox"}
        assert store.json("status")["totals"]["removes"] == 0
        registry.release()
    assert ask.job.returncode == 0
