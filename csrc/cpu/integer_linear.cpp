// Compiled for AVX-512 with VNNI and for AVX2, each in bytes and in 16-bit integers.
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
constexpr bool kInHalves = false;
#else
constexpr int kLanes = 8, kTileRows = 6, kTileVectors = 2;
// AVX2 adds products of bytes in the two 16-bit halves of a word, which are widened after each kRun inputs.
constexpr bool kInHalves = kBytes;
#endif

// The largest level, and the largest length of the levels that meet in one half.
struct Limits {
  float level, length;
};
// A pair of products saturates above 2^15, hence weights of 7 bits. Rounding adds under 3 to a length, so by
// Cauchy and Schwarz no half ends above (234 + 3) * (135 + 3) < 2^15. It may wrap round on the way.
constexpr Limits kInputLimits{127, 234}, kWeightLimits{kInHalves ? 64 : 127, 135};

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

inline Integers widened(Integers sums) { return sums; }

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
  const __m256i left = _mm256_set1_epi32(inputs), right = __m256i(weights);
  if (!kInHalves) return sums + Integers(_mm256_madd_epi16(left, right));
  // With the intrinsic, GCC copies every sum to change its type.
  asm("vpaddw %1, %0, %0" : "+x"(sums) : "x"(_mm256_maddubs_epi16(left, right)));
  return sums;
}

inline Integers widened(Integers halves) {
  return Integers(_mm256_madd_epi16(__m256i(halves), _mm256_set1_epi16(1)));
}

inline Floats permute(Floats values, Integers lanes) {
  return _mm256_permutevar8x32_ps(values, __m256i(lanes));
}

inline void store_low_bits(Integers values, Level* levels) {
  const __m256i low = __m256i(values & (kBytes ? 0xFF : 0xFFFF));
  const __m128i shorts = _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
  if (kBytes) {
    _mm_storel_epi64(reinterpret_cast<__m128i*>(levels), _mm_packus_epi16(shorts, shorts));
  } else {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(levels), shorts);
  }
}
#endif

// How many words are summed from one start.
inline int64_t run_words(int64_t depth) { return kInHalves ? kRun / kPerWord : depth; }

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

// The largest length of the entries that meet in one half, once they are multiplied by `scale`.
inline float longest_half(const float* row, int64_t inputs, float scale) {
  const Integers lanes = *reinterpret_cast<const Integers*>(kLaneNumbers);
  Floats longest = {};
  for (int64_t start = 0; start < inputs; start += kRun) {
    Floats squares = {};
    for (int at = 0; at < kRun / kLanes; ++at) {
      const Floats scaled = reinterpret_cast<const Floats*>(row + start)[at] * scale;
      squares += scaled * scaled;
    }
    squares += permute(squares, lanes ^ 1);
    squares += permute(squares, lanes ^ 4);
    longest = squares > longest ? squares : longest;
  }
  return sqrtf(longest[0] > longest[2] ? longest[0] : longest[2]);
}

// Writes a row, rotated and rounded, into `words`, and returns the size of a level. `rotated` is scratch.
float round_row(const float* row, int64_t inputs, Limits limits, int raise, float* rotated, int32_t* words) {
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
  // In 16 bits, the top level is as high as it can be with no sum that overflows.
  float step = peak / (kBytes ? limits.level : int(sqrt(double(INT32_MAX / inputs))));
  if (kInHalves && step > 1e-30f) {
    const float excess = longest_half(rotated, inputs, 1 / step) / limits.length;
    if (excess > 1) step *= excess;
  }
  const float inverse = step > 1e-30f ? 1 / step : 0;
  // Adding 1.5 * 2^23 rounds to the nearest integer, and leaves that in the low bits.
  const float rounder = 12582912.0f + raise;
  for (int64_t at = 0; at < inputs / kLanes; ++at) {
    const Floats shifted = reinterpret_cast<const Floats*>(rotated)[at] * inverse + rounder;
    store_low_bits(Integers(shifted), reinterpret_cast<Level*>(words) + at * kLanes);
  }
  return step;
}

