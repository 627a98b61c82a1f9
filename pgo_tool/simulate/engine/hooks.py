"""The functions that Unicorn calls in its inner loop, compiled by Numba.

Each gets one pointer, to an array of 64-bit integers with the fields below. For anything rare they
call back into Python.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import cfunc, types
from numba.extending import intrinsic

from pgo_tool.support.native import can_keep_code, native_part
from pgo_tool.timing.accesses import ADDRESS_MASK, SIZE_SHIFT, STEP_SHIFT, STORE_SHIFT

# Fields.
CALLBACK, WRITE_REGISTER, IT_REGISTER, IT_CLEARED = range(4)
DUE, MASKED, LAST_ENDING, JUMPS, FILLED, PAGE_FAULTS, PROBE_DUE, PROBED = range(4, 12)
TICKS, CLOCK, PATH, LAST_RUN = range(12, 16)
"""CLOCK is TICKS as it was at the last stable point. PATH sums a hash of each step of CLOCK."""
ALSO_PROBED, BLOCK_COUNT, GUARD_COUNT, LOG_LENGTH = range(16, 20)
HELD_COUNT, HELD_READS, LAST_HELD, LAST_HELD_CLOCK, LAST_HELD_SKIPPED = range(20, 25)
SKIPPED, LAST_CHANGE, COUNTER_READS = range(25, 28)
_COUNTED_AT, _COUNT_GAP, _COUNT_FILLED, _COUNTING_SINCE, _COUNT_REPEATS = range(28, 33)

# Tables.
WINDOW = 1 << 18
MOST_HELD, HELD_COLUMNS = 8, 8
HELD = 40
"""Rows of a register's key (address, and size << 32), then its value or all of a `held.Count`."""
ASKED = HELD + HELD_COLUMNS * MOST_HELD
"""One more such row, for the counter that Python is reading."""
TRACE = ASKED + HELD_COLUMNS
BLOCK_SLOTS = 1 << 22
BLOCKS = TRACE + WINDOW
"""A hash table. A slot has a key (address, and size << 32) and an entry."""
PAGE_BITS = 12
PAGES = BLOCKS + 2 * BLOCK_SLOTS
GUARDS = PAGES + (1 << 32 - PAGE_BITS)
"""Rows of a start, an end, and which stores to that span Python must judge."""
UNTIL_COPIED, NOT_OURS, ALWAYS = range(3)
LOG = GUARDS + 3 * 1024
"""Rows of an address, a size, the value stored, a block's id and BLOCK_COUNT."""
LOADED, MIXED = -1, -2  # In place of the value.
LOG_COLUMNS = 5
LOG_SIZE = LOG_COLUMNS << 16

# The loads and stores of the window, with fields of their own. See `access_log`.
_DATA_FIELDS = range(LOG + LOG_SIZE, LOG + LOG_SIZE + 13)
CURRENT_BLOCK, ACCESS_COUNT, CLASH_COUNT, SKIP_SYNC = _DATA_FIELDS[:4]
READ_REGISTER, PC_REGISTER, PC, PC_POINTER = _DATA_FIELDS[4:8]
UNIFIED_START, UNIFIED_END, UNIFIED_LINE, WAY_MASK, STATE_POINTER = _DATA_FIELDS[8:]
MOST_ACCESSES = 1 << 20
ACCESSES = _DATA_FIELDS.stop
CLASHES = ACCESSES + 2 * MOST_ACCESSES  # The last block of a window goes past the most.
"""Rows of the PC << 32 and the index of an access."""

# The call of an allocator that is being followed. See `on_allocation`.
_CALL_FIELDS = range(CLASHES + 2 * MOST_ACCESSES, CLASHES + 2 * MOST_ACCESSES + 11)
ON_ALLOCATION, ALLOCATION_COUNT, CALL_STEP, ACCESSES_SEEN = _CALL_FIELDS[:4]
_FOLLOWS, _SITE, _STACK, _SIZE, _POINTER_GIVEN, _STORED_AT, _BLOCKS_LEFT = _CALL_FIELDS[4:]
CALL_REGISTERS = _CALL_FIELDS.stop
"""Unicorn's numbers for the first four arguments, the stack pointer and the return address."""
ALLOCATIONS, ALLOCATION_COLUMNS = CALL_REGISTERS + 6, 4
STATE_LENGTH = ALLOCATIONS + ALLOCATION_COLUMNS * WINDOW
_IN_ALLOCATOR, _IN_CALLER = 1, 2
_DEEPEST_CALL = 1024  # Bytes of stack. Further off is another thread's.
_LONGEST_WRAPPER = 32  # Blocks, from the allocator's return to its own.

