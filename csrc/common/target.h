// The kernels are compiled once per target: each instruction set, and CUDA. Each build has its own namespace,
// DHD_TARGET, or the linker could keep the AVX-512 copy of an inline function and give it to all of them.
#pragma once

#ifndef DHD_TARGET
#error "Define DHD_TARGET as the name of this build, such as avx2"
#endif

#ifdef __CUDACC__
#define DHD_DEVICE __device__ __forceinline__
#define DHD_UNROLL _Pragma("unroll")
#else
#define DHD_DEVICE inline
#define DHD_UNROLL
#endif
