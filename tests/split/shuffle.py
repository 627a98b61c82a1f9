"""Splits a project at random: any blocks, in any order, in either memory."""

import random

from pgo_tool.isa.base import OutOfReach
from pgo_tool.model import Chain, Plan, Slot
from pgo_tool.pipeline.plans.splitting import untouched
from pgo_tool.relink.link import relink
from pgo_tool.split.program import SplitProgram, assemble_chain
from pgo_tool.split.routing import SLOW, Routed

STUB_BYTES = 8


def random_chains(source, index, rng, share=None):
    flow, unit = source.flow(index), source.image.units[index]
    share = share or rng.choice((0.2, 0.5, 0.8, 1.0))
    starts = [s for s, block in flow.blocks.items() if not block.stays and rng.random() < share]
    copied = set(starts)
    for function in dict.fromkeys(map(unit.function_at, starts)):
        own = [start for start in starts if unit.function_at(start) == function]
        scatter = rng.choice((0, 40, unit.size))
        own.sort(key=lambda start: start + rng.uniform(0, scatter))
        while own:
            length = rng.choice((1, 2, 5, 20, 200))
            while True:
                blocks = tuple(own[:length])
                chain = Chain(unit.key, blocks, tuple(s for s in blocks if rng.random() < 0.5))
                chain = chain._replace(immediates=blocks[0] % 4 == 0)
                try:
                    assemble_chain(flow, index, chain, copied)
                    break
                except OutOfReach:
                    length = len(blocks) // 2
            yield chain
            del own[:length]


def link_chains(project, rules, source, chains, rng, fast_share=0.5):
    """Some copies, and some whole functions, go to fast memory."""
    program = SplitProgram(source, chains, untouched(project, rules))
    units = program.image.units
    tied = {other for index, unit in enumerate(units) if unit.tied for other in (index, *unit.tied)}
    staying = tied | rules.excluded.keys() | program.copied.keys()
    movable = [
        unit
        for index, unit in enumerate(units)
        if index not in staying and not unit.fixed and not unit.is_veneer
    ]
    rng.shuffle(movable)
    fast = {}
    for name, room in list(project.machine.fast.items())[:1]:
        free, fast[name] = room.size - 256, []
        for unit in movable:
            size = unit.size + 8 + 2 * STUB_BYTES * len(unit.calls)
            if size <= free and rng.random() < fast_share * (1 if unit.is_copy else 0.2):
                fast[name].append(unit.key)
                free -= size
    routed = Routed(program, Plan(fast))
    fast = {name: (*routed.stub_keys(name), *keys) for name, keys in fast.items() if keys}
    taken = {key for keys in fast.values() for key in keys}
    slow = [unit.key for unit in units[program.first_copy :] if unit.key not in taken]
    slow += [*routed.stub_keys(SLOW), *routed.origin_keys()]
    rng.shuffle(slow)
    return relink(project, Plan(fast, tuple(map(Slot, slow)), chains=program.chains), routed=routed)


def link_at_random(project, rules, source, units, seed, share=None):
    """Without a `share` of the blocks to copy, each unit draws its own."""
    rng = random.Random(seed)
    chains = [
        chain
        for index in units
        if source.flow(index)
        for chain in random_chains(source, index, rng, share)
    ]
    rng.shuffle(chains)
    return link_chains(project, rules, source, chains, rng)
