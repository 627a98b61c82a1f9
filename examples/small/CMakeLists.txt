# cmake -B build --toolchain ../board/toolchain.cmake -DPgoLayout_DIR="$(pgo-tool paths --cmake)"
# cmake --build build

cmake_minimum_required(VERSION 3.21)
project(small C)

find_package(PgoLayout REQUIRED)

set(board ${CMAKE_CURRENT_SOURCE_DIR}/../board)

add_executable(fw.elf ${board}/startup.c main.c signal.c packet.c)
target_compile_options(fw.elf PRIVATE -O2 -g -ffunction-sections -fdata-sections)
target_link_options(fw.elf PRIVATE -T ${board}/board.ld)
target_link_libraries(fw.elf PRIVATE m)

add_pgo_layout(fw.elf)
