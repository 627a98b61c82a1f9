"""Fills the fast memories: first by the user's rules, and then by the profile."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from pgo_tool.layout.heat import busiest_cached_memory, movable_code_waits, unit_instructions
from pgo_tool.layout.literals import saved_literal_cycles, with_literals
from pgo_tool.layout.pieces import Piece, locate, movable_pieces
from pgo_tool.layout.select.by_misses import MissModel, fill_by_misses, model_misses
from pgo_tool.layout.select.decisions import Filling, Gains, record_decisions
from pgo_tool.layout.select.far_calls import FarCalls
from pgo_tool.layout.select.packing import Packing, out_of_reach
from pgo_tool.layout.settings import SelectionSettings, Settings, settings_for
from pgo_tool.layout.traffic import calls_made, traffic_of
from pgo_tool.model import Flags, Floats, Image, Machine, Memory, Plan, Profile, Rules, Span
from pgo_tool.support.errors import UsageError
from pgo_tool.timing.cycles import Timing

_REORDERING_SLACK = 1 << 16  # A new order moves the other end of a call too.


def select(
    image: Image,
    profile: Profile | None,
    machine: Machine,
    rules: Rules,
    settings: Settings | None = None,
) -> Plan:
    """Chooses the code for each fast memory, the fastest first, and records why.

    Without a profile, the rules alone choose. Raises UsageError if the pinned code does not fit.
    """
    settings = settings or settings_for(rules)
    code = _MovableCode(image, profile, machine)
    by_cycles = rules.algorithm == "O2" and movable_code_waits(image, machine)
    model = _miss_model(code, profile, settings) if profile and by_cycles else None
    waiting = np.array([rules.excluded.keys().isdisjoint(p.units) for p in code.pieces], np.bool_)
    taken = np.zeros_like(waiting)

    fast, fillings = {}, []
    for name, room in machine.fast.items():
        allowed = waiting & ~_unreachable(code, room)
        packing = Packing(image, code.pieces, room)
        packing.fill_in_order(code.pieces_of(rules.pinned, allowed))
        packing.fill_in_order(code.pieces_of(rules.preferred, allowed))
        packing.kept = list(packing.members)
        gains = _fill_by_instructions(packing, code.instructions * allowed, settings.selection)
        far_calls = None
        if profile and by_cycles:
            memory = next(memory for memory in machine.memories if memory.name == name)
            far_calls = _far_calls(code, profile, memory, room)
            direct = _saved_fetch_cycles(code, profile, memory, model)
            direct += code.by_piece(saved_literal_cycles(image, profile, machine, memory))
            if model:
                gains = fill_by_misses(packing, model, allowed, taken, direct, far_calls, settings)
            else:
                gains = _fill_by_cycles(packing, allowed, direct, far_calls, settings.selection)
        packing.fill_in_order(code.pieces_of(rules.spare, allowed))

        chosen = packing.in_address_order()
        waiting[chosen], taken[chosen] = False, True
        fast[name] = tuple(image.units[u].key for p in chosen for u in code.pieces[p].units)
        fillings.append(Filling(name, packing, allowed, gains, far_calls))

    if left := code.pieces_of(rules.pinned, waiting):
        raise _pins_overflow(image, [code.pieces[piece] for piece in dict.fromkeys(left)], machine)
    return Plan(fast, decisions=record_decisions(image, code.pieces, code.heat, rules, fillings))


class _MovableCode:
    """The pieces that compete for fast memory, with how much each runs and where it is now."""

    def __init__(self, image: Image, profile: Profile | None, machine: Machine) -> None:
        self.image, self.timing = image, Timing(machine)
        self.pieces = movable_pieces(image)
        self.owners = owners = locate(self.pieces, len(image.units))[0]
        self.heat = unit_instructions(image, profile) if profile else np.zeros(len(owners))
        self.instructions = self.by_piece(self.heat)
        self.addresses = np.array([image.units[p.units[0]].address for p in self.pieces], np.int64)

    def by_piece(self, by_unit: Floats) -> Floats:
        totals = np.zeros(len(self.pieces) + 1)
        np.add.at(totals, self.owners, by_unit)
        return totals[:-1]

    def pieces_of(self, units: Iterable[int], among: Flags) -> list[int]:
        owners = (int(self.owners[unit]) for unit in units)
        return [piece for piece in owners if piece >= 0 and among[piece]]

    def by_memory(self, price: Callable[[Memory | None], float]) -> Floats:
        """Gives each piece the price of the memory that it is in."""
        prices = np.full(len(self.pieces), float(price(None)))
        for memory in self.timing.machine.memories:
            prices[memory.span.holds_each(self.addresses)] = price(memory)
        return prices


def _miss_model(code: _MovableCode, profile: Profile, settings: Settings) -> MissModel | None:
    """Samples the trace for the busiest cache. None if there is no cache, trace or fast memory."""
    image, machine = code.image, code.timing.machine
    memory = busiest_cached_memory(image, profile, machine)
    if not (memory and profile.has_order and machine.fast):
        return None
    traffic = with_literals(traffic_of(image, profile), image, profile, machine)
    return model_misses(image, traffic, code.pieces, code.timing, memory, settings)


def _unreachable(code: _MovableCode, room: Span) -> Flags:
    """Finds the pieces with a call, in or out, that nothing would carry to or from `room`."""
    image, owners = code.image, code.owners
    flags = np.zeros(len(code.pieces) + 1, np.bool_)
    if not image.veneers.size:
        addresses = np.array([unit.address for unit in image.units], np.int64)
        distances = (addresses[:, None] - np.array(room) + (1 << 31)) % (1 << 32) - (1 << 31)
        is_far = np.abs(distances).max(axis=1) >= image.veneers.reach - _REORDERING_SLACK
        for caller, unit in enumerate(image.units):
            for call in unit.calls:
                if owners[caller] != owners[call.callee]:
                    flags[owners[caller]] |= is_far[call.callee]
                    flags[owners[call.callee]] |= is_far[caller]
    return flags[:-1]


def _far_calls(code: _MovableCode, profile: Profile, fast: Memory, room: Span) -> FarCalls:
    """Lists the calls that need a veneer if only one of their ends moves to `room`."""
    image, timing = code.image, code.timing
    calls, counts = calls_made(image, profile)
    caller, callee = code.owners[profile.units[calls.block]], code.owners[calls.callee]
    far = np.array(
        [out_of_reach(image, room, image.units[unit].address) for unit in calls.callee.tolist()],
        np.bool_,
    )
    kept = far & (caller != callee)
    caller, callee, counts = caller[kept], callee[kept], counts[kept]
    # A veneer is in its caller's memory. Code that cannot move counts as beside its callee.
    prices = code.by_memory(lambda memory: timing.inward_price(image.veneers, memory, room))
    inward = counts * prices[np.where(caller >= 0, caller, callee)]
    outward = counts * timing.veneer_price(image.veneers, fast, with_misses=True)
    return FarCalls(caller, callee, counts, inward, outward)


def _saved_fetch_cycles(
    code: _MovableCode, profile: Profile, fast: Memory, model: MissModel | None
) -> Floats:
    """Estimates the stalls that each piece saves in `fast`, but for those that `model` prices."""
    prices = code.by_memory(code.timing.fetch_price)
    if model:
        prices[model.cache.serves_each(code.addresses)] = 0
    stalls, uncached = code.instructions * prices, code.timing.is_uncached(code.addresses)
    if profile.has_order and uncached.any():  # A line buffer favours long, straight code.
        stalls[uncached] = _replayed_stalls(code, profile)[uncached]
    return stalls - code.instructions * code.timing.fetch_price(fast)


def _replayed_stalls(code: _MovableCode, profile: Profile) -> Floats:
    """Gives the cycles that each piece waits where it is now."""
    addresses = np.array([unit.address for unit in code.image.units], np.int64)
    blocks = replace(profile.blocks, start=addresses[profile.units] + profile.blocks.start)
    stalls = np.zeros(len(code.pieces) + 1)
    for w in profile.workloads:
        waited = (
            w.weight * w.runs_per_step * code.timing.replay(blocks, w.trace, pace=w.pace).cycles
        )
        np.add.at(stalls, code.owners[profile.units], waited)
    return stalls[:-1]


def _fill_by_instructions(
    packing: Packing, instructions: Floats, settings: SelectionSettings
) -> Gains:
    """Takes the pieces that execute the most instructions.

    The veneers depend on the choice, so it is made again with those of the last answer.
    """
    answers = []
    for share_veneers in (False, True):
        for _ in range(settings.instruction_rounds):
            packing.fill_by_value(instructions, settings.weight_step, share_veneers)
            answers.append(list(packing.members))
    packing.become(max(answers, key=lambda members: instructions[members].sum()))
    return Gains("instructions", instructions, np.zeros_like(instructions))


def _fill_by_cycles(
    packing: Packing,
    allowed: Flags,
    direct: Floats,
    far_calls: FarCalls,
    settings: SelectionSettings,
) -> Gains:
    """Takes the pieces that save the most cycles, where only their calls make them interact."""
    direct = np.where(allowed, direct, -np.inf)
    answers, on_veneers = [], np.zeros(len(direct))
    chosen_by = None
    for turn in range(settings.cycle_rounds):
        fast = packing.flags()
        saved = direct[fast & allowed].sum() - far_calls.cycles(fast)
        change = far_calls.saved(fast) - on_veneers
        on_veneers = on_veneers + change / min(turn + 1, settings.averaged_rounds)
        gains = Gains("cycles", direct + on_veneers, on_veneers)
        answers.append((saved, list(packing.members), chosen_by or gains))
        packing.fill_by_value(gains.total, settings.weight_step)
        chosen_by = gains
    _, members, gains = max(answers, key=lambda answer: answer[:2])
    packing.become(members)
    return gains


def _pins_overflow(image: Image, left: Sequence[Piece], machine: Machine) -> UsageError:
    names = ", ".join(image.units[piece.units[0]].name for piece in left[:5])
    room = sum(span.size for span in machine.fast.values())
    return UsageError(
        f"[layout] pin: with its veneers, the pinned code does not fit the {room:,} bytes of fast "
        f"memory. Left over are {sum(piece.size for piece in left):,} bytes: {names}. "
        "Pin less, or raise the budget."
    )
