// A linear layer in 16-bit integers, for a frozen backbone on an x86 processor.
//
// A transformer's activations have a few channels far larger than the rest, which would leave no levels for
// the others. So inputs and weights are both turned by one Hadamard matrix, which keeps their products and
// spreads each large entry over a block (QuaRot: Ashkboos et al., 2024). Then each row gets a scale of its
// own, so nothing is calibrated, and no image's result depends on its batch.
//
// Bytes would be faster still, but they move accuracy by over half a point where classes differ in small
// details.
#pragma once

#include <cstdint>

namespace dhd {

// `inputs` has to be a multiple of the first, and `outputs` of the second.
constexpr int64_t kRotatedBlock = 128, kOutputBlock = 32;

struct IntegerLayer {
  int32_t* pairs;  // [outputs * inputs / 2]: the rounded weights, in the order in which they are read
  float* scales;   // [outputs]
  int64_t outputs, inputs;
};

// One instruction set's build. All arrays are contiguous.
struct IntegerKernels {
  // Fills the layer's arrays from `weights` [outputs, inputs].
  void (*pack)(const float* weights, const IntegerLayer& layer, int threads);
  // `out` [rows, outputs] from `in` [rows, inputs].
  void (*apply)(const IntegerLayer& layer, const float* bias, const float* in, float* out, int64_t rows,
                int threads);
};

namespace vnni {
extern const IntegerKernels kIntegerKernels;
}
namespace avx2 {
extern const IntegerKernels kIntegerKernels;
}

}  // namespace dhd
