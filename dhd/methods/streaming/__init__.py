"""The methods that only a stream runs. Importing a family registers it."""

from dhd.methods.streaming import conda, crodobo, mixmatch, tent  # noqa: F401
