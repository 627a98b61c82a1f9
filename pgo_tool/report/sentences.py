"""Words the typed notes and reasons of a job."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from pgo_tool.elf.names import brief, readable
from pgo_tool.model import notes as n
from pgo_tool.model.reasons import Cause, Reason
from pgo_tool.report.withheld import withheld_sentence
from pgo_tool.support.wording import counted, growth, listed, listed_once, share

_LISTED_PRIORITIES, _LISTED_SOURCES = 10, 5
_MAY_BE_GONE = "It may be misspelt, inlined or not built."

_CAUSES = {
    Cause.IN_FAST_MEMORY: "it already runs from fast memory",
    Cause.PLACED_BY_SCRIPT: "the project's script places it",
    Cause.PLACED_BY_PROJECT: "the project places it",
    Cause.STARTS_THE_IMAGE: "the image starts with it",
    Cause.NO_PATTERN: "no script pattern tells it from another section",
    Cause.BOOT_COPY: "it is the boot copy",
    Cause.BESIDE_BOOT_COPY: "a short call of it must also reach the boot copy",
    Cause.REFERS_TO_NO_FUNCTION: "it refers to {}, which is in no function",
    Cause.FALLS_INTO_NEXT: "it runs on into {}",
    Cause.FALLEN_INTO: "{} runs on into it",
    Cause.EXCLUDED: "[layout] exclude names it",
    Cause.BELOW_CUTOFF: "its priority is below the cutoff",
    Cause.IDLE: "[layout] idle names it, so its time is not work",
    Cause.NUMERIC_ADDRESS: "{} holds its address as a plain number",
    Cause.MEASURED: "{} reads it as data, or computes with its address",
    Cause.DELAY: "a loop in {} only takes time, which depends on where it runs",
    Cause.TIED_TO_HELD: "it must stay next to {}, which keeps its address",
    Cause.BOUNDS_CHECKED: "its address is taken, and {} checks addresses against the code's bounds",
    Cause.EXPORTED: "another image can call it through {}",
    Cause.WIPES_MEMORY: "{} wipes or tests that memory",
    Cause.SETS_MEMORY_UP: "{} sets that memory up",
    Cause.MEMORY_UNUSABLE: "{} keeps code out of that memory for a time",
    Cause.NAMES_RESET: "{} enters the reset handler without the vector table",
    Cause.FAULT_BEFORE_COPY: "a fault or an NMI can run it before fast memory is filled",
    Cause.BEFORE_LATE_COPY: "it can run before {}, where fast memory is filled",
    Cause.BEFORE_START_UP_COPY: "start-up can run it before fast memory is filled",
    Cause.UNWIND_OUT_OF_REACH: "its unwind table entry cannot reach fast memory",
    Cause.HOT_PATHS_COPIED: "its hot paths are copied",
    Cause.WATCHED: "a workload starts or stops at it, or it has a deadline",
    Cause.IN_HANDLER: "an interrupt handler runs it, whose worst case must not grow",
    Cause.ASKED_INTO_FAST_MEMORY: "pgo.toml puts it in fast memory",
    Cause.COMPUTES_WITH_LABEL: "it computes with the address of a label",
    Cause.LABEL_HELD_ELSEWHERE: "other code holds the address of one of its labels",
    Cause.ADDRESS_COMPARED: "{} may ask whether an address is inside it",
    Cause.MAY_BE_PATCHED: "one of its instructions or literals can be changed through {}",
    Cause.CATCHES_FAULTS: "it may catch an exception that no call throws",
    Cause.NOT_DECODED: "{}",
    Cause.HAS_SECTION_ATTRIBUTE: "its source puts it in {}",
    Cause.MERGED_BY_LINKER: "the linker merges it with its like from other files",
    Cause.USED_BEFORE_COPY: "{} can use it before fast memory is filled",
    Cause.REACHED_THROUGH_NEIGHBOUR: "{} may reach it from a neighbour, or a neighbour from it",
    Cause.REACHED_THROUGH_BOUNDS: "it lies within bounds that {} uses",
    Cause.CACHE_MAINTAINED: "{} may clean or invalidate it in the cache",
    Cause.REACHED_AT_ALIAS: "{} works out a second address for it, as for a bit band",
    Cause.WRITTEN_IN_FLASH: "{} may program it in flash",
    Cause.IN_MPU_REGION: "{} may give its memory rights or a cache policy of its own",
    Cause.FETCHED_AS_CODE: "{} has the core fetch code or vectors from it",
    Cause.ADDRESS_TESTED: "{} may test which memory it is in",
    Cause.NEEDS_ITS_CACHE_POLICY: "DMA may be given it, and it would be cached otherwise there",
    Cause.KNOWS_STACK: "{} uses the stack's bounds",
    Cause.HEAP_MEETS_STACK: "{} compares the stack pointer with the heap, which must stay below",
    Cause.LENDS_STACK: "an address in the frame of {} cannot be followed, so DMA may be given it",
    Cause.TAKEN_BEFORE_CODE: "the script takes it before the code, where our rules start",
    Cause.COPY_MAY_REPEAT: "start-up may call {} again, and the boot copy would then reset it",
    Cause.SHARES_WITH_DOUBTED: (
        "a doubt covers its whole section, which also holds {}. Name each object of that section, "
        "or part them with -fdata-sections"
    ),
    Cause.BELOW_ANCHORED: "{} would get other neighbours in the lines that are cleaned for it",
    Cause.HOLDS_THE_STACK: "the main stack is in it",
    Cause.STACK_NEEDED_FIRST: "start-up needs a stack before {} is ready",
    Cause.TOP_NOT_SET: "neither a vector table nor a plain la sp sets its top",
    Cause.ADDRESS_STORED: "{} stores its address, so DMA may be given it",
    Cause.ADDRESS_IN_DATA: "{} holds its address, so DMA may be given it",
    Cause.NOT_FOLLOWED: "its address cannot be followed through {}, so DMA may be given it",
}
_RECOMPILED_DOUBTS = {
    "silent": "no workload shows anything by which to compare the two builds",
    "behind": "workload '{}' gets less far in its time, so the rest cannot be compared",
    "stack": "a stack may grow by {} bytes, which are not shown to be spare",
    "held": "{} depends on where it is, and would move or change",
    "number": "a plain number holds the address of {}, which would move",
    "section": "the image would not have the plain link's sections, starting at {}",
    "boot": "{}",
}
_RELEASED_BY_SUBJECT = (
    Cause.NUMERIC_ADDRESS,
    Cause.MEASURED,
    Cause.DELAY,
    Cause.BOUNDS_CHECKED,
    Cause.EXPORTED,
    Cause.ADDRESS_TESTED,
    Cause.KNOWS_STACK,
    Cause.HEAP_MEETS_STACK,
)
_RELEASED_BY_PIN = (
    *(Cause.ADDRESS_STORED, Cause.ADDRESS_IN_DATA, Cause.NOT_FOLLOWED),
    *(Cause.REACHED_THROUGH_NEIGHBOUR, Cause.REACHED_THROUGH_BOUNDS),
    Cause.NEEDS_ITS_CACHE_POLICY,
)
_OMISSIONS: dict[n.Omission, str] = {
    "name": "the format cannot spell their names",
    "no archive": "they are in no archive, or ldgen cannot spell them",
    "namesake": "their sections share a name with another's",
    "static": "it takes global functions only",
    "unknown source": "Zephyr cannot be told their source",
    "absent source": "their source is not on this machine",
}


def clause(reason: Reason) -> str:
    """The reason in words that can follow a function's name and a colon."""
    return _CAUSES[reason.cause].format(reason.subject)


