// Compiled once for AVX-512 with VNNI, and once for AVX2. Each multiplies twice as many 16-bit integers at
// once as it does floats.
#include "cpu/integer_linear.h"

#include <immintrin.h>

#include <cmath>
#include <cstring>

#include "cpu/parallel.h"

namespace dhd::DHD_TARGET {
namespace {

// A tile of sums fills most of the registers.
#ifdef __AVX512VNNI__
constexpr int kLanes = 16, kTileRows = 12;
#else
constexpr int kLanes = 8, kTileRows = 6;
#endif
constexpr int kTileVectors = 2, kTileColumns = kTileVectors * kLanes;
constexpr int kBlockVectors = kRotatedBlock / kLanes, kBlockPairs = kRotatedBlock / 2;
// These rows are rounded together, and stay in the cache while all the weights go by.
constexpr int kRowsAtOnce = 96;

typedef float Floats __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
typedef int32_t Integers __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

#ifdef __AVX512VNNI__
// GCC copies each sum to and fro around the intrinsic.
inline void add_products(Integers& sums, int32_t inputs, Integers weights) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(_mm512_set1_epi32(inputs)), "v"(weights));
}

inline Floats permute(Floats values, Integers lanes) {
  return _mm512_maskz_permutexvar_ps(-1, __m512i(lanes), values);
}

inline void store_low_halves(Integers values, int32_t* pairs) {
  _mm512_mask_cvtepi32_storeu_epi16(pairs, -1, __m512i(values));
}
#else
inline void add_products(Integers& sums, int32_t inputs, Integers weights) {
  sums += Integers(_mm256_madd_epi16(_mm256_set1_epi32(inputs), __m256i(weights)));
  asm("" : "+x"(sums));  // Or GCC forms all the products first, and spills them.
}

inline Floats permute(Floats values, Integers lanes) {
  return _mm256_permutevar8x32_ps(values, __m256i(lanes));
}

inline void store_low_halves(Integers values, int32_t* pairs) {
  const __m256i low = __m256i(values & 0xFFFF);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(pairs),
                   _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}
#endif

// Not std::vector, whose code the linker could take from the build for another instruction set.
template <class T>
struct Scratch {
  explicit Scratch(int64_t count) : data(new T[count]()) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { delete[] data; }
  T* const data;
};

// Fixed and irregular. Without them, a block whose entries are alike would turn into one large entry.
struct Signs {
  float values[kRotatedBlock] = {};
  constexpr Signs() {
    uint32_t state = 1;
    for (float& value : values) value = (state = state * 1664525 + 1013904223) >> 31 ? 1 : -1;
  }
};
constexpr Signs kSigns;
constexpr int32_t kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

// The Walsh-Hadamard transform of one block, which lengthens it by the root of its size.
inline void rotate(const float* in, Floats (&block)[kBlockVectors]) {
  const Integers lanes = *reinterpret_cast<const Integers*>(kLaneNumbers);
#pragma GCC unroll 16
  for (int at = 0; at < kBlockVectors; ++at) {
    Floats vector =
        reinterpret_cast<const Floats*>(in)[at] * reinterpret_cast<const Floats*>(kSigns.values)[at];
#pragma GCC unroll 4
    for (int gap = 1; gap < kLanes; gap *= 2) {
      vector = permute(vector, lanes ^ gap) + (lanes & gap ? Floats{} - 1 : Floats{} + 1) * vector;
    }
    block[at] = vector;
  }
#pragma GCC unroll 4
  for (int gap = 1; gap < kBlockVectors; gap *= 2) {
#pragma GCC unroll 16
    for (int at = 0; at < kBlockVectors; ++at) {
      if (at & gap) continue;
      const Floats first = block[at], second = block[at + gap];
      block[at] = first + second;
      block[at + gap] = first - second;
    }
  }
}

// Writes a row, rotated and rounded, into `pairs` with its blocks `stride` apart, and returns the size of a
// level. `rotated` is scratch.
float round_row(const float* row, int64_t inputs, float* rotated, int32_t* pairs, int stride) {
  // Magnitudes compare as their bits do, and so a NaN is the largest and reaches the result.
  Integers largest = {};
  for (int64_t start = 0; start < inputs; start += kRotatedBlock) {
    Floats block[kBlockVectors];
    rotate(row + start, block);
#pragma GCC unroll 16
    for (int at = 0; at < kBlockVectors; ++at) {
      reinterpret_cast<Floats*>(rotated + start)[at] = block[at];
      const Integers magnitude = Integers(block[at]) & INT32_MAX;
      largest = magnitude > largest ? magnitude : largest;
    }
  }
  int32_t bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits = largest[lane] > bits ? largest[lane] : bits;
  float peak;
  std::memcpy(&peak, &bits, sizeof peak);
  // The top level is as high as it can be with no sum that overflows.
  const float step = peak / int(sqrt(double(INT32_MAX / inputs))), inverse = step > 1e-30f ? 1 / step : 0;
  for (int64_t block = 0; block < inputs / kRotatedBlock; ++block) {
    const auto* values = reinterpret_cast<const Floats*>(rotated + block * kRotatedBlock);
    for (int at = 0; at < kBlockVectors; ++at) {
      // Adding 1.5 * 2^23 rounds to the nearest integer, and leaves that in the low bits.
      store_low_halves(Integers(values[at] * inverse + 12582912.0f),
                       pairs + block * stride + at * kLanes / 2);
    }
  }
  return step;
}

