# cmake -B build/cmake -DPgoLayout_DIR="$(pgo-tool paths --cmake)" [-DMENDED=ON]

cmake_minimum_required(VERSION 3.21)
project(pocl C)
find_package(PgoLayout REQUIRED)
find_package(OpenCL REQUIRED)
option(MENDED "Declare the host's struct with cl_float4" OFF)

add_executable(host host.c)
target_compile_options(host PRIVATE -g)
target_compile_definitions(host PRIVATE $<$<BOOL:${MENDED}>:MENDED>)
target_link_libraries(host PRIVATE OpenCL::OpenCL)

add_pgo_abi_check(structs HOST host DEVICE kernel.cl)
