// Compiled for AVX-512 with VNNI in bytes and in 16-bit integers, and for AVX2, where bytes would saturate,
// in the latter alone.
#include "cpu/integer_linear.h"

#include <immintrin.h>

#include <cmath>
#include <cstring>

#include "cpu/parallel.h"

namespace dhd::DHD_TARGET {
namespace {

using Level = DHD_LEVEL;
constexpr bool kBytes = sizeof(Level) == 1;
// The instruction for bytes takes one side unsigned, so inputs are raised by this, and `offsets` takes it out
// again.
constexpr int kRaise = kBytes ? 128 : 0;

// A tile of sums fills most of the registers.
#ifdef __AVX512VNNI__
constexpr int kLanes = 16, kTileRows = 6, kTileVectors = 4;
#else
constexpr int kLanes = 8, kTileRows = 6, kTileVectors = 2;
#endif

typedef float Floats __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
typedef int32_t Integers __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

constexpr int kPerWord = 4 / sizeof(Level), kTileColumns = kTileVectors * kLanes;
constexpr int kBlockVectors = kRotatedBlock / kLanes;
// These rows are rounded together, and stay in the cache while all the weights go by.
constexpr int kRowsAtOnce = 16 * kTileRows;

#ifdef __AVX512VNNI__
inline Integers add_products(Integers sums, int32_t inputs, Integers weights) {
  const __m512i start = __m512i(sums), left = _mm512_set1_epi32(inputs), right = __m512i(weights);
  return Integers(kBytes ? _mm512_dpbusd_epi32(start, left, right) : _mm512_dpwssd_epi32(start, left, right));
}

inline Floats permute(Floats values, Integers lanes) {
  return _mm512_maskz_permutexvar_ps(-1, __m512i(lanes), values);
}

inline void store_low_bits(Integers values, Level* levels) {
  if (kBytes) {
    _mm512_mask_cvtepi32_storeu_epi8(levels, -1, __m512i(values));
  } else {
    _mm512_mask_cvtepi32_storeu_epi16(levels, -1, __m512i(values));
  }
}
#else
inline Integers add_products(Integers sums, int32_t inputs, Integers weights) {
  return sums + Integers(_mm256_madd_epi16(_mm256_set1_epi32(inputs), __m256i(weights)));
}

inline Floats permute(Floats values, Integers lanes) {
  return _mm256_permutevar8x32_ps(values, __m256i(lanes));
}

inline void store_low_bits(Integers values, Level* levels) {
  const __m256i low = __m256i(values & 0xFFFF);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(levels),
                   _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}
#endif

// As high as it can be with no sum that overflows.
inline float top_level(int64_t inputs) { return kBytes ? 127 : int(sqrt(double(INT32_MAX / inputs))); }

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

// Writes a row, rotated and rounded, into `words`, and returns the size of a level. `rotated` is scratch.
float round_row(const float* row, int64_t inputs, int raise, float* rotated, int32_t* words) {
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
  const float step = peak / top_level(inputs), inverse = step > 1e-30f ? 1 / step : 0;
  // Adding 1.5 * 2^23 rounds to the nearest integer, and leaves that in the low bits.
  const float rounder = 12582912.0f + raise;
  for (int64_t at = 0; at < inputs / kLanes; ++at) {
    const Floats shifted = reinterpret_cast<const Floats*>(rotated)[at] * inverse + rounder;
    store_low_bits(Integers(shifted), reinterpret_cast<Level*>(words) + at * kLanes);
  }
  return step;
}

void pack(const float* weights, const IntegerLayer& layer, int threads) {
  const int64_t depth = layer.inputs / kPerWord;
  parallel_for(layer.outputs / kTileColumns, kTileColumns * layer.inputs, threads,
               [&](int64_t begin, int64_t end) {
                 const Scratch<float> rotated(layer.inputs);
                 const Scratch<int32_t> words(depth);
                 for (int64_t output = begin * kTileColumns; output < end * kTileColumns; ++output) {
                   const float step =
                       round_row(weights + output * layer.inputs, layer.inputs, 0, rotated.data, words.data);
                   layer.scales[output] = step / kRotatedBlock;
                   int32_t* column =
                       layer.words + output / kTileColumns * kTileColumns * depth + output % kTileColumns;
                   int32_t total = 0;
                   for (int64_t at = 0; at < depth; ++at) {
                     column[at * kTileColumns] = words.data[at];
                     Level levels[kPerWord];
                     std::memcpy(levels, words.data + at, sizeof levels);
                     for (const Level level : levels) total += level;
                   }
                   layer.offsets[output] = -kRaise * total;
                 }
               });
}

using Tile = Integers[kTileRows][kTileVectors];

// Not inlined, so that nothing else competes for the registers.
__attribute__((noinline)) void multiply(const int32_t* rows, const Integers* columns, const Integers* offsets,
                                        int64_t depth, Tile& result) {
  Integers sums[kTileRows * kTileVectors];
#pragma GCC unroll 32
  for (int at = 0; at < kTileRows * kTileVectors; ++at) sums[at] = offsets[at % kTileVectors];
  const int32_t* const last = rows + depth;
  do {
#pragma GCC unroll 32
    for (int at = 0; at < kTileRows * kTileVectors; ++at) {
      sums[at] = add_products(sums[at], rows[at / kTileVectors * depth], columns[at % kTileVectors]);
      // Or GCC forms all the products first, and spills them.
      asm("" : "+v"(sums[at]));
    }
    columns += kTileVectors;
  } while (++rows < last);
#pragma GCC unroll 32
  for (int at = 0; at < kTileRows * kTileVectors; ++at)
    result[at / kTileVectors][at % kTileVectors] = sums[at];
}

// At most kRowsAtOnce rounded rows times all the weights.
void apply_rounded(const IntegerLayer& layer, const float* bias, const int32_t* words, const float* steps,
                   float* out, int64_t rows) {
  const int64_t depth = layer.inputs / kPerWord;
  for (int64_t column = 0; column < layer.outputs; column += kTileColumns) {
    const auto* scales = reinterpret_cast<const Floats*>(layer.scales + column);
    const auto* shifts = reinterpret_cast<const Floats*>(bias + column);
    for (int64_t first = 0; first < rows; first += kTileRows) {
      Tile sums;
      multiply(words + first * depth, reinterpret_cast<const Integers*>(layer.words + column * depth),
               reinterpret_cast<const Integers*>(layer.offsets + column), depth, sums);
      for (int64_t row = first; row < first + kTileRows && row < rows; ++row) {
        auto* results = reinterpret_cast<Floats*>(out + row * layer.outputs + column);
        for (int at = 0; at < kTileVectors; ++at) {
          const Floats sum = __builtin_convertvector(sums[row - first][at], Floats);
          results[at] = sum * (scales[at] * steps[row]) + shifts[at];
        }
      }
    }
  }
}

void apply(const IntegerLayer& layer, const float* bias, const float* in, float* out, int64_t rows,
           int threads) {
  const int64_t depth = layer.inputs / kPerWord;
  parallel_for(rows, layer.inputs * layer.outputs, threads, [&](int64_t begin, int64_t end) {
    const Scratch<float> rotated(layer.inputs);
    const Scratch<int32_t> words(kRowsAtOnce * depth);
    float steps[kRowsAtOnce];
    for (int64_t first = begin; first < end; first += kRowsAtOnce) {
      const int64_t count = end - first < kRowsAtOnce ? end - first : kRowsAtOnce;
      for (int64_t row = 0; row < count; ++row) {
        const float* values = in + (first + row) * layer.inputs;
        steps[row] = round_row(values, layer.inputs, kRaise, rotated.data, words.data + row * depth);
      }
      apply_rounded(layer, bias, words.data, steps, out + first * layer.outputs, count);
    }
  });
}

}  // namespace

const IntegerKernels kIntegerKernels{kPerWord, &pack, &apply};

}  // namespace dhd::DHD_TARGET
