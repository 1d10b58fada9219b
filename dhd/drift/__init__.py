"""Familiar domains, the alarm and its causes."""

import sys
from types import ModuleType


class _Parent(ModuleType):
    """Importing this package would bind it to `dhd.drift`, which is the name of a public function."""

    def __setattr__(self, name: str, value: object) -> None:
        if value is not sys.modules[__name__]:
            super().__setattr__(name, value)


sys.modules["dhd"].__class__ = _Parent
