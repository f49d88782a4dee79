"""`attributes.py give PATH...` gives each an attribute and an ACL; `show TREE` lists all but contents and times."""

import os
import struct
import sys

NOBODY = 0xFFFFFFFF
# Each entry is a tag, permissions and an id. The second lets the user 1234 read.
ENTRIES = [(1, 7, NOBODY), (2, 4, 1234), (4, 5, NOBODY), (16, 5, NOBODY), (32, 5, NOBODY)]
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in ENTRIES)


def give(path: str) -> None:
    os.setxattr(path, "user.kept", b"a\nb\0")
    os.setxattr(path, "system.posix_acl_access", ACL)
    if os.path.isdir(path):
        os.setxattr(path, "system.posix_acl_default", ACL)


def show(tree: str) -> None:
    below = [os.path.join(top, name) for top, folders, files in os.walk(tree) for name in folders + files]
    for path in sorted([tree, *below]):
        own = os.lstat(path)
        names = sorted(os.listxattr(path, follow_symlinks=False))
        values = {name: os.getxattr(path, name, follow_symlinks=False) for name in names}
        print(path, oct(own.st_mode), own.st_uid, own.st_gid, own.st_nlink, values)


for argument in sys.argv[2:]:
    {"give": give, "show": show}[sys.argv[1]](argument)
