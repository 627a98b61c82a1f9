"""Loads pgo.toml and checks what its types alone cannot."""

from difflib import get_close_matches
from pathlib import Path

from msgspec.structs import fields, replace

from pgo_tool.config.checks import with_preset
from pgo_tool.config.schema import CacheTable, Config, MemoryTable, TargetTable
from pgo_tool.config.simulation import KnownRegister, SimulatorTable
from pgo_tool.config.tables import Place, TomlFile, nearest
from pgo_tool.isa import CPUS

MAX_CACHE_BYTES = 16 << 20
AUTO = "auto"
"""The `cpu` that stands for the one that an image is built for."""
DEFAULT_PATH = Path("pgo.toml")


def load_config(path: Path, with_chip: bool = True) -> Config:
    """Loads and checks pgo.toml, applies its presets, and makes its paths absolute.

    What only asks for the inputs does without the chip, whose data takes a while to read.
    """
    file = TomlFile(path, "Write one with pgo-tool init, or pass --config.")
    config = _read(file, with_chip)
    cpu = config.target.cpu.strip().lower()
    if not cpu and not config.target.preset:
        raise file.error(("target",), 'name the processor. Add cpu = "cortex-m7", or a preset.')
    if cpu not in ("", AUTO, *CPUS):
        raise file.error(
            ("target", "cpu"),
            f"the CPU '{config.target.cpu}' is not supported. Choose from: {', '.join(CPUS)}.",
        )
    for table, entries in (("memory", config.memories), ("workload", config.workloads)):
        names = [entry.name.lower() for entry in entries]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise file.error((table, index, "name"), f"'{name}' is used twice. Rename one.")
    functions = [deadline.function for deadline in config.deadlines]
    for index, name in enumerate(functions):
        if name in functions[:index]:
            raise file.error(("deadline", index, "function"), f"'{name}' has two. Keep one.")
    for index, memory in enumerate(config.memories):
        _check_memory(file, ("memory", index), memory, bool(config.target.preset))

    if data_cache := config.target.data_cache:
        _check_data_cache(file, config, data_cache)

    if config.layout.plan and config.layout.start_from:
        raise file.error(("layout", "start-from"), "plan never changes. Keep one of the two.")

    folder = path.absolute().parent
    layout = config.layout
    profiles = [w.anchored(folder) for w in config.workloads if w.is_imported]
    return replace(
        config,
        target=replace(
            config.target, cpu=cpu, svd=config.target.svd and folder / config.target.svd
        ),
        workloads=tuple(w.anchored(folder) for w in config.workloads if not w.is_imported),
        imported=tuple(w for w in profiles if not w.held_out),
        held_out_profiles=tuple(w for w in profiles if w.held_out),
        simulator=config.simulator.anchored(folder),
        layout=replace(
            layout,
            priorities=layout.priorities and folder / layout.priorities,
            plan=layout.plan and folder / layout.plan,
            start_from=layout.start_from and folder / layout.start_from,
        ),
        cache=replace(config.cache, folder=config.cache.folder and folder / config.cache.folder),
    )


def load_checks(path: Path | None) -> Config:
    """Loads pgo.toml for the checks, which need no processor. The default file may be missing."""
    if path is None and not DEFAULT_PATH.exists():
        return Config(DEFAULT_PATH, TargetTable())
    file = TomlFile(path or DEFAULT_PATH, "Write it as docs/porting.md shows.")
    if "target" not in map(str.lower, file.data):
        file.data["target"] = {}
    return _read(file)


def declared_inputs(config: Config) -> list[Path]:
    """The files that the result is known to depend on before any workload has run."""
    files = [config.path.absolute(), config.layout.priorities, config.layout.plan]
    files += [config.layout.start_from, config.target.svd, *config.simulator.files]
    for workload in (*config.workloads, *config.imported, *config.held_out_profiles):
        files += workload.files
    return list(dict.fromkeys(file for file in files if file))


def unknown_region(config: Config, name: str, regions: list[str]) -> Exception:
    index = [memory.name for memory in config.memories].index(name)
    return TomlFile(config.path, "").error(
        ("memory", index, "name"),
        f"the linker script has no MEMORY region '{name}'. "
        + (nearest(name, regions) if regions else "Give it an origin and a length here."),
    )


def _read(file: TomlFile, with_chip: bool = True) -> Config:
    keys = "preset-memories", "preset-resizable", "imported", "held-out-profiles"
    derived = dict.fromkeys(keys, ())
    file.address_of = lambda name, place: 0  # The file that has the names is yet to be found.
    config = file.convert(Config, path=file.path, **derived)
    registers: tuple[KnownRegister, ...] = ()
    if with_chip:
        registers = _with_register_names(file, config.target.svd)
        config = file.convert(Config, path=file.path, **derived)
    target = config.target
    checks = with_preset(file, config.checks, target.preset)
    if checks and target.preset and checks.preset == target.preset.strip().lower():
        target = replace(target, preset=None)
    config = replace(config, target=target, checks=checks)
    config = _with_preset(file, config) if with_chip else config
    return replace(config, simulator=replace(config.simulator, known_registers=registers))