def unpinnable_text(config: Path, key: str, functions: Sequence[tuple[str, Reason]]) -> str:
    stuck = "".join(f"\n  {name}: {clause(reason)}" for name, reason in functions)
    return (
        f"{config}: [layout] {key} reaches what must stay in slow memory. "
        f"Pin less, or name it in exclude to accept that.{stuck}"
    )


def sentences(notes: Sequence[n.Note]) -> list[str]:
    is_recompiled = any(isinstance(note, n.Recompiled) for note in notes)
    fallback = (
        "the recompiled code is published as linked"
        if is_recompiled
        else "the baseline is published"
    )
    return [sentence for note in notes for sentence in _sentences(note, fallback)]


def held_back_sentences(notes: Sequence[n.Note]) -> list[str]:
    kinds = n.CodeHeldBack, n.RoomWithheld, n.FastMemoryUnused
    of_data = n.DataHeldBack, n.DataUnused, n.StackStays
    return sentences([note for note in notes if isinstance(note, kinds + of_data)])


def _sentences(note: n.Note, fallback: str) -> Iterator[str]:
    """`fallback` says what is published if the layout is not."""
    match note:
        case n.PrioritiesUnmatched(path, entries):
            for line, name in entries[:_LISTED_PRIORITIES]:
                yield f"{path}:{line}: '{name}' matches no function. {_MAY_BE_GONE}"
            if rest := entries[_LISTED_PRIORITIES:]:
                yield f"{path}: nor do {', '.join(name for _, name in rest)}."
        case n.SourcesKept(sources, listing):
            for source, why in sources[:_LISTED_SOURCES]:
                yield f"{source} stays as it is: {why}."
            if hidden := len(sources[_LISTED_SOURCES:]):
                yield f"So do {hidden} more, listed in {listing}."
        case n.LayoutUnused(cause, printed):
            yield {
                "no better": f"The layout is no better than the baseline, so {fallback}.",
                "late": f"The layout does worse on a deadline than the baseline, so {fallback}.",
                "empty": f"Nothing gains from moving, so {fallback}.",
                "refused": f"The layout is refused, so {fallback}:\n{printed}",
            }[cause]
        case _:
            sentence = (
                _of_project(note)
                or _of_doubt(note)
                or _of_data(note)
                or _of_profile(note)
                or _of_plan(note)
                or _of_output(note)
            )
            assert sentence, note
            yield sentence


