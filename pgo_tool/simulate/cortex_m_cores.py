"""How the Cortex-M cores differ, and what their system registers hold at reset."""

from typing import NamedTuple

from unicorn import arm_const as arm


class Core(NamedTuple):
    model: int
    cpuid: int
    fpu_features: int = 0
    """MVFR0."""
    has_bit_bands: bool = False
    most_priority_bits: int = 8


CORES = {
    "cortex-m0": Core(arm.UC_CPU_ARM_CORTEX_M0, 0x410CC200, most_priority_bits=2),
    "cortex-m0plus": Core(arm.UC_CPU_ARM_CORTEX_M0, 0x410CC601, most_priority_bits=2),
    "cortex-m3": Core(arm.UC_CPU_ARM_CORTEX_M3, 0x412FC231, has_bit_bands=True),
    "cortex-m4": Core(arm.UC_CPU_ARM_CORTEX_M4, 0x410FC241, 0x10110021, has_bit_bands=True),
    "cortex-m7": Core(arm.UC_CPU_ARM_CORTEX_M7, 0x411FC272, 0x10110221),
    "cortex-m33": Core(arm.UC_CPU_ARM_CORTEX_M33, 0x410FD214, 0x10110021),
}
_CPUID, _MVFR0 = 0xE000ED00, 0xE000EF40
_RESET_VALUES = {
    0xE000E004: 7,  # ICTR: 256 interrupts
    0xE000ED14: 0x200,  # CCR: the stack is aligned on entry
    0xE000ED90: 8 << 8,  # MPU_TYPE: 8 regions
    0xE000EF34: 0xC0000000,  # FPCCR: FPU state is stacked
}
_CORTEX_M7_VALUES = {
    0xE000ED78: 0x09000003,  # CLIDR: both caches
    0xE000ED7C: 0x8303C003,  # CTR: lines of 32 bytes
    0xE000ED80: 0xF00FE019,  # CCSIDR: 128 sets of 4 ways
    0xE000EF90: 0x39,  # ITCMCR: 64K, enabled
    0xE000EF94: 0x41,  # DTCMCR: 128K, enabled
}


def reset_values(cpu: str) -> dict[int, int]:
    identity = {_CPUID: CORES[cpu].cpuid, _MVFR0: CORES[cpu].fpu_features}
    return identity | _RESET_VALUES | (_CORTEX_M7_VALUES if cpu == "cortex-m7" else {})