# A device has an array of its own: a CALLBACK, its first address, and that of the state above.
_DEVICE_START, _DEVICE_STATE = 1, 2

# A block's entry: its id, then these.
TICKS_SHIFT, ENDING_SHIFT = 32, 48
WATCHED, OURS, STARTS_FUNCTION = 1 << 56, 1 << 57, 1 << 58
FACTORS_SHIFT = 59
"""A block of an allocator has a bit for each argument that is a factor of the size."""

# A page's entry: Unicorn's permissions. A mapped page starts as READ.
READ, WRITE, EXECUTE = 1, 2, 4
# If it has one of these, it also has the page's address on the host, and a count of accesses.
LOGGED, GUARDED = 8, 16
_HOST, _COUNT_SHIFT = (1 << 48) - (1 << PAGE_BITS), 48
_BUSY = 1 << 14  # Enough to test a page with several patterns.
SHADOW = 1 << 32
"""The start of the device that serves such pages. See `shadow`."""

# Why Python is called. It returns 1 if it sent the processor elsewhere.
NEW_BLOCK, WINDOW_FULL, TIME_DUE, WATCHED_BLOCK, PROBE, BAD_PAGE, WRITTEN_PAGE = range(7)
LOG_FULL, BUSY_PAGE, GUARDED_STORE, WATCHING = range(7, 11)

# These repeat the instruction sets' `Ending`. Numba's disk cache would not see a change there.
_JUMP, _STABLE, _MASKS = 1, 2, 3
_ENDLESS_JUMPS = 16
_WATCHING_REPEATS, _LONGEST_TURN, _TURNS_PER_MARK = 16, 100, 8
_STEP_DIVISOR = 32  # A delay overshoots by this part of itself at most.
_STORE, _FETCH = 17, 18  # UC_MEM_WRITE, UC_MEM_FETCH
_MIX = 0x2545F4914F6CDD1D
_KEEP = can_keep_code()
_POINTER = types.CPointer(types.int64)

_intrinsic: Callable[..., Any] = intrinsic
_cfunc: Callable[..., Callable[..., Any]] = cfunc


@_intrinsic
def _call(typing_context: Any, address: Any, first: Any, second: Any, third: Any) -> Any:
    """Calls a C function by its address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(64)] * 3)
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.int32(types.int64, types.int64, types.int64, types.int64), generate


@_intrinsic
def _bytes_at(typing_context: Any, address: Any) -> Any:
    """Turns an address on the host into a pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())

    return types.CPointer(types.uint8)(types.int64), generate


@_intrinsic
def _words_at(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())

    return _POINTER(types.int64), generate


@_cfunc(types.void(types.int64, types.int64, types.uint32, _POINTER), cache=_KEEP)
def on_block(engine: int, address: int, size: int, state: Any) -> None:
    key = address | size << 32
    index = address >> 1 & BLOCK_SLOTS - 1
    while state[BLOCKS + 2 * index] != key:
        if state[BLOCKS + 2 * index] == 0:
            if _call(state[CALLBACK], NEW_BLOCK, key, BLOCKS + 2 * index):
                return
            break
        index = index + 1 & BLOCK_SLOTS - 1
    entry = state[BLOCKS + 2 * index + 1]

    # Time moves only where every layout ends a block, or in a loop with no such place.
    ending = state[LAST_ENDING]
    stable = ending >= _STABLE
    due = state[TICKS] >= state[DUE] or (ending == _MASKS and state[MASKED] != 0)
    if due and ending == _JUMP:
        state[JUMPS] += 1
        stable = state[JUMPS] >= _ENDLESS_JUMPS
    if stable:
        run = state[TICKS] - state[CLOCK]
        mixed = (run + (state[LAST_RUN] << 20)) * _MIX
        state[PATH] += mixed ^ mixed >> 29
        state[LAST_RUN] = run
        state[CLOCK] = state[TICKS]
        if due:
            state[JUMPS] = 0
            if _call(state[CALLBACK], TIME_DUE, address, 0):
                return
    probed = address == state[PROBED] or address == state[ALSO_PROBED]
    if (probed or state[TICKS] >= state[PROBE_DUE]) and _call(state[CALLBACK], PROBE, address, 0):
        return
    if entry & WATCHED and _call(state[CALLBACK], WATCHED_BLOCK, address, 0):
        return

    # A window ends between blocks, so that each has its loads and stores with it.
    if state[FILLED] == WINDOW or state[ACCESS_COUNT] >= MOST_ACCESSES:
        _call(state[CALLBACK], WINDOW_FULL, 0, 0)
    state[CURRENT_BLOCK] = key
    if entry >> FACTORS_SHIFT or state[_FOLLOWS]:
        _call(state[ON_ALLOCATION], engine, entry, state[STATE_POINTER])
    state[TICKS] += entry >> TICKS_SHIFT & 0xFFFF
    state[LAST_ENDING] = entry >> ENDING_SHIFT & 3
    state[TRACE + state[FILLED]] = entry
    state[FILLED] += 1


