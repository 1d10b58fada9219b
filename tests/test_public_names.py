import inspect
from typing import get_origin

import pytest

import dhd
import dhd.data
import dhd.methods
import dhd_export
import dhd_kernels
from dhd.cli import app

PUBLIC = [(package, name) for package in (dhd, dhd.methods, dhd_export, dhd_kernels) for name in package.__all__]


def written_docstring(thing):
    """A dataclass without one is given its signature."""
    return thing.__doc__ and not thing.__doc__.startswith(f"{getattr(thing, '__name__', None)}(")


def own_members(cls):
    for base in cls.__mro__:
        if base.__module__.startswith("dhd"):
            for name, member in vars(base).items():
                if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
                    yield name


@pytest.mark.parametrize(("package", "name"), PUBLIC, ids=[name for _, name in PUBLIC])
def test_a_public_name_has_a_docstring(package, name):
    thing = getattr(package, name)
    assert get_origin(thing) or written_docstring(thing)  # A type's alias cannot carry one.
    if inspect.isclass(thing):
        assert [member for member in own_members(thing) if not inspect.getdoc(getattr(thing, member))] == []


def test_each_command_has_help():
    assert [command.callback for command in app.registered_commands if not command.callback.__doc__] == []
