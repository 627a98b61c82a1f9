"""Runs the whole search for an image that we cannot link ourselves."""

from pgo_tool.layout.heat import busiest_cached_memory
from pgo_tool.layout.order.ordering import gather_hot, order_hot
from pgo_tool.layout.order.prediction import as_one_rule, predict_link
from pgo_tool.layout.select.selection import select
from pgo_tool.layout.settings import Settings, settings_for
from pgo_tool.layout.synthetic_trace import for_selection, with_synthetic_trace
from pgo_tool.model import Image, Machine, Plan, Profile, Rules


def plan_without_link(
    image: Image,
    profile: Profile,
    machine: Machine,
    rules: Rules,
    *,
    with_offsets: bool,
    settings: Settings | None = None,
) -> Plan:
    """Fills fast memory and orders slow memory, with a predicted link in place of a trial link.

    With offsets, the order is for a start that is a multiple of the size of one way of the cache.
    Without, it is for a linker that lays the units end to end within one rule of its script.
    Either way it lists cold code too, which keeps the hot code at its distances.
    """
    settings = settings or settings_for(rules)
    traced = with_synthetic_trace(image, profile, machine, rules, settings)
    counted = for_selection(image, profile, traced)
    plan = select(image, counted, machine, rules, settings)
    if rules.algorithm != "O2" or not busiest_cached_memory(image, counted, machine):
        return plan
    if not with_offsets:
        image = as_one_rule(image)
    plan = gather_hot(image, counted, machine, plan)
    if not (plan.ordered and traced.has_order):
        return plan
    trial = predict_link(image, machine, plan, is_aligned=with_offsets)
    plan, _ = order_hot(
        image,
        traced,
        trial.machine,
        rules,
        plan,
        trial.image,
        trial.start,
        trial.pool,
        most_padding=image.flash_bytes,
        with_offsets=with_offsets,
        settings=settings,
    )
    return plan
