"""Proposes a first pgo.toml from a link, from linker scripts or from a preset."""

import json
import re
import tempfile
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pgo_tool.config.load import AUTO, load_config
from pgo_tool.config.preset import load_preset
from pgo_tool.config.schema import MemoryTable
from pgo_tool.isa import instruction_set
from pgo_tool.isa.base import Boot
from pgo_tool.model.claims import ClaimCause
from pgo_tool.project import first_data
from pgo_tool.project.aliases import known_alias, shifted
from pgo_tool.project.claims import allocators
from pgo_tool.project.clues import Clues
from pgo_tool.project.first_data import DataTable
from pgo_tool.project.first_memory import fast_region, slowness
from pgo_tool.project.kinds import MemoryMap, overlap
from pgo_tool.project.machine import resolve_machine
from pgo_tool.project.recognise import Recognised, recognise
from pgo_tool.project.room import room_in
from pgo_tool.support.errors import UsageError

_LARGEST_BUDGET = 64 << 10
_LEAST_FLASH = 1 << 20
_LEAST_BUDGET = 256
_SHARE_OF_SPARE = 4
_BUDGET = [
    "# The data is in this RAM too. Unless the stack and the heap are proved to leave room, code",
    "# gets only a budget. pgo-tool init -- LINK... works one out. Or give what they can spare:",
    '# budget = "8K"',
]
_WORKLOAD = """
# A workload is one run of the firmware in the simulator. Make it do what the product mostly does.
[[workload]]
name = "typical"
# The run ends when the firmware exits through semihosting, or after this much simulated time.
stop = { time = "1s" }
# type = [{ wait = "> " }, "help\\r"]    # what to wait for on the console, and to type
# args = ["--long"]                     # the semihosting command line

[layout]
# pin-with-callees = ["TIM2_IRQHandler"]    # always in fast memory, with all that it calls
# exclude = ["delay_*"]                     # never in fast memory
"""


class _Draft(NamedTuple):
    """The file in three parts, of which the second is the fast memory's table."""

    choice: str
    target: list[str]
    fast: list[str] = []  # noqa: RUF012 - never changed
    slow: list[str] = []  # noqa: RUF012
    budget_hint: list[str] = []  # noqa: RUF012
    """What to write in place of `fast` if no budget is worked out."""
    data: DataTable = DataTable()
    """The table of a memory that takes data alone."""

    def text(self, fast: list[str]) -> str:
        parts = (["[target]", *self.target], fast, self.data.lines, self.slow)
        return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n" + _WORKLOAD


def first_config(clues: Clues | None, preset: str | None, cpu: str | None) -> tuple[str, str]:
    """The file's text, and a sentence on what was chosen. `preset` and `cpu` are the user's."""
    if clues and cpu:
        clues = replace(clues, cpus=(cpu,))
    found = Recognised(preset, "", True) if preset else clues and recognise(clues)
    if found:
        draft = _for_preset(found, clues, cpu)
        data = first_data.of_preset(load_preset(found.preset), clues, found.is_sure)
        choice = f", and hot data in {data.name}" * bool(data.name)
        draft = draft._replace(data=data, choice=draft.choice + choice)
    else:
        assert clues
        draft = _for_regions(clues)
    if clues and clues.elf and draft.data.name:
        draft = _with_budget_for_data(draft, clues)
    for_code = draft._replace(data=DataTable())
    if clues and clues.elf and draft.budget_hint and (shared := _budget(for_code, clues)):
        if not shared[0]:
            advice = "It gets none while the heap can grow into it: end the data's region before it"
            return draft.text([*draft.fast, f"# {advice}."]), f"{draft.choice}. {advice}"
        lines, taken = _budget_text("Code", *shared)
        return draft.text([*draft.fast, *lines]), draft.choice + taken
    return draft.text(draft.budget_hint or draft.fast), draft.choice


def _with_budget_for_data(draft: _Draft, clues: Clues) -> _Draft:
    """The stack or a heap may be in the memory, though the variables are not."""
    shared = _budget(draft._replace(fast=[]), clues, draft.data.name)
    if not (shared and shared[0]):
        return draft
    lines, taken = _budget_text("Data", *shared)
    data = draft.data._replace(lines=(*draft.data.lines, *lines))
    return draft._replace(data=data, choice=draft.choice + taken)


