# Finds nvcc and chooses the cards to build for, or turns DHD_CUDA off and says why.

# CMake itself looks only at CUDACXX and PATH, and NVIDIA's installers put nvcc in neither.
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(nvcc nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin NO_CACHE)
  if(NOT nvcc)
    message(STATUS "The CUDA kernels are left out: there is no nvcc in CUDA_HOME, on PATH or in /usr/local/cuda")
    set(DHD_CUDA OFF)
    return()
  endif()
  set(ENV{CUDACXX} "${nvcc}")
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(WARNING "The CUDA kernels are left out: $ENV{CUDACXX} cannot compile an empty program here")
  set(DHD_CUDA OFF)
  return()
endif()

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner)
if(nvcc_banner MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS 11.8)
  message(WARNING "The CUDA kernels are left out: they need nvcc 11.8, and this is ${CMAKE_MATCH_1}")
  set(DHD_CUDA OFF)
elseif(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code for Turing (the T4), Ampere, Ada and Hopper, and PTX that the driver compiles for later cards.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 90-virtual)
endif()
