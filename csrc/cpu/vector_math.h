// The two functions of common/math.h that have no instruction, as series good to a few units in the last
// place.
#pragma once

#include <limits>

#include "common/math.h"
#include "cpu/simd.h"

namespace dhd::DHD_TARGET {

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

// e^x = 2^n * e^r, with n = round(x / log 2). Subnormal results become 0.
template <class V>
V exp_nonpositive(V x) {
  using Real = LaneOf<V>;
  using Bits = Vector<std::make_unsigned_t<IntegerOf<Real>>>;
  constexpr bool kSingle = sizeof(Real) == 4;
  constexpr int kMantissaBits = std::numeric_limits<Real>::digits - 1;
  constexpr int kBias = std::numeric_limits<Real>::max_exponent - 1;
  constexpr long double kLog2 = 0.693147180559945309417232121458176568L;
  // n times the short first part is exact.
  constexpr Real kLog2High = 355.0 / 512;
  constexpr Real kLog2Low = -2.1219444005469058277e-4;
  constexpr Real kInverseLog2 = 1 / kLog2;
  constexpr Real kUnderflow = (1 - kBias) * kLog2;
  // Adding this rounds to an integer, and leaves n's biased exponent in the low bits.
  constexpr Real kRounder = (uint64_t{3} << (kMantissaBits - 1)) + kBias;

  const V rounded = x * kInverseLog2 + kRounder;
  const V n = rounded - kRounder;
  const V r = (x - n * kLog2High) - n * kLog2Low;
  const V result = exp_series<0, kSingle ? 6 : 12>(r) * bit_cast<V>(bit_cast<Bits>(rounded) << kMantissaBits);
  return x < kUnderflow ? V{} : result;
}

// log(1 + x) = 2 atanh(s), with s = x / (2 + x) <= 1/3.
template <class V>
V log1p_unit(V x) {
  const V s = x / (2 + x);
  return 2 * s * atanh_series<0, sizeof(LaneOf<V>) == 4 ? 6 : 15>(s * s);
}

}  // namespace dhd::DHD_TARGET