def _budget_text(taker: str, budget: int, spare: int) -> tuple[list[str], str]:
    """The lines for a memory's table, and a sentence on them."""
    part, whole = _size(budget), _size(spare)
    lines = [
        f"# The heap and the stack can grow into {whole} of this RAM. This takes {part}",
        "# of that: check that they can spare it on any input.",
        f"budget = {json.dumps(part) if part.endswith('K') else budget}",
    ]
    return (
        lines,
        f". {taker} may take {part} of the {whole} that the heap and the stack can grow into",
    )


def _budget(draft: _Draft, clues: Clues, memory: str | None = None) -> tuple[int, int] | None:
    """A budget and the spare RAM that it comes from, if the memory would otherwise give less.

    Both are 0 if a heap must be able to grow through the memory.
    """
    assert clues.elf
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pgo.toml")
        path.write_text(draft.text(draft.fast), encoding="utf-8")
        config = load_config(path)
    boot = instruction_set(config.target.cpu).find_boot(clues.elf, None) or Boot(clues.elf.entry)
    try:
        _, sites, claims, _ = resolve_machine(config, clues.elf, boot, clues.regions, clues.script)
    except UsageError:  # The link says it, with the name of the real file.
        return None
    for site in (site for site in sites if memory in (None, site.name)):
        if site.beyond_data and allocators(clues.elf):
            return 0, 0
        if site.beyond_data:
            claims = tuple(claim for claim in claims if claim.cause is not ClaimCause.HEAP)
        spare = room_in(replace(site, budget=site.span.size), claims).span.size
        budget = min(spare // _SHARE_OF_SPARE, _LARGEST_BUDGET)
        budget = budget >> 10 << 10 or budget // 8 * 8
        if budget >= _LEAST_BUDGET and budget > room_in(site, claims).span.size:
            return budget, spare
    return None


def _size(size: int) -> str:
    return f"{size >> 10}K" if size >> 10 else f"{size} bytes"


def _table(name: str) -> list[str]:
    return ["[[memory]]", f"name = {json.dumps(name)}"]


def _commented(lines: list[str]) -> list[str]:
    return [line if line.startswith("#") else f"# {line}" for line in lines]


def _for_preset(found: Recognised, clues: Clues | None, cpu: str | None) -> _Draft:
    name, chip = found.preset, load_preset(found.preset)
    others = f"These fit too, so name yours if it is one: {', '.join(found.others)}."
    others *= bool(found.others)
    target = [
        *[f"# The chip is recognised by: {found.evidence}."] * bool(found.evidence),
        *textwrap.wrap(others, 98, initial_indent="# ", subsequent_indent="# "),
        "# The preset gives the processor, the memories, and what is known of the peripherals.",
        "# Its miss costs are inferred, not measured.",
        f'preset = "{name}"',
        *[f'cpu = "{cpu}"'] * (cpu not in (None, chip.cpu)),
    ]
    fast = chip.fast
    if fast is None:
        return _Draft(f"{name}, which has no fast memory for code", target)
    memory_map = clues.memory_map(chip.cpu) if clues else MemoryMap(chip.cpu, {}, {}, (), ())
    regions = {
        region: span
        for region, span in memory_map.regions.items()
        if memory_map.verdict(region, span).kind != "flash"
    }
    own = [region for region, span in regions.items() if overlap(fast.span, span)]
    alias = fast.alias and shifted(fast.span, fast.alias - fast.span.start)
    is_mirrored = bool(alias and any(overlap(alias, span) for span in regions.values()))
    if alias and is_mirrored and (alias.start - fast.span.start) % 4096:
        return _Draft(f"{name}, whose {fast.name} the script gives to data", target)
    is_there = found.is_sure and (is_mirrored or fast.name not in chip.resizable)
    if memory_map.regions and not (found.is_alias_known and (own or is_there)):
        return _Draft(f"{name}, but the script has no {fast.name}", target, _switched_off(fast))
    region = max(own, key=lambda region: regions[region].size, default=fast.name)
    choice = f"{name}, with hot code in {region}"
    if fast.alias is None and fast.span.start != 0x20000000 and region not in memory_map.data:
        return _Draft(choice, target, [f"# Hot code goes to {region}."])
    heading, table = f"# Hot code goes to {region}.", _table(region)
    if any(memory.cache and memory.cache.unified for memory in chip.memories):
        table.append('holds = ["code", "constants"]    # constants share the cache of the flash')
    hint = [heading, *_BUDGET[:-1], *_commented(table), _BUDGET[-1]]
    return _Draft(choice, target, [heading, *table], budget_hint=hint)


def _switched_off(fast: MemoryTable) -> list[str]:
    return [
        f"# The script has no region for {fast.name}. If the chip has this much of it, and",
        '# nothing else uses it, write holds = ["code"].',
        *_table(fast.name),
        f"origin = {fast.span.start:#010x}",
        f'length = "{fast.span.size >> 10}K"',
        "holds = []",
    ]


def _for_regions(clues: Clues) -> _Draft:
    code = clues.code
    place = []
    if code is None and clues.elf and clues.elf.loaded:  # The script has addresses, and no regions.
        text = max(clues.elf.loaded, key=lambda section: (section.executable, section.size))
        code = "FLASH"
        length = max(_LEAST_FLASH, 2 * text.size)
        place = [f"origin = {text.address:#010x}", f"length = {length:#x}"]
    if code is None:
        raise UsageError(
            f"{clues.script.files[-1].path}: it has no MEMORY region for the code. Give the script "
            "that has the MEMORY command, or name the chip with --preset."
        )
    # To judge the regions, an unknown core is taken for the one that has the most pitfalls.
    has_tcm = any(re.search("[id]tc", name, re.IGNORECASE) for name in clues.regions)
    cpu = next(iter(clues.cpus), "cortex-m7" if has_tcm else "cortex-m4")
    memory_map = clues.memory_map(cpu)
    target = [f'cpu = "{cpu}"']
    if not clues.cpus:
        target = [
            "# The script does not tell the processor, so each link reads it from the objects.",
            f'cpu = "{AUTO}"',
        ]
    guess = slowness(memory_map, code, bool(clues.cpus))
    slow = [
        "# Where the code runs now. These figures are guesses: take the chip's from its manual.",
        *_table(code),
        *place,
        f"miss-cycles = {guess.miss_cycles}",
        f"cache = {guess.cache}",
    ]
    name, is_used = fast_region(memory_map, code, bool(clues.cpus))
    data = first_data.of_regions(memory_map, name if is_used else None)
    found = f"hot code goes to {name}" if is_used else "no region looks like fast memory"
    if data.name:
        cache, rams = first_data.guessed_costs(memory_map, name if is_used else None)
        target, slow = [*target, cache], [*slow, *rams]
        found = f"{found}, and hot data to" if is_used else "hot data goes to"
        found += f" {data.name}"
    processor = (
        f"The processor is {cpu}" if clues.cpus else "The script does not tell the processor"
    )
    choice = f"no preset fits, and {found}. {processor}. Check the cache"
    if code not in clues.regions and (unknown := ", ".join(clues.unknown_symbols)):
        choice += f". To have the regions judged, also give the script that sets {unknown}"
    if name is None or name == data.name:
        return _Draft(choice, target, slow=slow, data=data)
    table, is_shared = _fast_table(memory_map, name)
    if not is_used:
        heading = "# If code runs faster from a RAM region than from flash, name it here."
        hint = _commented([heading, *table, *_BUDGET * is_shared])
        return _Draft(choice, target, hint, slow, data=data)
    table = ["# Hot code goes to the part of this region that is still free.", *table]
    return _Draft(choice, target, table, slow, [*table, *_BUDGET * is_shared], data)


def _fast_table(memory_map: MemoryMap, name: str) -> tuple[list[str], bool]:
    """A region's table, and whether the data is in that RAM too."""
    span = memory_map.regions[name]
    lines = [*_table(name), 'holds = ["code"]']
    if memory_map.verdict(name, span).objection:
        lines += ['kind = "ram"    # the script marks it read-only: check that it is RAM']
    if (alias := known_alias(memory_map, span)) is not None:
        lines += [f"alias = {alias:#010x}    # the same RAM, as data sees it"]
    return lines, alias is not None or name in memory_map.data
