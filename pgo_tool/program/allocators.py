"""The functions that allocate from a heap, each with the arguments whose product is the size."""

from pgo_tool.elf.file import Elf
from pgo_tool.isa.base import InstructionSet
from pgo_tool.model import Span

_C_LIBRARY = {
    "malloc": (0,),
    "calloc": (0, 1),
    "realloc": (1,),
    "reallocf": (1,),
    "reallocarray": (1, 2),
    "memalign": (1,),
    "aligned_alloc": (1,),
    "posix_memalign": (2,),
    "valloc": (0,),
    "pvalloc": (0,),
    "sbrk": (),
}
_NEW = ("", "RKSt9nothrow_t", "St11align_val_t", "St11align_val_tRKSt9nothrow_t")
ALLOCATORS: dict[str, tuple[int, ...]] = {
    **_C_LIBRARY,
    **{f"_{name}_r": tuple(n + 1 for n in places) for name, places in _C_LIBRARY.items()},
    **{f"_Zn{kind}{size}{rest}": (0,) for kind in "wa" for size in "jm" for rest in _NEW},
    "pvPortMalloc": (0,),
    "k_malloc": (0,),
    "xdc_runtime_Memory_alloc__E": (1,),
    "xdc_runtime_Memory_calloc__E": (1,),
}
"""Those that the rule for the heap knows."""

_RETURN_A_BLOCK = {
    **{name: places for name, places in ALLOCATORS.items() if places and "posix" not in name},
    **dict.fromkeys(("heap_caps_malloc", "mem_malloc", "gc_alloc"), (0,)),
    **dict.fromkeys(("pvPortCalloc", "k_calloc", "heap_caps_calloc"), (0, 1)),
    **dict.fromkeys(("k_realloc", "k_aligned_alloc", "k_heap_alloc"), (1,)),
    **dict.fromkeys(("heap_caps_realloc", "gc_realloc"), (1,)),
}
_SAME_ARGUMENTS = ("", "pgo", "early", "lto_priv", "llvm")  # Unlike `part`, `isra` and `constprop`.


def allocator_code(elf: Elf, isa: InstructionSet) -> dict[Span, tuple[int, ...]]:
    """The allocators that return the block, with their copies."""
    found = {}
    for symbol in elf.functions:
        name, _, suffix = symbol.name.partition(".")
        if name in _RETURN_A_BLOCK and suffix.partition(".")[0] in _SAME_ARGUMENTS:
            start = isa.code_address(symbol.value)
            found[Span(start, start + max(symbol.size, 1))] = _RETURN_A_BLOCK[name]
    return found
