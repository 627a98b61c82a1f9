"""The rule for the heap."""

from collections import defaultdict
from collections.abc import Iterator
from math import prod

from pgo_tool.checks.graph import Edge, Graph
from pgo_tool.config.checks import ChecksTable
from pgo_tool.model.findings import Finding
from pgo_tool.program.allocators import ALLOCATORS

_RELEASERS = ("free", "_free_r")


def check_heap(graph: Graph, table: ChecksTable) -> Iterator[Finding]:
    """One finding for each function that calls an allocator."""
    listing = graph.listing
    allocators: dict[int, tuple[int, ...]] = {
        address: () for name in table.allocators for address in graph.declared.find(name)
    }
    for name, places in ALLOCATORS.items():
        allocators |= dict.fromkeys(listing.named.get(name, ()), places)
    inner = {*allocators, *(at for name in _RELEASERS for at in listing.named.get(name, ()))}
    found = graph.search(graph.roots, lambda function: function not in inner)
    callers: dict[int, list[Edge]] = defaultdict(list)
    for function in found:
        for call in () if function in inner else graph.nodes[function].calls:
            callers[call.callee].append((function, call))

    def size_of(edge: Edge) -> int:
        """The bytes that a call asks for, or 0 where that is unknown."""
        places = allocators[edge[1].callee]
        factors = [graph.argument(edge, place, callers.__getitem__) for place in places]
        if len(factors) > 1 and all(len(values) > 1 for values in factors):
            return 0  # The largest factors need not go together.
        return prod(max(values, default=0) for values in factors) if factors else 0

    for allocator in filter(allocators.__contains__, found):
        by_caller: dict[int, list[tuple[int, Edge]]] = defaultdict(list)
        for edge in callers[allocator]:
            by_caller[edge[0]].append((size_of(edge), edge))
        for sized in by_caller.values():
            size, (caller, call) = max(sized, key=lambda pair: pair[0])
            site = graph.frame(caller, call.at, call.depth)
            path = (*graph.path(found, caller), site, graph.frame(allocator))
            is_over = table.heap is not None and size > table.heap
            message = f"{path[0].function} uses the heap: {site.function} calls {path[-1].function}"
            message += f" for {size:,} bytes" if size else ""
            message += f", over the limit of {table.heap:,}" if is_over else ""
            yield Finding(
                "heap",
                "error" if is_over else table.severity("heap"),
                message,
                (site.function,),
                site.file,
                site.line,
                {"bytes": size or None, "limit": table.heap and int(table.heap)},
                path,
                remedies=("Pass in a buffer that the host or the caller owns.",),
            )