def _of_project(note: n.Note) -> str | None:
    match note:
        case n.SharedSections(sources):
            others = f" and {len(sources) - 1} more files" if len(sources) > 1 else ""
            return (
                f"The functions of {sources[0] or 'the link-time code'}{others} can only move "
                "together. Compile with -ffunction-sections."
            )
        case n.ColdCodeInRam(size, functions):
            return (
                f"No workload runs {size:,} bytes of the code that the project places in RAM: "
                f"{_names(functions)}."
            )
        case n.WorthReconsidering(sections, size, gain):
            return (
                f"The project places {size:,} bytes of code in fast memory by hand. If that code "
                f"may also run from flash, reconsider = {json.dumps(sections)} under [layout] "
                f"would save an estimated {gain:.0%} of the modelled cycles."
            )
        case n.Reconsidered(size, pieces, kept):
            stay = f" These stay where the project puts them: {_names(kept)}." if kept else ""
            parts = counted(pieces, "piece")
            return f"{size:,} bytes of tagged code compete for fast memory, in {parts}.{stay}"
        case n.NotReconsidered(problem):
            return f"[layout] reconsider is not used: {problem.removesuffix('.')}."
        case n.RamCodeCallsFlash(callees):
            return (
                "The code that the project places in RAM calls code that it leaves in slow memory: "
                f"{_names(callees)}. If a caller must not touch flash, name it in pin-with-callees "
                "under [layout]."
            )
        case n.PinnedCodeReadsFlash(config, sections):
            return (
                f"{config}: the code of [layout] pin-with-callees still reads constants from "
                f"slow memory: {listed_once(sections)}."
            )
        case n.PatternUnmatched(config, key, pattern):
            return f"{config}: [layout] {key} '{pattern}' matches nothing. {_MAY_BE_GONE}"
        case n.DataSectionsMissing():
            return (
                "The link optimises, so data can move only in the large blocks that it makes. To "
                "let each object move, add -fdata-sections to the project's link, in every pass."
            )
        case n.SectionsAdded():
            return (
                "The link optimises, so it was given -ffunction-sections. baseline.elf may differ "
                "from the plain build in the order, alignment and literals of its functions. Add "
                "that option to the project's link to make the two the same."
            )
    return None


