// Elementwise maths. V is float, double or a SIMD vector of either. NaN in gives NaN out.
#pragma once

#include <math.h>

#include <limits>
#include <type_traits>

#include "common/target.h"

namespace dhd::DHD_TARGET {

template <class Real>
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
template <class Real>
constexpr Real kLowest = std::numeric_limits<Real>::lowest();
template <class Real>
constexpr Real kNaN = std::numeric_limits<Real>::quiet_NaN();

// e^x for x <= 0, log(1 + x) for 0 <= x <= 1, and the log of a Softmax's sum, which is 0, NaN or at least 1.
// cpu/vector_math.h defines them for vectors.
template <class V>
V exp_nonpositive(V x);
template <class V>
V log1p_unit(V x);
template <class V>
V log_of_sum(V x);

DHD_DEVICE float exp_nonpositive(float x) {
#ifdef __CUDACC__
  return __expf(x);  // Its error grows with |x|, so it falls on the terms that weigh least.
#else
  return expf(x);
#endif
}
DHD_DEVICE double exp_nonpositive(double x) { return exp(x); }
DHD_DEVICE float log1p_unit(float x) { return log1pf(x); }
DHD_DEVICE double log1p_unit(double x) { return log1p(x); }
DHD_DEVICE float log_of_sum(float x) { return logf(x); }
DHD_DEVICE double log_of_sum(double x) { return log(x); }

// scale * e^x for x <= 0, where a loop's `scale` costs nothing.
template <class V, class Real>
V scaled_exp(Real scale, V x);
DHD_DEVICE float scaled_exp(float scale, float x) { return scale * exp_nonpositive(x); }
DHD_DEVICE double scaled_exp(double scale, double x) { return scale * exp_nonpositive(x); }

// e^x for x <= 0, times a factor from kRoughLow to kRoughHigh that is 1 at 0. It may lose a NaN.
constexpr float kRoughLow = 0.99f, kRoughHigh = 1.07f;
template <class V>
V rough_exp(V x);
DHD_DEVICE float rough_exp(float x) { return exp_nonpositive(x); }
DHD_DEVICE double rough_exp(double x) { return exp_nonpositive(x); }

// Each returns `b` when either is NaN, as the x86 instructions do.
template <class V>
DHD_DEVICE V larger(V a, V b) {
  return a > b ? a : b;
}
template <class V>
DHD_DEVICE V smaller(V a, V b) {
  return a < b ? a : b;
}

// x, or a finite number whose exponential is 0 if x is lower. Vectors have theirs in cpu/vector_math.h.
template <class V>
V finite_exponent(V x);
DHD_DEVICE float finite_exponent(float x) { return larger(-1000.0f, x); }
DHD_DEVICE double finite_exponent(double x) { return larger(-1000.0, x); }

// log(1 + e^x)
template <class V>
DHD_DEVICE V softplus(V x) {
  return larger(V{}, x) + log1p_unit(exp_nonpositive(smaller(x, -x)));
}

// 1 / (1 + e^-x)
template <class V>
DHD_DEVICE V sigmoid(V x) {
  const V small = exp_nonpositive(smaller(x, -x));
  return (x < 0 ? small : V{} + 1) / (1 + small);
}

// log(e^a + e^b), for a finite b.
template <class V>
DHD_DEVICE V log_add_exp(V a, V b) {
  return larger(b, a) + log1p_unit(exp_nonpositive(smaller(a - b, b - a)));
}

}  // namespace dhd::DHD_TARGET
