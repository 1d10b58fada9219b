// The functions of common/math.h that have no instruction, as series good to a few units in the last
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

// scale * 2^n * e^r, with n = round(x / log 2). Most subnormal results become 0.
template <class V, class Real>
V scaled_exp(Real scale, V x) {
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
  return scale * exp_near_zero(r) * bit_cast<V>(bit_cast<Bits>(rounded) << kMantissaBits);
}

#if defined(__OPTIMIZE__) && (defined(__AVX512F__) || (defined(__AVX2__) && DHD_VECTOR_BYTES == 32))
// As many powers of two, between 1 and 2, as one shuffle can look up.
constexpr int kPowerBits = DHD_VECTOR_BYTES == 64 ? 5 : 3, kPowers = 1 << kPowerBits;

// The bits of 2^(index / kPowers), less what `index` adds to them when it is shifted into the exponent.
constexpr uint32_t power_entry(uint32_t index) {
  long double power = 0, term = 1;
  for (int k = 1; k < 20; term *= index * kLog2 / kPowers / k++) power += term;
  return static_cast<uint32_t>((power - 1) * (1 << 23) + 0.5L) - (index << (23 - kPowerBits));
}

template <size_t... Lane>
inline Vector<uint32_t> look_up_power(Vector<uint32_t> index, std::index_sequence<Lane...>) {
  constexpr Vector<uint32_t> kLow{power_entry(Lane)...};
#if DHD_VECTOR_BYTES == 64
  constexpr Vector<uint32_t> kHigh{power_entry(16 + Lane)...};
  return Vector<uint32_t>(_mm512_permutex2var_epi32(__m512i(kLow), __m512i(index), __m512i(kHigh)));
#else
  return Vector<uint32_t>(_mm256_permutevar8x32_epi32(__m256i(kLow), __m256i(index)));
#endif
}

// The same with n in fractions, which shortens the fit by two or three terms (within 6e-8).
template <>
inline Vector<float> scaled_exp(float scale, Vector<float> x) {
  using V = Vector<float>;
  constexpr float kStep = kLog2 / kPowers, kSteps = kPowers / kLog2, kRounder = (3 << 22) + 127 * kPowers;

  x = finite_exponent(x);
  const V rounded = x * kSteps + kRounder;
  const V r = x - (rounded - kRounder) * kStep;
  const auto n = bit_cast<Vector<uint32_t>>(rounded);
  const auto power = look_up_power(n, std::make_index_sequence<kLanes<float>>{}) + (n << (23 - kPowerBits));
  const V slope = kPowers == 32 ? scale * 0.5f * r + scale * 1.0000147f
                                : (scale * 0.16664293f * r + scale * 0.5000649f) * r + scale;
  return (slope * r + scale) * bit_cast<V>(power);
}
#endif

template <class V>
V exp_nonpositive(V x) {
  return scaled_exp(LaneOf<V>{1}, x);
}

// log(1 + x) = 2 atanh(s), with s = x / (2 + x) <= 1/3.
template <class V>
V log1p_unit(V x) {
  const V s = x / (2 + x);
  return 2 * s * atanh_series<0, sizeof(LaneOf<V>) == 4 ? 6 : 15>(s * s);
}

// With x = 2^n * m and 1 <= m < 2.
template <class V>
V log_of_sum(V x) {
  using Real = LaneOf<V>;
  using Bits = Vector<std::make_unsigned_t<IntegerOf<Real>>>;
  constexpr int kMantissaBits = std::numeric_limits<Real>::digits - 1;
  // An integer in this number's low bits adds to its value.
  constexpr Real kUnits = uint64_t{1} << kMantissaBits;

  const Bits scaling = (bit_cast<Bits>(x) - bit_cast<Bits>(V{} + 1)) >> kMantissaBits;
  const V n = bit_cast<V>(scaling | bit_cast<Bits>(V{} + kUnits)) - kUnits;
  const V m = bit_cast<V>(bit_cast<Bits>(x) - (scaling << kMantissaBits));
  return x >= 1 ? n * Real(kLog2) + log1p_unit(m - 1) : x - kInfinity<Real>;
}

// A float's bits are nearly its logarithm: this is 2^n * (1 + f), where x / log 2 = n + f in 256ths.
template <class V>
V rough_exp(V x) {
  using Real = LaneOf<V>;
  using Bits = Vector<std::make_unsigned_t<IntegerOf<Real>>>;
  constexpr int kShift = std::numeric_limits<Real>::digits - 1 - 8;
  constexpr Real kRounder = (uint64_t{1} << kShift) + std::numeric_limits<Real>::max_exponent - 1;
  return bit_cast<V>(bit_cast<Bits>(finite_exponent(x) * Real(1 / kLog2) + kRounder) << kShift);
}

}  // namespace dhd::DHD_TARGET