def _of_doubt(note: n.Note) -> str | None:
    match note:
        case n.CodeHeldBack(reason, functions, part):
            cost = f" Waiting there is {share(part, 1)} of the modelled cycles."
            return f"{_names(functions)}: not moved, as {clause(reason)}.{cost}{_release(reason)}"
        case n.RecompiledInDoubt(cause, subject, name):
            why = _RECOMPILED_DOUBTS[cause].format(subject)
            remedy = f" If that is safe, add {json.dumps(name)} to release under [layout]."
            return f"compiler-profile is not used: {why}.{remedy * bool(name)}"
        case n.RoomWithheld():
            return withheld_sentence(note)
        case n.BoundsChecked(checks):
            return (
                f"Addresses are checked against the bounds of the code in {_names(checks)}. Every "
                "function pointer stays inside them, but a return address can be in fast memory."
            )
        case n.CopiedLate(function, why):
            return f"Fast memory is filled on the way into {readable(function)}, as {clause(why)}."
        case n.Twinned(functions, size):
            return (
                f"Twins of {counted(functions, 'function')} take {size:,} bytes of flash, for "
                "start-up, fault handlers or another image."
            )
        case n.FastMemoryUnused(failure):
            return f"Only flash is ordered, as the layout with fast memory is refused:\n{failure}"
    return None


def _of_data(note: n.Note) -> str | None:
    match note:
        case n.DataHeldBack(memory, objects):
            lines = "".join(
                f"\n    {readable(name)} ({part:.1%}): {clause(why)}.{data_release(name, why)}"
                for name, why, part in objects[:_LISTED_SOURCES]
            )
            if more := len(objects[_LISTED_SOURCES:]):
                lines += f"\n    report.json has {more} more."
            return (
                f"Data stays out of {memory} for want of proof. Each would save about this share "
                f"of the modelled cycles:{lines}"
            )
        case n.HeapWaits(part):
            return f"Waiting for the heap, which stays, is {share(part, 1)} of the modelled cycles."
        case n.DataUnused(failure):
            return f"Only code is placed, as the layout with data is refused:\n{failure}"
        case n.DataUnpriced(memory):
            return (
                f"No data gains from {memory}, as nothing says what a load costs elsewhere. Add "
                "data-cache under [target], or miss-cycles to the [[memory]] of the RAM."
            )
        case n.StackStays(None, size):
            return f"The stack stays, as its {size:,} bytes do not fit. Give its size with stack."
        case n.StackStays(Reason() as reason):
            return f"The stack stays, as {clause(reason)}.{data_release('stack', reason)}"
        case n.StackGuessed(memory, size):
            return (
                f"The stack has no static bound. It gets {size:,} bytes of {memory}, which is at "
                "least twice what any workload used. Give its size with stack in that [[memory]]."
            )
        case n.HeapUnbounded(function):
            return f"{function} ends the heap at the stack pointer, which no longer bounds it."
    return None


def data_release(name: str, reason: Reason) -> str:
    """The sentence that says which line of pgo.toml lets an object move, if one does."""
    if reason.cause is Cause.LENDS_STACK:
        return ' If no buffer on the stack is, add "stack" to pin under [layout].'
    if reason.cause in _RELEASED_BY_PIN:
        return f" If that is not so, add {json.dumps(name)} to pin under [layout]."
    return _release(reason)


def _release(reason: Reason) -> str:
    if reason.cause not in _RELEASED_BY_SUBJECT:
        return ""
    return f" If that does not matter, add {json.dumps(reason.subject)} to release under [layout]."


def _of_profile(note: n.Note) -> str | None:
    match note:
        case n.OrderIgnored():
            return "Samples are among the profiles, so the layout goes by counts alone."
        case n.ImporterWarning(profile, warning):
            return f"{profile}: {warning}"
        case n.ProfileUnmatched(profile, image, part, functions):
            names = f" ({_names(functions)})" if functions else ""
            return f"{profile}: {part:.1%} of it matches no function of {image}{names}."
        case n.ProfileOutdated(profile, part):
            return f"{profile}: {part:.1%} of it is in functions that have changed since."
        case n.ProfileUntrained(workload, [], _, _):
            return f"Training ran every function that '{workload}' did."
        case n.ProfileUntrained(workload, functions, part, waiting):
            return (
                f"Training never ran {_names(functions)}, where '{workload}' spends {part:.1%} of "
                f"its time. Waiting for that code takes an estimated {waiting:.1%}, which is "
                "roughly what training on it would gain."
            )
        case n.ProfileReplayed(old, new):
            return (
                f"Replayed on the new layout, the profile goes from {old:,.0f} to {new:,.0f} "
                f"modelled cycles ({growth(old, new)}), without the boot copy."
            )
    return None


