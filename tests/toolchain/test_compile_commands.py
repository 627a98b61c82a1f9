import json

from hypothesis import given, settings
from hypothesis import strategies as st
from support.processes import run

from pgo_tool.toolchain.compilation import read_compilations

VALUES = st.text("ab \"'\\$#;é", max_size=8)


@settings(max_examples=40)
@given(values=st.lists(VALUES, max_size=3), output=st.sampled_from(["-o x.o", "-ox.o"]))
def test_a_command_is_split_as_the_shell_splits_it(tmp_path_factory, values, output):
    escapes = {ord(character): f"\\{character}" for character in '"\\$'}
    defines = " ".join(f'"-DA={value.translate(escapes)}"' for value in values)
    command = f"ccache gcc -O2 {defines} -MD -MF x.d {output} -c sub/../x.c"
    path = tmp_path_factory.mktemp("commands") / "compile_commands.json"
    entries = [
        {"directory": ".", "file": "x.c", "command": command},
        {"directory": ".", "file": "y.S", "command": "gcc -c y.S"},
    ]
    path.write_text(json.dumps(entries), encoding="utf-8-sig")

    ((made, compilation),) = read_compilations(path).items()

    shell = run("sh", "-c", f"printf '%s\\0' -O2 {defines}")
    assert compilation.options == tuple(shell.split("\0")[:-1])
    assert (made, compilation.compiler) == (path.with_name("x.o").resolve(), ("ccache", "gcc"))
