// The four element types, and the conversions to and from the type that the arithmetic uses.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include "common/target.h"

namespace dhd::DHD_TARGET {

template <class To, class From>
DHD_DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// In both formats, Float and Bits are float and uint32_t, or SIMD vectors of them. Encoding rounds to even.
struct BFloat16 {
  uint16_t bits;

  template <class Float, class Bits>
  static DHD_DEVICE Float decode(Bits bits) {
    return bit_cast<Float>(bits << 16);
  }

  template <class Bits, class Float>
  static DHD_DEVICE Bits encode(Float value) {
#ifdef __CUDACC__
    return __bfloat16_as_ushort(__float2bfloat16_rn(value));
#else
    const Bits bits = bit_cast<Bits>(value);
    return value != value ? Bits{} + 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  }
};

struct Float16 {
  uint16_t bits;

  static constexpr uint32_t kBiasGap = (127 - 15) << 23;
  static constexpr uint32_t kSmallestNormal = (127 - 14) << 23;
  static constexpr uint32_t kOverflow = (127 + 16) << 23;
  static constexpr uint32_t kFloatInfinity = 0x7f800000;

  template <class Float, class Bits>
  static DHD_DEVICE Float decode(Bits bits) {
#ifdef __CUDACC__
    return __half2float(__ushort_as_half(bits));
#else
    const Bits shifted = (bits & 0x7fff) << 13;
    const Bits exponent = bits & 0x7c00;
    const Bits subnormal = bit_cast<Bits>(bit_cast<Float>(shifted + kSmallestNormal) - 0x1p-14f);
    const Bits finite = exponent == 0 ? subnormal : shifted + kBiasGap;
    return bit_cast<Float>((exponent == 0x7c00 ? shifted | kFloatInfinity : finite) | (bits & 0x8000) << 16);
#endif
  }

  template <class Bits, class Float>
  static DHD_DEVICE Bits encode(Float value) {
#ifdef __CUDACC__
    return __half_as_ushort(__float2half_rn(value));
#else
    const Bits size = bit_cast<Bits>(value) & 0x7fffffff;
    // Floats near 0.5 are as far apart as subnormal halves, so this addition does the rounding.
    const Bits subnormal = bit_cast<Bits>(bit_cast<Float>(size) + 0.5f) - bit_cast<uint32_t>(0.5f);
    const Bits normal = (size - kBiasGap + 0xfff + (size >> 13 & 1)) >> 13;
    const Bits special = size > kFloatInfinity ? Bits{} + 0x7e00 : Bits{} + 0x7c00;
    const Bits finite = size < kSmallestNormal ? subnormal : normal;
    return (size < kOverflow ? finite : special) | (bit_cast<Bits>(value) >> 16 & 0x8000);
#endif
  }
};

// The type in which elements of type T are computed, accumulated and returned.
template <class T>
using RealOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
DHD_DEVICE RealOf<T> widen(T element) {
  if constexpr (std::is_floating_point_v<T>) {
    return element;
  } else {
    return T::template decode<float>(uint32_t{element.bits});
  }
}

template <class T>
DHD_DEVICE T narrow(RealOf<T> value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value;
  } else {
    return T{static_cast<uint16_t>(T::template encode<uint32_t>(value))};
  }
}

}  // namespace dhd::DHD_TARGET
