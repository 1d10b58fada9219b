"""What operating systems leave among people's files."""

_JUNK = {
    *(".ds_store", "__macosx", "@eadir", "lost+found"),
    *("thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
}


def is_junk(name: str) -> bool:
    """Whether a file or folder of this name is a system's own."""
    return name.lower() in _JUNK or name.startswith("._")


def is_left_behind(path: str) -> bool:
    """Whether a listed path is junk, or lies in some. Other hidden files were listed on purpose."""
    return any(map(is_junk, path.replace("\\", "/").split("/")))
