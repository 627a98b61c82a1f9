"""The link step: link as asked, optimize unless nothing has changed, and publish."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from pgo_tool.config.load import DEFAULT_PATH, load_config
from pgo_tool.config.schema import Config
from pgo_tool.pipeline.boot_stage import BootStage, as_other_image, is_tiny
from pgo_tool.pipeline.output.folder import changed_meanwhile, clear, keep_out_of, list_inputs
from pgo_tool.pipeline.output.publish import publish, publish_map, remove_companions
from pgo_tool.pipeline.storage.claim import claimed
from pgo_tool.pipeline.storage.stamp import Outcome, file_digest, link_key, recall, remember
from pgo_tool.report.progress import progress
from pgo_tool.support.errors import PgoError, UsageError
from pgo_tool.toolchain.added_sections import undo_where_needed
from pgo_tool.toolchain.command import LinkCommand, parse_command
from pgo_tool.toolchain.compilation import database_files
from pgo_tool.toolchain.depfile import linker_prerequisites, write_depfile
from pgo_tool.toolchain.linker import Finished, link_as_asked, map_of
from pgo_tool.toolchain.lto import steps as lto
from pgo_tool.toolchain.records import folder_of


def link(
    config_path: Path,
    argv: Sequence[str],
    database: Path = Path("compile_commands.json"),
    depfile: tuple[Path, str | None] | None = None,
    may_be_other: bool = False,
) -> str:
    """Makes the output of the link command `argv`, and returns what to print.

    Whatever goes wrong, no output is left, old or new. The map and any import library are those
    of the image that is published. `may_be_other` says that the build sends all its links here,
    so that this one may be of a boot stage, which pgo.toml does not describe."""
    own = parse_command(argv)
    is_lto = lto.optimises(own)
    command = lto.with_function_sections(own) if is_lto else own
    adds_sections, output = command != own, command.output
    with claimed(output) as folder:
        began, baseline = time.time_ns(), folder / "baseline.elf"
        remove_companions(command)
        may_describe_other = may_be_other and not config_path.exists()
        if may_describe_other and _link(command, baseline, is_lto)[1].ok and is_tiny(baseline):
            raise BootStage(f"{output} is taken for a boot stage, and linked plainly.")
        _write_if_missing(config_path, command)
        config = load_config(config_path, with_chip=False)
        keep_out_of(folder, config)
        undo_where_needed(command, Path(folder_of(str(config_path))), is_laid_out=True)
        command, printed = _link_baseline(command, baseline, is_lto)

        words = [*command.program, *command.argv(), str(adds_sections)]
        if config.layout.compiler_profile:
            words += map(file_digest, database_files(database))
        key = link_key(words, config_path.absolute(), baseline)
        if (outcome := recall(folder, key)) is None:
            clear(folder)
            again = lto.with_kept_objects(command, baseline) if is_lto else command
            try:
                outcome = _optimize(config, again, baseline, printed, database, adds_sections)
            except PgoError as error:
                raise (as_other_image(error, output, baseline) if may_be_other else error) from None
            list_inputs(folder, outcome.inputs)
            if link_key(words, config_path.absolute(), baseline) != key:
                raise changed_meanwhile(baseline)
            remember(folder, key, outcome, began)

        if depfile:
            read = [*map(Path, outcome.inputs), *linker_prerequisites(command.last("depfile"))]
            write_depfile(depfile[0], depfile[1] or output.as_posix(), read)
        publish(command, baseline, outcome)
        return outcome.text


def _write_if_missing(path: Path, command: LinkCommand) -> None:
    """A file of any other name was asked for, so its absence is a mistake."""
    if path.name == DEFAULT_PATH.name and path.parent.is_dir() and not os.path.lexists(path):
        from pgo_tool.pipeline.init import init_from_link

        print(f"pgo-layout: {init_from_link(path.absolute(), command)}", end="", flush=True)


def _link(command: LinkCommand, baseline: Path, is_lto: bool) -> tuple[LinkCommand, Finished]:
    if is_lto:
        return lto.link_and_keep(command, baseline)
    return command, link_as_asked(command, baseline)


def _link_baseline(command: LinkCommand, baseline: Path, is_lto: bool) -> tuple[LinkCommand, str]:
    """Also gives what the linker printed."""
    map_of(baseline).unlink(missing_ok=True)
    command, plain = _link(command, baseline, is_lto)
    if plain.ok and baseline.is_file():
        return command, plain.printed
    clear(baseline.parent)
    publish_map(command, baseline)  # It shows what overflowed.
    raise UsageError(f"{command.output}: the project's own link failed:\n{plain.printed.rstrip()}")


def _optimize(
    config: Config,
    command: LinkCommand,
    baseline: Path,
    printed: str,
    database: Path,
    adds_sections: bool,
) -> Outcome:
    with progress() as step:
        # These load NumPy and Numba.
        from pgo_tool.model.notes import DataSectionsMissing, SectionsAdded
        from pgo_tool.pipeline.first_run import compiling_ahead
        from pgo_tool.pipeline.output.result import write_out
        from pgo_tool.pipeline.variants.compiler_profile import optimize_recompiled
        from pgo_tool.pipeline.variants.reconsider import optimize_reconsidered
        from pgo_tool.project.from_link import read_project
        from pgo_tool.project.link_time import has_merged_code
        from pgo_tool.project.rules import PinsWithoutRoom, Unpinnable
        from pgo_tool.report.sentences import sentences, unpinnable_text

        project = read_project(load_config(config.path), command, baseline)
        try:
            with compiling_ahead(project):
                if config.layout.compiler_profile:
                    optimized = optimize_recompiled(project, step, database)
                else:
                    optimized = optimize_reconsidered(project, step)
            # lld gives each function a section whether it is asked to or not.
            if adds_sections and project.link_map.linker == "ld" and has_merged_code(project.image):
                optimized = optimized._replace(notes=(*optimized.notes, SectionsAdded()))
            if project.machine.for_data and lto.merges_data(command):
                optimized = optimized._replace(notes=(*optimized.notes, DataSectionsMissing()))
            return write_out(optimized, printed)
        except Unpinnable as error:
            raise UsageError(unpinnable_text(config.path, error.key, error.functions)) from None
        except PinsWithoutRoom as error:
            causes = " ".join(sentences(error.notes))
            raise UsageError(f"{config.path}: [layout] pin: there is no room. {causes}") from None
