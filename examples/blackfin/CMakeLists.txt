# cmake -B build --toolchain toolchain.cmake -DPgoLayout_DIR="$(pgo-tool paths --cmake)"
# cmake --build build

cmake_minimum_required(VERSION 3.21)
project(blackfin C)

find_package(PgoLayout REQUIRED)

add_executable(fw.elf ../small/main.c ../small/signal.c ../small/packet.c)
target_compile_options(fw.elf PRIVATE -O2 -g -ffunction-sections -fdata-sections)
target_link_options(fw.elf PRIVATE -T ${CMAKE_CURRENT_SOURCE_DIR}/bf537.ld)
target_link_libraries(fw.elf PRIVATE m)

add_pgo_layout(fw.elf)
