// A linear layer in integers, for a frozen backbone on an x86 processor.
//
// A transformer's activations have a few channels far larger than the rest, which would leave no levels for
// the others. So inputs and weights are both turned by one Hadamard matrix, which keeps their products and
// spreads each large entry over a block (QuaRot: Ashkboos et al., 2024). Then each row gets a scale of its
// own, so nothing is calibrated, and no image's result depends on its batch.
#pragma once

#include <cstdint>

namespace dhd {

// `inputs` has to be a multiple of the first, and `outputs` of the second.
constexpr int64_t kRotatedBlock = 128, kOutputBlock = 64;
// The fewest inputs that a build sums from one start.
constexpr int64_t kRun = 64;

struct IntegerLayer {
  int32_t* words;  // [outputs * inputs / per_word]: the rounded weights, in the order in which they are read
  int32_t* offsets;  // [outputs * inputs / kRun] at most: where each sum starts
  float* scales;     // [outputs]
  int64_t outputs, inputs;
};

// One instruction set's build. All arrays are contiguous.
struct IntegerKernels {
  int per_word;  // How many integers share 32 bits
  // Fills the layer's arrays from `weights` [outputs, inputs].
  void (*pack)(const float* weights, const IntegerLayer& layer, int threads);
  // `out` [rows, outputs] from `in` [rows, inputs].
  void (*apply)(const IntegerLayer& layer, const float* bias, const float* in, float* out, int64_t rows,
                int threads);
};

namespace vnni_int8 {
extern const IntegerKernels kIntegerKernels;
}
namespace vnni_int16 {
extern const IntegerKernels kIntegerKernels;
}
namespace avx2_int8 {
extern const IntegerKernels kIntegerKernels;
}
namespace avx2_int16 {
extern const IntegerKernels kIntegerKernels;
}

}  // namespace dhd
