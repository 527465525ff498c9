# SPDX-License-Identifier: Apache-2.0
"""The benchmark's workload from threads that share one store. ctest-labels: threads"""
import pytest


@pytest.mark.parametrize("options", [[], ["--volatile", "--detached"]], ids=["durable", "volatile"])
def test_threads_run_the_whole_workload(store, options):
    report = store.json("bench", "--threads", "-w", "20", "-n", "200", "--lookups", "1000", *options)
    assert report["threads"] and report["phases"]["mixed"]["operations"] == 400