@native_part
def _clear_it_state(engine: int, state: Any) -> None:
    """Unicorn has stored the PC and the IT state, and would apply that again to the next block."""
    if state[IT_REGISTER]:
        _call(state[WRITE_REGISTER], engine, state[IT_REGISTER], state[IT_CLEARED])


@_cfunc(types.boolean(types.int64, types.int64, types.int32, _POINTER, _POINTER), cache=_KEEP)
def on_page_fault(engine: int, address: int, access: int, result: Any, state: Any) -> bool:
    """Grants execution only to pages that code is fetched from.

    Unicorn checks every store to an executable page for self-modifying code, which costs two
    thirds of its time, and by default every page of a Cortex-M's RAM is executable.
    """
    page = PAGES + (address >> PAGE_BITS)
    state[PAGE_FAULTS] += 1
    if state[page] == 0:
        _call(state[CALLBACK], BAD_PAGE, address, 0)
    elif access == _FETCH:
        state[page] |= EXECUTE
    else:
        if access == _STORE and not state[page] & WRITE:
            state[page] |= WRITE
            _call(state[CALLBACK], WRITTEN_PAGE, address, 0)
        _clear_it_state(engine, state)
    result[0] = address
    result[1] = (state[page] or -1) & (READ | WRITE | EXECUTE)
    if state[page] & (LOGGED | GUARDED):
        if access == _STORE or (access != _FETCH and state[page] & LOGGED):
            result[0] = SHADOW + address
            result[1] &= READ | WRITE
        else:
            result[1] &= EXECUTE if state[page] & LOGGED else READ | EXECUTE
    return True


@native_part
def _note_access(address: int, size: int, value: int, state: Any) -> None:
    page = PAGES + (address >> PAGE_BITS)
    if state[page] & LOGGED:
        row = LOG + state[LOG_LENGTH]
        state[row], state[row + 1], state[row + 2] = address, size, value
        state[row + 3] = state[TRACE + (state[FILLED] - 1 & WINDOW - 1)] & 0xFFFFFFFF
        state[row + 4] = state[BLOCK_COUNT]
        state[LOG_LENGTH] += LOG_COLUMNS
        if state[LOG_LENGTH] == LOG_SIZE:
            _call(state[CALLBACK], LOG_FULL, 0, 0)
    if state[page] >> _COUNT_SHIFT < _BUSY:
        state[page] += 1 << _COUNT_SHIFT
    else:
        _call(state[CALLBACK], BUSY_PAGE, address, 0)


@_cfunc(types.int64(types.int64, types.int64, types.uint32, _POINTER), cache=_KEEP)
def on_shadow_read(engine: int, address: int, size: int, state: Any) -> Any:
    page = state[PAGES + (address >> PAGE_BITS)]
    memory = _bytes_at((page & _HOST) + address % (1 << PAGE_BITS))
    value = 0
    for byte in range(size):
        value |= types.int64(memory[byte]) << 8 * byte
    if page & LOGGED:
        _note_access(address, types.int64(size), LOADED, state)
    return value


@_cfunc(types.void(types.int64, types.int64, types.uint32, types.int64, _POINTER), cache=_KEEP)
def on_shadow_write(engine: int, address: int, size: int, value: int, state: Any) -> None:
    page, length = state[PAGES + (address >> PAGE_BITS)], types.int64(size)
    is_guarded = False
    for guard in range(state[GUARD_COUNT] if page & GUARDED else 0):
        row = GUARDS + 3 * guard
        if state[row] < address + length and address < state[row + 1]:
            is_guarded = True
            is_ours = state[TRACE + (state[FILLED] - 1 & WINDOW - 1)] & OURS != 0
            if state[row + 2] == (NOT_OURS if is_ours else UNTIL_COPIED):
                continue
            place = address | length << 32 | types.int64(is_ours) << 36 | guard << 37
            if _call(state[CALLBACK], GUARDED_STORE, place, value):
                return
    memory = _bytes_at((page & _HOST) + address % (1 << PAGE_BITS))
    for byte in range(length):
        memory[byte] = value >> 8 * byte
    if page & LOGGED or not is_guarded:
        _note_access(address, length, value, state)