void pack(const float* weights, const IntegerLayer& layer, int threads) {
  const int64_t depth = layer.inputs / 2;
  parallel_for(layer.outputs / kTileColumns, kTileColumns * layer.inputs, threads,
               [&](int64_t begin, int64_t end) {
                 const Scratch<float> rotated(layer.inputs);
                 const Scratch<int32_t> pairs(depth);
                 for (int64_t output = begin * kTileColumns; output < end * kTileColumns; ++output) {
                   const float* row = weights + output * layer.inputs;
                   layer.scales[output] =
                       round_row(row, layer.inputs, rotated.data, pairs.data, kBlockPairs) / kRotatedBlock;
                   int32_t* column =
                       layer.pairs + output / kTileColumns * kTileColumns * depth + output % kTileColumns;
                   for (int64_t at = 0; at < depth; ++at) column[at * kTileColumns] = pairs.data[at];
                 }
               });
}

using Tile = Integers[kTileRows * kTileVectors];

// `rows` is [blocks, kTileRows, kBlockPairs]. Not inlined, so that nothing else competes for the registers.
__attribute__((noinline)) void multiply(const int32_t* rows, const Integers* columns, int64_t blocks,
                                        Tile& result) {
  Tile sums = {};
  for (; blocks > 0; --blocks, rows += kTileRows * kBlockPairs) {
    for (int pair = 0; pair < kBlockPairs; ++pair, columns += kTileVectors) {
#pragma GCC unroll 32
      for (int at = 0; at < kTileRows * kTileVectors; ++at) {
        add_products(sums[at], rows[at / kTileVectors * kBlockPairs + pair], columns[at % kTileVectors]);
      }
    }
  }
#pragma GCC unroll 32
  for (int at = 0; at < kTileRows * kTileVectors; ++at) result[at] = sums[at];
}

// At most kRowsAtOnce rounded rows times all the weights.
void apply_rounded(const IntegerLayer& layer, const float* bias, const int32_t* pairs, const float* steps,
                   float* out, int64_t rows) {
  const int64_t depth = layer.inputs / 2;
  for (int64_t column = 0; column < layer.outputs; column += kTileColumns) {
    const auto* weights = reinterpret_cast<const Integers*>(layer.pairs + column * depth);
    const auto* scales = reinterpret_cast<const Floats*>(layer.scales + column);
    const auto* shifts = reinterpret_cast<const Floats*>(bias + column);
    for (int64_t first = 0; first < rows; first += kTileRows) {
      const int64_t count = rows - first < kTileRows ? rows - first : kTileRows;
      // The rows lie too far apart for the processor to foresee these writes.
      for (int64_t row = first; row < first + count; ++row) {
        for (int at = 0; at < kTileColumns; at += 16)
          __builtin_prefetch(out + row * layer.outputs + column + at);
      }
      Tile sums;
      multiply(pairs + first * depth, weights, layer.inputs / kRotatedBlock, sums);
      for (int64_t row = 0; row < count; ++row) {
        auto* results = reinterpret_cast<Floats*>(out + (first + row) * layer.outputs + column);
        for (int at = 0; at < kTileVectors; ++at) {
          const Floats sum = __builtin_convertvector(sums[row * kTileVectors + at], Floats);
          results[at] = sum * (scales[at] * steps[first + row]) + shifts[at];
        }
      }
    }
  }
}

void apply(const IntegerLayer& layer, const float* bias, const float* in, float* out, int64_t rows,
           int threads) {
  const int64_t depth = layer.inputs / 2;
  parallel_for(rows, layer.inputs * layer.outputs, threads, [&](int64_t begin, int64_t end) {
    const Scratch<float> rotated(layer.inputs);
    const Scratch<int32_t> pairs(kRowsAtOnce * depth);
    float steps[kRowsAtOnce];
    for (int64_t first = begin; first < end; first += kRowsAtOnce) {
      const int64_t count = end - first < kRowsAtOnce ? end - first : kRowsAtOnce;
      for (int64_t row = 0; row < count; ++row) {
        int32_t* place = pairs.data + row / kTileRows * kTileRows * depth + row % kTileRows * kBlockPairs;
        steps[row] = round_row(in + (first + row) * layer.inputs, layer.inputs, rotated.data, place,
                               kTileRows * kBlockPairs);
      }
      apply_rounded(layer, bias, pairs.data, steps, out + first * layer.outputs, count);
    }
  });
}

}  // namespace

const IntegerKernels kIntegerKernels{&pack, &apply};

}  // namespace dhd::DHD_TARGET
