import pytest
from plugins.project import CMAKE_START, CONFIG, MAIN, Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project")


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_several_targets_of_a_project_that_is_not_edited(project, generator):
    project.write(
        {
            "CMakeLists.txt": f"""{CMAKE_START}
enable_language(CXX)
include_directories(.)
add_subdirectory(vendor)
add_pgo_layout(c.elf CONFIG vendor/other.toml)
set_property(TARGET c.elf PROPERTY C_LINKER_LAUNCHER ${{CMAKE_COMMAND}} -E time)
""",
            "vendor/CMakeLists.txt": """
add_library(mix STATIC ../mix.c)
add_library(vendor::mix ALIAS mix)
add_library(board OBJECT ../startup.c)
add_library(both INTERFACE)
target_link_libraries(both INTERFACE $<LINK_ONLY:vendor::mix>)
add_executable(c.elf ../main.c $<TARGET_OBJECTS:board>)
target_link_libraries(c.elf both)

add_executable(cxx.elf main.cpp)
target_link_libraries(cxx.elf board mix)
add_custom_command(OUTPUT made.txt COMMAND ${CMAKE_COMMAND} -E touch made.txt)
add_pgo_layout(cxx.elf DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/made.txt)
""",
            "vendor/main.cpp": MAIN,
            "vendor/pgo.toml": CONFIG.replace("declared.txt", "../build/vendor/made.txt"),
            "vendor/other.toml": CONFIG.replace("typical", "other"),
            "vendor/declared.txt": "",
        }
    )
    assert "Warning" not in project.configure(generator)
    assert "Elapsed time" in project.cmake("-j2")
    assert project.is_faster("build/vendor/cxx.elf")
    report = project.report("build/vendor/c.elf")
    assert report["workloads"][0]["name"] == "other"
    assert not [note for note in report["notes"] if "-ffunction-sections" in note]
    assert "unused" not in {function["name"] for function in report["functions"]}
    assert "Linking" not in project.cmake()

    project.edit("vendor/other.toml", "40", "30")
    said = project.cmake()
    assert "pgo-layout: c.elf" in said
    assert "pgo-layout: cxx.elf" not in said


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("add_pgo_layout(mix)", "'mix' is no executable"),
        ("add_pgo_layout(typo)", "'typo' is no executable"),
        ("add_pgo_layout(fw.elf pgo.toml)", "Write add_pgo_layout(fw.elf [CONFIG"),
        ("add_pgo_layout(fw.elf)", "it is called twice"),
    ],
)
def test_a_wrong_call_stops_the_configuration(project, call, message):
    project.edit("CMakeLists.txt", "PRIVATE mix)", f"PRIVATE mix)\n{call}")
    assert message in project.configure(fails=True)