// What takes the raise out of a sum over these weights, in one word or in its two halves.
int32_t start_of(const int32_t* words, int64_t count) {
  int32_t starts[2] = {};
  for (int64_t at = 0; at < count; ++at) {
    Level levels[kPerWord];
    std::memcpy(levels, words + at, sizeof levels);
    for (int place = 0; place < kPerWord; ++place) starts[2 * place / kPerWord] -= kRaise * levels[place];
  }
  return kInHalves ? uint16_t(starts[0]) | uint32_t(starts[1]) << 16 : starts[0] + starts[1];
}

void pack(const float* weights, const IntegerLayer& layer, int threads) {
  const int64_t depth = layer.inputs / kPerWord;
  parallel_for(
      layer.outputs / kTileColumns, kTileColumns * layer.inputs, threads, [&](int64_t begin, int64_t end) {
        const Scratch<float> rotated(layer.inputs);
        const Scratch<int32_t> words(depth);
        for (int64_t output = begin * kTileColumns; output < end * kTileColumns; ++output) {
          const float step = round_row(weights + output * layer.inputs, layer.inputs, kWeightLimits, 0,
                                       rotated.data, words.data);
          layer.scales[output] = step / kRotatedBlock;
          int32_t* column =
              layer.words + output / kTileColumns * kTileColumns * depth + output % kTileColumns;
          for (int64_t at = 0; at < depth; ++at) column[at * kTileColumns] = words.data[at];
          const int64_t run = run_words(depth);
          int32_t* offsets = layer.offsets + output / kTileColumns * kTileColumns * (depth / run);
          for (int64_t at = 0; at < depth / run; ++at) {
            offsets[at * kTileColumns + output % kTileColumns] = start_of(words.data + at * run, run);
          }
        }
      });
}

using Tile = Integers[kTileRows][kTileVectors];

// Not inlined, so that nothing else competes for the registers.
__attribute__((noinline)) void multiply(const int32_t* rows, const Integers* columns, const Integers* offsets,
                                        int64_t depth, Tile& result) {
  if (kInHalves) std::memset(result, 0, sizeof result);
  const int32_t* const end = rows + depth;
  do {
    Integers sums[kTileRows * kTileVectors];
#pragma GCC unroll 32
    for (int at = 0; at < kTileRows * kTileVectors; ++at) sums[at] = offsets[at % kTileVectors];
    const int32_t* const last = rows + run_words(depth);
#pragma GCC unroll 1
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
    for (int at = 0; at < kTileRows * kTileVectors; ++at) {
      Integers& total = result[at / kTileVectors][at % kTileVectors];
      total = kInHalves ? total + widened(sums[at]) : sums[at];
    }
    offsets += kTileVectors;
  } while (kInHalves && rows < end);
}

// At most kRowsAtOnce rounded rows times all the weights.
void apply_rounded(const IntegerLayer& layer, const float* bias, const int32_t* words, const float* steps,
                   float* out, int64_t rows) {
  const int64_t depth = layer.inputs / kPerWord;
  for (int64_t column = 0; column < layer.outputs; column += kTileColumns) {
    // Not `auto`, with which GCC forgets that these may be unaligned.
    const Floats* scales = reinterpret_cast<const Floats*>(layer.scales + column);
    const Floats* shifts = reinterpret_cast<const Floats*>(bias + column);
    for (int64_t first = 0; first < rows; first += kTileRows) {
      Tile sums;
      multiply(words + first * depth, reinterpret_cast<const Integers*>(layer.words + column * depth),
               reinterpret_cast<const Integers*>(layer.offsets + column * (depth / run_words(depth))), depth,
               sums);
      for (int64_t row = first; row < first + kTileRows && row < rows; ++row) {
        Floats* results = reinterpret_cast<Floats*>(out + row * layer.outputs + column);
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
        steps[row] =
            round_row(values, layer.inputs, kInputLimits, kRaise, rotated.data, words.data + row * depth);
      }
      apply_rounded(layer, bias, words.data, steps, out + first * layer.outputs, count);
    }
  });
}

}  // namespace

const IntegerKernels kIntegerKernels{kPerWord, &pack, &apply};

}  // namespace dhd::DHD_TARGET