def _with_register_names(file: TomlFile, svd: Path | None) -> tuple[KnownRegister, ...]:
    """Reads the SVD file, and lets pgo.toml use its names, such as RCC.CR or RCC_CR."""
    from pgo_tool.config.svd import read_svd

    registers = read_svd(file.path.parent / svd) if svd else ()

    def plain(name: str) -> str:
        return name.strip().upper().replace("->", "_").replace(".", "_")

    addresses = {plain(register.name): register.address for register in registers}

    def address_of(name: str, place: Place) -> int:
        if not svd:
            remedy = "Leave out the quotes of a number. A name needs svd under [target]."
            raise file.error(place, f"'{name}' is no address. {remedy}")
        if plain(name) not in addresses:
            close = get_close_matches(name.upper(), [r.name for r in registers], n=1)
            remedy = f"Did you mean '{close[0]}'?" if close else "Write PERIPHERAL.REGISTER."
            raise file.error(place, f"{svd} has no register '{name}'. {remedy}")
        return addresses[plain(name)]

    file.address_of = address_of
    return registers


def _with_preset(file: TomlFile, config: Config) -> Config:
    from pgo_tool.config.preset import find_preset, load_preset, merge_simulators, no_such_preset

    target = config.target
    if target.preset is None:
        return config
    name = find_preset(target.preset)
    if name is None:
        raise file.error(
            ("target", "preset"),
            f"{no_such_preset(target.preset)} For another chip, give cpu and each [[memory]].",
        )
    chip = load_preset(name)
    written = {
        key.lower()
        for table, keys in file.data.items()
        if table.lower() == "simulator"
        for key in keys
    }
    keys = {field.name for field in fields(SimulatorTable) if field.encode_name in written}
    return replace(
        config,
        target=replace(
            target,
            preset=name,
            cpu=target.cpu or chip.cpu,
            copy_before=target.copy_before or chip.copy_before,
            data_cache=target.data_cache or chip.data_cache,
        ),
        preset_memories=chip.memories,
        preset_resizable=tuple(m.span for m in chip.memories if m.name in chip.resizable),
        simulator=merge_simulators(chip.simulator, config.simulator, keys),
    )


def _check_memory(file: TomlFile, place: Place, memory: MemoryTable, has_preset: bool) -> None:
    if (memory.origin is None) != (memory.length is None):
        raise file.error(place, "give both origin and length, or neither.")
    if memory.budget is not None and not memory.holds and not has_preset:
        raise file.error((*place, "budget"), 'a budget needs holds = ["code"]. Add that line.')
    if memory.holds_code and memory.kind not in (None, "ram"):
        problem = f'code cannot be copied to "{memory.kind}" and run there. Remove holds.'
        raise file.error((*place, "kind"), problem)
    if memory.holds and memory.kind == "flash":
        raise file.error((*place, "kind"), 'data cannot be copied to "flash". Remove holds.')
    if memory.stack is not None and "stack" not in (memory.holds or ()):
        raise file.error(
            (*place, "stack"), 'this is the size of a moved stack. Add "stack" to holds.'
        )
    if not memory.miss_cycles and not has_preset:
        for key in ("sequential_cycles", "line_buffer", "prefetch"):
            if getattr(memory, key) is not None:
                problem = "this needs the wait for a line. Add miss-cycles."
                raise file.error((*place, key.replace("_", "-")), problem)
    if memory.cache and memory.line_buffer:
        raise file.error((*place, "line-buffer"), "the cache has its own line. Remove one of them.")
    if memory.cache:
        _check_cache(file, (*place, "cache"), memory.cache)
        if not memory.miss_cycles and not has_preset:
            raise file.error(place, "a cache needs the cost of a miss. Add miss-cycles.")


def _check_data_cache(file: TomlFile, config: Config, cache: CacheTable) -> None:
    place = "target", "data-cache"
    _check_cache(file, place, cache)
    if cache.unified:
        problem = "this cache holds only data. Give a unified one as the cache of its [[memory]]."
        raise file.error((*place, "unified"), problem)
    if not config.target.preset and not any(memory.miss_cycles for memory in config.memories):
        raise file.error(place, "a cache needs the cost of a miss. Give a [[memory]] miss-cycles.")


def _check_cache(file: TomlFile, place: Place, cache: CacheTable) -> None:
    if cache.line < 4 or cache.line.bit_count() != 1:
        raise file.error((*place, "line"), "write a power of two, 4 or more.")
    sets, rest = divmod(cache.size, cache.ways * cache.line)
    if rest or sets.bit_count() != 1 or cache.size > MAX_CACHE_BYTES:
        raise file.error(
            (*place, "size"),
            "size must be ways x line x a power of two, and 16M at most. Check the chip's manual.",
        )
