// SIMD vectors through GCC's vector extensions, DHD_VECTOR_BYTES wide.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __F16C__
#include <immintrin.h>
#endif

#include "common/formats.h"

namespace dhd::DHD_TARGET {

template <class Element, int Lanes>
struct VectorType {
  typedef Element type __attribute__((vector_size(Lanes * sizeof(Element))));
};

template <class Real>
constexpr int kLanes = DHD_VECTOR_BYTES / sizeof(Real);

template <class Element, int Lanes = kLanes<Element>>
using Vector = typename VectorType<Element, Lanes>::type;

template <class V>
using LaneOf = std::decay_t<decltype(V{}[0])>;

// Signed integers as wide as Real, so that their comparisons select among Reals.
template <class Real>
using IntegerOf = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;

template <class Element>
inline Vector<Element> broadcast(Element value) {
  return value - Vector<Element>{};  // Unlike adding zero, this costs nothing: it keeps the sign of -0.
}

template <class Integer, size_t... Lane>
inline Vector<Integer> lane_numbers(std::index_sequence<Lane...>) {
  return Vector<Integer>{static_cast<Integer>(Lane)...};
}

// 0, 1, 2, ...
template <class Integer>
inline Vector<Integer> lane_numbers() {
  return lane_numbers<Integer>(std::make_index_sequence<kLanes<Integer>>{});
}

template <size_t Distance, class V, size_t... Lane>
inline V swap_lanes(V v, std::index_sequence<Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(v, v, (Lane ^ Distance)...);
#else
  return __builtin_shuffle(v, Vector<IntegerOf<LaneOf<V>>>{(Lane ^ Distance)...});
#endif
}

// Combines all lanes, and leaves the result in each.
template <size_t Distance = 1, class V, class Combine>
inline V across_lanes(V v, Combine combine) {
  constexpr size_t kCount = kLanes<LaneOf<V>>;
  if constexpr (Distance == kCount) {
    return v;
  } else {
    return across_lanes<2 * Distance>(combine(v, swap_lanes<Distance>(v, std::make_index_sequence<kCount>{})),
                                      combine);
  }
}

template <class V>
inline V load_bytes(const void* from) {
  V v;
  memcpy(&v, from, sizeof(v));
  return v;
}

using HalfBits = Vector<uint16_t, kLanes<float>>;

template <class T>
inline Vector<RealOf<T>> load_vector(const T* from) {
  if constexpr (std::is_floating_point_v<T>) {
    return load_bytes<Vector<T>>(from);
  } else {
#if defined(__AVX512F__)
    const __m256i bits = load_bytes<__m256i>(from);
    if constexpr (std::is_same_v<T, Float16>) return _mm512_maskz_cvtph_ps(0xffff, bits);
    const auto wide = bit_cast<Vector<uint32_t>>(_mm512_maskz_cvtepu16_epi32(0xffff, bits));
#elif defined(__F16C__) && DHD_VECTOR_BYTES == 32
    const __m128i bits = load_bytes<__m128i>(from);
    if constexpr (std::is_same_v<T, Float16>) return _mm256_cvtph_ps(bits);
    const auto wide = bit_cast<Vector<uint32_t>>(_mm256_cvtepu16_epi32(bits));
#else
    const auto wide = __builtin_convertvector(load_bytes<HalfBits>(from), Vector<uint32_t>);
#endif
    return T::template decode<Vector<float>>(wide);
  }
}

template <class T>
inline HalfBits encode_vector(Vector<float> v) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<T, Float16>)
    return bit_cast<HalfBits>(_mm512_maskz_cvtps_ph(0xffff, v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__F16C__) && DHD_VECTOR_BYTES == 32
  if constexpr (std::is_same_v<T, Float16>)
    return bit_cast<HalfBits>(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#endif
  return __builtin_convertvector(T::template encode<Vector<uint32_t>>(v), HalfBits);
}

template <class T>
inline void store_vector(T* to, Vector<RealOf<T>> v) {
  if constexpr (std::is_floating_point_v<T>) {
    memcpy(to, &v, sizeof(v));
  } else {
    const HalfBits bits = encode_vector<T>(v);
    memcpy(to, &bits, sizeof(bits));
  }
}

// These move the first `count` 32-bit words of a vector. Masks spare them a call, which would cost the kernel
// around them its registers.
#if defined(__AVX512BW__)
inline Vector<int32_t> load_words(const void* from, int count) {
  return Vector<int32_t>(_mm512_maskz_loadu_epi32((1u << count) - 1, from));
}
inline void store_words(void* to, int count, Vector<int32_t> v) {
  _mm512_mask_storeu_epi32(to, (1u << count) - 1, __m512i(v));
}
#elif defined(__F16C__) && DHD_VECTOR_BYTES == 32
inline Vector<int32_t> load_words(const void* from, int count) {
  const auto mask = __m256i(lane_numbers<int32_t>() < count);
  return Vector<int32_t>(_mm256_maskload_epi32(static_cast<const int*>(from), mask));
}
inline void store_words(void* to, int count, Vector<int32_t> v) {
  _mm256_maskstore_epi32(static_cast<int*>(to), __m256i(lane_numbers<int32_t>() < count), __m256i(v));
}
#else
inline Vector<int32_t> load_words(const void* from, int count) {
  Vector<int32_t> v = {};
  memcpy(&v, from, count * sizeof(int32_t));
  return v;
}
inline void store_words(void* to, int count, Vector<int32_t> v) { memcpy(to, &v, count * sizeof(int32_t)); }
#endif

// These take fewer elements than a vector has.
template <class T>
inline Vector<RealOf<T>> load_first(const T* from, int count) {
  if constexpr (std::is_floating_point_v<T>) {
    return Vector<T>(load_words(from, count * (sizeof(T) / 4)));
  } else {
    T buffer[kLanes<float>] = {};
    memcpy(buffer, from, count * sizeof(T));
    return load_vector(buffer);
  }
}

template <class T>
inline void store_first(T* to, int count, Vector<RealOf<T>> v) {
  if constexpr (std::is_floating_point_v<T>) {
    store_words(to, count * (sizeof(T) / 4), Vector<int32_t>(v));
  } else {
    const HalfBits bits = encode_vector<T>(v);
    memcpy(to, &bits, count * sizeof(T));
  }
}

}  // namespace dhd::DHD_TARGET
