"""Programs and tables that the checks of each instruction set share."""

from pathlib import Path

SHAPES = (Path(__file__).parent / "sources/shapes.c").read_text()
TI = 'preset = "ti-c66x-opencl"'
MUTUAL = """int odd(int);
OWN int even(int x) { char b[40]; USE(b); return x ? odd(x - 1) + b[0] : 1; }
OWN int odd(int x) { char b[80]; USE(b); return x ? even(x - 1) + b[0] : 0; }
int kernel(int x) { return even(x) + 1; }"""
ALLOCATOR = """OWN void *malloc(__SIZE_TYPE__ n) { USE(n); return *(void *volatile *)64; }
OWN void *calloc(__SIZE_TYPE__ n, __SIZE_TYPE__ m) { USE(n * m); return *(void *volatile *)64; }
OWN void *wrapper(__SIZE_TYPE__ n) { void *p = malloc(n); USE(p); return p; }
"""
POINTER = """OWN int near(int x) { char b[100]; USE(b); return b[x]; }
OWN int deep(int x) { char b[5000]; USE(b); return b[x]; }
int (*handlers[])(int) = {near, deep};
int kernel(int x) { return handlers[x](x) PLUS; }"""


def function(name, **keys):
    lines = [f"{key} = {value!r}" for key, value in keys.items()]
    return "\n".join(["[[checks.function]]", f"name = {name!r}", *lines, ""])


def waiver(code, subject, reason="reviewed"):
    return f"[[checks.waive]]\ncode = {code!r}\nsubject = {subject!r}\nreason = {reason!r}\n"
