from benchmarks.domains import *  # noqa: F403
