import os

import pytest
from simulate.harness import build, build_with_newlib, compiler, run_c, shown, simulate
from support import processes
from support.compilers import PICOLIBC

FILES = r"""
#include <stdio.h>
#include <time.h>
int main(int argc, char **argv) {
    char line[40] = "";
    FILE *in = fopen(argv[argc - 1], "r"), *out = fopen("result.txt", "w");
    fseek(in, 2, SEEK_SET);
    fgets(line, sizeof line, in);
    fprintf(out, "%s!", line);
    fclose(out);
    remove("old.txt");
    clock_t first = clock();
    printf("%d %s %c %d\n", argc, line, getchar(), clock() > first);
    return 0;
}
"""


@pytest.mark.parametrize("library", ["newlib", "picolibc"])
def test_a_c_library_gets_arguments_files_and_a_console(tmp_path, library):
    files = {"main.c": FILES, "data.txt": "..text", "old.txt": "", "typed.txt": "k\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    image = tmp_path / "fw.elf"
    if library == "newlib":
        build_with_newlib(tmp_path, tmp_path / "main.c")
    else:
        processes.run(*compiler(), *PICOLIBC, tmp_path / "main.c", "-o", image)
    run = simulate(image, 'args = ["-v", "data.txt"]\nstdin = "typed.txt"')
    assert run.output == b"3 text k 1\n"
    assert run.files_written == {"old.txt": None, "result.txt": b"text!"}
    assert str(tmp_path / "data.txt") in run.files_read
    assert (tmp_path / "old.txt").exists()
    assert not (tmp_path / "result.txt").exists()


def test_bare_firmware_gets_just_its_arguments(tmp_path):
    main = """int main(void) {
        static char line[20];
        uint32_t block[] = {(uint32_t)line, sizeof line}, small[] = {(uint32_t)line, 3};
        show("small", semihost(0x15, small));
        semihost(0x15, block);
        show(line, block[1]);
        return 0;
    }"""
    run = run_c(tmp_path, main, 'args = ["a", "b c"]')
    assert shown(run) == {"small": 0xFFFFFFFF, 'a "b c"': 7}


def test_files_are_confined_to_the_folder_and_no_command_runs(tmp_path):
    inside = tmp_path / "inside"
    inside.mkdir()
    (inside / "own.txt").write_text("own")
    (tmp_path / "outside.txt").write_text("not the firmware's")
    (inside / "link.txt").symlink_to(tmp_path / "outside.txt")
    marker = (tmp_path / "marker").as_posix()
    main = f"""#define CALL(op, text, a, b) semihost(op, (uint32_t[]){{(uint32_t)text, a, b}})
    #define OPEN(name, mode) CALL(1, name, mode, sizeof name - 1)
    int main(void) {{
        show("own", OPEN("own.txt", 0) > 0);
        show("parent", OPEN("../outside.txt", 0));
        show("absolute", OPEN("{tmp_path.as_posix()}/outside.txt", 4));
        show("link", OPEN("link.txt", 0));
        show("command", CALL(0x12, "echo > {marker}", sizeof "echo > {marker}" - 1, 0));
        return 0;
    }}"""
    run = run_c(tmp_path, main, 'folder = "inside"')
    refused = dict.fromkeys(("parent", "absolute", "link", "command"), 0xFFFFFFFF)
    assert shown(run) == {"own": 1, **refused}
    assert not run.files_written
    assert not (tmp_path / "marker").exists()


def test_a_file_name_need_not_be_utf_8(tmp_path, monkeypatch):
    def as_on_windows(name):
        return name.decode("utf-8", "surrogatepass") if isinstance(name, bytes) else os.fspath(name)

    main = r"""int main(void) {
        uint32_t block[] = {(uint32_t)"m\xfc.txt", 4, 6};
        return semihost(0x01, block) < 0;
    }"""
    image = build(tmp_path, main)
    monkeypatch.setattr(os, "fsdecode", as_on_windows)

    assert simulate(image).files_written == {"m\udcfc.txt": b""}


def test_an_empty_write_does_not_find_the_stop_text_of_before_the_start(tmp_path):
    main = """NOINLINE void begin(void) { uint32_t block[] = {1, 0, 0}; semihost(0x05, block); }
    int main(void) { say("."); begin(); say("a."); return 1; }"""

    assert run_c(tmp_path, main, 'start = "begin"\nstop = { text = "." }').output == b".a."