@native_part
def _hurry_watcher(longest_step: int, state: Any) -> None:
    """Makes time run ever faster while a short loop only watches a counter."""
    now = state[CLOCK]
    gap = now - state[_COUNTED_AT]
    if not gap:  # A second register of the same counter.
        return
    is_quiet = state[LAST_CHANGE] <= state[_COUNTING_SINCE]
    if gap == state[_COUNT_GAP] and gap <= _LONGEST_TURN and is_quiet:
        state[_COUNT_REPEATS] += 1
    else:
        state[_COUNT_REPEATS], state[_COUNTING_SINCE] = 0, now
    if state[_COUNT_REPEATS] >= _WATCHING_REPEATS:
        if state[_COUNT_REPEATS] % _TURNS_PER_MARK == 0:
            _call(state[CALLBACK], WATCHING, state[FILLED] - state[_COUNT_FILLED], 0)
        step = min((now - state[_COUNTING_SINCE]) // _STEP_DIVISOR, longest_step)
        step = min(step, max(state[DUE] - state[TICKS], 0))
        state[TICKS] += step
        state[CLOCK] += step
        state[SKIPPED] += step
    state[_COUNTED_AT], state[_COUNT_GAP], state[_COUNT_FILLED] = state[CLOCK], gap, state[FILLED]


@native_part
def _count(row: int, state: Any) -> Any:
    first, since, steps, ticks = state[row + 1], state[row + 2], state[row + 3], state[row + 4]
    direction, period, longest_step = state[row + 5], state[row + 6], state[row + 7]
    state[COUNTER_READS] += 1
    _hurry_watcher(longest_step, state)
    elapsed = state[CLOCK] - since
    counted = elapsed // ticks * steps + elapsed % ticks * steps // ticks
    return (first + direction * counted) % period


@_cfunc(types.int64(_POINTER), cache=_KEEP)
def read_asked_counter(state: Any) -> Any:
    return _count(ASKED, state)


@_cfunc(types.int64(types.int64, types.int64, types.uint32, _POINTER), cache=_KEEP)
def on_device_read(engine: int, offset: int, size: int, device: Any) -> Any:
    state = _words_at(device[_DEVICE_STATE])
    key = device[_DEVICE_START] + offset | size << 32
    for row in range(HELD, HELD + HELD_COLUMNS * state[HELD_COUNT], HELD_COLUMNS):
        if state[row] == key and state[row + 3]:
            return _count(row, state)
        if state[row] == key:
            state[HELD_READS] += 1
            state[LAST_HELD], state[LAST_HELD_CLOCK] = key, state[CLOCK]
            state[LAST_HELD_SKIPPED] = state[SKIPPED]
            return state[row + 1]
    return _call(device[CALLBACK], offset, size, 0) & 0xFFFFFFFF


def on_access(engine: int, kind: int, address: int, size: int, value: int, state: Any) -> None:
    skips_sync = _bytes_at(state[SKIP_SYNC])
    if not skips_sync[0]:  # Unicorn clears it whenever it is restarted.
        _clear_it_state(engine, state)
        skips_sync[0] = 1
    count, step = state[ACCESS_COUNT], max(state[FILLED] - 1, 0)
    row = address & ADDRESS_MASK | types.int64(size) << SIZE_SHIFT | step << STEP_SHIFT
    state[ACCESSES + count] = row | types.int64(kind == _STORE) << STORE_SHIFT
    state[ACCESS_COUNT] = count + 1
    if state[_FOLLOWS] and kind == _STORE and value & ADDRESS_MASK == state[_POINTER_GIVEN]:
        state[_STORED_AT] = address
    if state[UNIFIED_START] <= address < state[UNIFIED_END]:
        # If it may share a set with its own block, its place among the block's fetches matters.
        start, length = state[CURRENT_BLOCK] & ADDRESS_MASK, state[CURRENT_BLOCK] >> 32
        reach = state[UNIFIED_LINE] + size
        if (address - start + reach) & state[WAY_MASK] < length + reach + state[UNIFIED_LINE]:
            skips_sync[0] = 0


def on_clash(engine: int, kind: int, address: int, size: int, value: int, state: Any) -> None:
    """Runs after `on_access`. If that asked for the PC, Unicorn has worked it out in between."""
    skips_sync = _bytes_at(state[SKIP_SYNC])
    if not skips_sync[0]:
        _call(state[READ_REGISTER], engine, state[PC_REGISTER], state[PC_POINTER])
        state[CLASHES + state[CLASH_COUNT]] = state[PC] << 32 | state[ACCESS_COUNT] - 1
        state[CLASH_COUNT] += 1
        _clear_it_state(engine, state)
        skips_sync[0] = 1


@native_part
def _call_register(engine: int, place: int, state: Any) -> Any:
    _call(state[READ_REGISTER], engine, state[CALL_REGISTERS + place], state[PC_POINTER])
    return state[PC]


@native_part
def _keeps_block(state: Any) -> Any:
    """Whether the caller has used the new block, or stored its address beyond its own frame."""
    is_kept = state[_STORED_AT] != 0 and abs(state[_STORED_AT] - state[_STACK]) > _DEEPEST_CALL
    for row in range(ACCESSES + state[ACCESSES_SEEN], ACCESSES + state[ACCESS_COUNT]):
        is_kept |= 0 <= (state[row] & ADDRESS_MASK) - state[_POINTER_GIVEN] < state[_SIZE]
    state[ACCESSES_SEEN] = state[ACCESS_COUNT]
    return is_kept


@native_part
def _log_allocation(state: Any) -> None:
    if state[_FOLLOWS] == _IN_CALLER and state[_POINTER_GIVEN] and state[_SIZE]:
        row = ALLOCATIONS + ALLOCATION_COLUMNS * state[ALLOCATION_COUNT]
        state[row], state[row + 1] = state[CALL_STEP], state[_POINTER_GIVEN]
        state[row + 2], state[row + 3] = state[_SIZE], state[_SITE]
        state[ALLOCATION_COUNT] += 1
    state[_FOLLOWS] = 0


def on_allocation(engine: int, entry: int, state: Any) -> None:
    """Follows the outermost call of an allocator to its return, and then through any wrappers.

    A wrapper soon returns the block, and has neither used it nor kept its address.
    """
    address, stack = state[CURRENT_BLOCK] & ADDRESS_MASK, _call_register(engine, 4, state)
    risen = stack - state[_STACK]
    if state[_FOLLOWS] == _IN_ALLOCATOR and -_DEEPEST_CALL < risen <= 0:
        if address == state[_SITE] and not risen:
            state[_FOLLOWS], state[_BLOCKS_LEFT] = _IN_CALLER, _LONGEST_WRAPPER
            state[_POINTER_GIVEN], state[_STORED_AT] = _call_register(engine, 0, state), 0
            state[ACCESSES_SEEN] = state[ACCESS_COUNT]
    elif entry >> FACTORS_SHIFT:
        _log_allocation(state)
        size = 1
        for place in range(4):
            if entry >> FACTORS_SHIFT + place & 1:
                size *= _call_register(engine, place, state)
        state[_FOLLOWS], state[CALL_STEP] = _IN_ALLOCATOR, state[FILLED]
        state[_SITE], state[_STACK] = _call_register(engine, 5, state) & ~1, stack
        state[_SIZE] = size & ADDRESS_MASK
    elif state[_FOLLOWS] == _IN_CALLER:
        state[_BLOCKS_LEFT] -= 1
        if not state[_BLOCKS_LEFT] or _keeps_block(state):
            _log_allocation(state)
        elif 0 < risen < _DEEPEST_CALL:
            if entry & STARTS_FUNCTION or _call_register(engine, 0, state) != state[_POINTER_GIVEN]:
                _log_allocation(state)
            else:
                state[_SITE], state[_STACK], state[_BLOCKS_LEFT] = address, stack, _LONGEST_WRAPPER


@cache
def compiled(hook: Callable[..., None]) -> Any:
    """Loading a hook takes time, which a machine that prices no data is spared."""
    int64, int32 = types.int64, types.int32
    between = (int64,) if hook is on_allocation else (int32, int64, int32, int64)
    return _cfunc(types.void(int64, *between, _POINTER), cache=_KEEP)(hook)
