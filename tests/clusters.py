"""A cluster's part, played in this process, for tests that need not wait for Ray's workers to start."""

import pickle

import pytest

from dhd.cluster import Cluster


@pytest.fixture
def pretended_ray(monkeypatch):
    """Two workers that know only what was pickled for them, and take turns. Gives the number of pieces of each job."""
    import ray
    from ray import cloudpickle

    jobs = []

    def in_turns(cluster, begin, count):
        jobs.append(count)
        # Ray's workers share the arrays that they are sent, and cannot write to them.
        shared = []
        sent = cloudpickle.dumps(begin, 5, lambda buffer: shared.append(bytes(buffer.raw())))
        workers = [pickle.loads(sent, buffers=shared)() for _ in range(2)]
        return (pickle.loads(pickle.dumps(workers[number % 2](number))) for number in range(count))

    monkeypatch.setattr(ray, "is_initialized", lambda: True)
    monkeypatch.setattr(ray, "cluster_resources", lambda: {"CPU": 2})
    monkeypatch.setattr(Cluster, "map", in_turns)
    return jobs
