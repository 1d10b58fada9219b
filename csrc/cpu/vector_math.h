// The two functions of common/math.h that have no instruction, as series good to a few units in the last
// place.
#pragma once

#include <limits>

#include "common/math.h"
#include "cpu/simd.h"

namespace dhd::DHD_TARGET {

#if defined(__FMA__) && defined(__OPTIMIZE__)
constexpr bool kFusesMultiplyAdd = true;
#else
constexpr bool kFusesMultiplyAdd = false;
#endif

// Where one operand is a constant GCC would compare and blend, at three times the cost of this instruction.
#if defined(__AVX512F__)
template <>
inline Vector<float> larger(Vector<float> a, Vector<float> b) {
  return _mm512_maskz_max_ps(0xffff, a, b);
}
#elif defined(__F16C__) && DHD_VECTOR_BYTES == 32
template <>
inline Vector<float> larger(Vector<float> a, Vector<float> b) {
  return _mm256_max_ps(a, b);
}
#endif

constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

// The sum of x^(k - First) / k! for k from First to Last.
template <int First, int Last, class V>
inline V exp_series(V x) {
  constexpr LaneOf<V> kCoefficient = 1 / factorial(First);
  if constexpr (First == Last) {
    return broadcast(kCoefficient);
  } else {
    return exp_series<First + 1, Last>(x) * x + kCoefficient;
  }
}

// The sum of x^(k - First) / (2k + 1) for k from First to Last.
template <int First, int Last, class V>
inline V atanh_series(V x) {
  constexpr LaneOf<V> kCoefficient = 1.0 / (2 * First + 1);
  if constexpr (First == Last) {
    return broadcast(kCoefficient);
  } else {
    return atanh_series<First + 1, Last>(x) * x + kCoefficient;
  }
}

// e^r for |r| <= log(2) / 2. In single precision a minimax fit, within 1e-7, is a term shorter than the
// series.
template <class V>
inline V exp_near_zero(V r) {
  if constexpr (sizeof(LaneOf<V>) == 4) {
    return ((((0.008290315f * r + 0.04189793f) * r + 0.16667636f) * r + 0.4999915f) * r + 0.9999997f) * r + 1;
  } else {
    return exp_series<0, 12>(r);
  }
}

constexpr long double kLog2 = 0.693147180559945309417232121458176568L;

// At this bound the biased exponent of e^x is 0, and so is the result.
template <class V>
V finite_exponent(V x) {
  constexpr LaneOf<V> kUnderflow = (1 - std::numeric_limits<LaneOf<V>>::max_exponent) * kLog2;
  return larger(broadcast(kUnderflow), x);
}

// e^x = 2^n * e^r, with n = round(x / log 2). Most subnormal results become 0.
template <class V>
V exp_nonpositive(V x) {
  using Real = LaneOf<V>;
  using Bits = Vector<std::make_unsigned_t<IntegerOf<Real>>>;
  constexpr bool kSingle = sizeof(Real) == 4;
  constexpr int kMantissaBits = std::numeric_limits<Real>::digits - 1;
  constexpr int kBias = std::numeric_limits<Real>::max_exponent - 1;
  // n times the short first part is exact.
  constexpr Real kLog2High = 355.0 / 512;
  constexpr Real kLog2Low = -2.1219444005469058277e-4;
  constexpr Real kInverseLog2 = 1 / kLog2;
  // Adding this rounds to an integer, and leaves n's biased exponent in the low bits.
  constexpr Real kRounder = (uint64_t{3} << (kMantissaBits - 1)) + kBias;

  x = finite_exponent(x);
  const V rounded = x * kInverseLog2 + kRounder;
  const V n = rounded - kRounder;
  // A fused multiply-add needs no split: the constant's own error is a twentieth of that in rounding x.
  const V r = kSingle && kFusesMultiplyAdd ? x - n * Real(kLog2) : (x - n * kLog2High) - n * kLog2Low;
  return exp_near_zero(r) * bit_cast<V>(bit_cast<Bits>(rounded) << kMantissaBits);
}

#if defined(__AVX2__) && defined(__OPTIMIZE__) && DHD_VECTOR_BYTES == 32
// The same with n in eighths, which shortens the fit by two terms (within 3e-8). Their powers are looked up
// by a shuffle, which unlike AVX-512's has a port that no arithmetic needs.
template <>
inline Vector<float> exp_nonpositive(Vector<float> x) {
  using V = Vector<float>;
  using Bits = Vector<uint32_t>;
  constexpr V kPowers = {1,          1.0905077f, 1.1892071f, 1.2968396f,
                         1.4142135f, 1.5422108f, 1.6817929f, 1.8340081f};
  constexpr int kBias = 8 * 127, kShift = 23 - 3;
  constexpr float kEighth = kLog2 / 8, kEighths = 8 / kLog2, kRounder = (3 << 22) + kBias;
  // Each power's bits, less what its own n will add to them.
  const Bits table = bit_cast<Bits>(kPowers) - ((lane_numbers<uint32_t>() + kBias) << kShift);

  x = finite_exponent(x);
  const V rounded = x * kEighths + kRounder;
  const V r = x - (rounded - kRounder) * kEighth;
  const Bits n = bit_cast<Bits>(rounded);
  const __m256i entry = _mm256_permutevar8x32_epi32(bit_cast<__m256i>(table), bit_cast<__m256i>(n));
  return (((0.16664293f * r + 0.5000649f) * r + 1) * r + 1) *
         bit_cast<V>(bit_cast<Bits>(entry) + (n << kShift));
}
#endif

// log(1 + x) = 2 atanh(s), with s = x / (2 + x) <= 1/3.
template <class V>
V log1p_unit(V x) {
  const V s = x / (2 + x);
  return 2 * s * atanh_series<0, sizeof(LaneOf<V>) == 4 ? 6 : 15>(s * s);
}

}  // namespace dhd::DHD_TARGET
