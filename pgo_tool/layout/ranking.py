"""One order of all units, for a linker that fills fast memory from the top of a list."""

from collections.abc import Sequence

from pgo_tool.layout.heat import unit_instructions
from pgo_tool.layout.pieces import Piece
from pgo_tool.model import Image, Plan, Profile


def rank(image: Image, profile: Profile | None, plan: Plan) -> list[int]:
    """What the plan has in each fast memory, then the rest, each by instructions per byte."""
    tiers = {key: tier for tier, keys in enumerate(plan.fast.values()) for key in keys}
    heat = unit_instructions(image, profile).tolist() if profile else [0.0] * len(image.units)

    def order(index: int) -> tuple[int, float]:
        unit = image.units[index]
        return tiers.get(unit.key, len(plan.fast)), -heat[index] / unit.size

    return sorted((i for i, unit in enumerate(image.units) if not unit.is_veneer), key=order)


def densest_first(image: Image, profile: Profile, pieces: Sequence[Piece]) -> list[Piece]:
    """By instructions per byte. The hottest code then shares no set of a cache with itself."""
    heat = unit_instructions(image, profile)
    return sorted(pieces, key=lambda piece: -heat[list(piece.units)].sum() / piece.size)
