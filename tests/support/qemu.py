"""Boots images in QEMU, alone or under GDB."""

from support.processes import attempt

FROM_FLAT_FILE = ("-device", "loader,file=flat.bin,addr=0")


def qemu_command(*words, board="mps2-an500"):
    unplugged = ("-display", "none", "-monitor", "none", "-serial", "none")
    unplugged += ("-nic", "user,restrict=on")  # With none, QEMU prints a warning.
    return ["qemu-system-arm", "-M", board, *unplugged, *map(str, words)]


def debug(image, qemu, *commands):
    """What GDB prints. Its status is that of a `kill`, which may lose the race with QEMU's end."""
    commands = [f"target remote | {' '.join(qemu)} -S -gdb stdio", *commands, "kill"]
    return attempt("gdb-multiarch", "-nx", "-batch", image, *(f"-ex={c}" for c in commands)).text
