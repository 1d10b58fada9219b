cmake_minimum_required(VERSION 3.24)
project(dhd_kernels LANGUAGES CXX)

option(DHD_CUDA "Build the CUDA kernels if nvcc is found" ON)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "dhd_kernels needs GCC or Clang, for their vector extensions")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move code between instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
include_directories(csrc)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# GCC's OpenMP runtime is the one that torch has loaded. Clang's would be a second thread pool in the process.
add_library(threads INTERFACE)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(threads INTERFACE OpenMP::OpenMP_CXX)
  endif()
endif()

pybind11_add_module(_cpu csrc/bindings/cpu.cpp csrc/cpu/instruction_sets.cpp)
target_link_libraries(_cpu PRIVATE threads)
install(TARGETS _cpu DESTINATION dhd_kernels)

pybind11_add_module(_distort csrc/bindings/distort.cpp csrc/cpu/distort.cpp)
target_link_libraries(_distort PRIVATE threads)
install(TARGETS _distort DESTINATION dhd/data)

# Compiled once per instruction set, each in the namespace dhd::<name>.
set(SIMD_SOURCES csrc/cpu/losses.cpp)

function(add_instruction_set name vector_bytes)
  add_library(${name} OBJECT ${SIMD_SOURCES})
  target_compile_definitions(${name} PRIVATE DHD_TARGET=${name} DHD_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${name} PRIVATE -ffp-contract=fast -fno-math-errno -fno-trapping-math -Wno-psabi ${ARGN})
  target_link_libraries(${name} PRIVATE threads)
  target_link_libraries(_cpu PRIVATE ${name})
endfunction()

add_instruction_set(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(AVX2_FLAGS -mavx2 -mfma -mf16c)
  add_instruction_set(avx2 32 ${AVX2_FLAGS})
  add_instruction_set(avx512 64 ${AVX2_FLAGS} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  target_compile_definitions(_cpu PRIVATE DHD_X86)
endif()

if(DHD_CUDA)
  include(csrc/cuda/toolkit.cmake)
endif()
if(DHD_CUDA)
  enable_language(CUDA)
  pybind11_add_module(_cuda csrc/bindings/cuda.cpp csrc/cuda/losses.cu)
  set_target_properties(_cuda PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  target_compile_definitions(_cuda PRIVATE DHD_TARGET=cuda)
  set_source_files_properties(csrc/bindings/cuda.cpp PROPERTIES COMPILE_DEFINITIONS
    "DHD_CUDA_ARCHITECTURES=\"${architectures}\";DHD_CUDA_TOOLKIT=\"${CMAKE_CUDA_COMPILER_VERSION}\"")
  install(TARGETS _cuda DESTINATION dhd_kernels)
endif()