def _of_plan(note: n.Note) -> str | None:
    match note:
        case n.EntryGone(plan, name):
            return f"{plan}: {name} is no longer in the program."
        case n.EntryFixed(plan, name, reason):
            return f"{plan}: {name} cannot move: {clause(reason)}."
        case n.EntryResized(plan, name, old, new):
            return f"{plan}: {name} was {old} bytes and is now {new}."
        case n.EntryStaysSlow(plan, name, cause):
            why = clause(cause) if cause else "it no longer fits"
            return f"{plan}: {name} stays in slow memory: {why}."
        case n.EntryUnordered(plan, name):
            return f"{plan}: {name} leaves the ordered code, which it would push out of place."
        case n.PlanLate(name):
            return f"{name} misses a deadline, so the plan is new."
        case n.DeadlinesUnchecked():
            return "This layout takes no account of [[deadline]]. Only pgo-tool link does."
        case n.EntryRecopied(plan, name, is_copied):
            what = "its hot paths are copied anew" if is_copied else "it is no longer split"
            return f"{plan}: {name} has changed, so {what}."
        case n.PlanReplaced(name, None):
            return f"{name} no longer links, so the plan is new."
        case n.PlanReplaced(name, gain):
            return f"A new plan replaces {name}: {gain:.2f}% fewer modelled cycles."
        case n.PlanKept():
            return _kept(note)
    return None


def _kept(note: n.PlanKept) -> str:
    changes = f", with {counted(note.changes, 'change')} to fit the code" if note.changes else ""
    least = f"{note.min_gain:g}%"
    why = {
        "no workload": "No workload runs that could show a gain",
        "near the last search": f"It is within {least} of the last search, so there is none",
        "small gain": f"A new plan would gain {note.gain:.2f}%, and min-gain is {least}",
    }
    return f"{note.plan} is kept{changes}. {why[note.cause]}."


def _of_output(note: n.Note) -> str | None:
    match note:
        case n.NotSplit(_, failure, plan) if plan:
            return f"{plan}: no hot path is copied: {failure}. Make a new plan."
        case n.NotSplit(cause, failure):
            why = {
                "imported": "that takes workloads which all run in our simulator",
                "no faster": "whole functions are as fast",
                "late": "whole functions do better on a deadline",
                "failed": failure,
            }[cause]
            return f"No hot path is copied: {why}."
        case n.Recompiled(objects, total):
            return f"compiler-profile: {objects} of {total} objects are compiled again."
        case n.RecompiledUnused(problem, printed):
            why = {
                "no object": "no object can be compiled again.",
                "refused": f"the linker refuses the recompiled code:\n{printed}",
                "late": "the recompiled code misses a deadline.",
                "untimed": "the compiler inlines a function that has a deadline.",
                "no faster": "the recompiled code is no faster than the plain build.",
            }[problem]
            return f"compiler-profile is not used: {why}"
        case n.LeftOut(omission, functions):
            return f"Left out, since {_OMISSIONS[omission]}: {listed(functions)}."
        case n.OneOfSeveralMemories(memory):
            return f"This file is for {memory}. Write one for each other with --memory."
        case n.Preoccupied(workload, finding):
            return f"Workload '{workload}' may not be doing its work. {finding}"
        case n.SectionsGuessed():
            return (
                "Without --map, each function is taken to have a section of its own name. "
                "Code in a library that was built without -ffunction-sections stays where it is."
            )
    return None


def _names(symbols: Sequence[str]) -> str:
    return listed_once([brief(readable(symbol)) for symbol in symbols])
