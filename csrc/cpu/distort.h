// One pass from a uint8 image to its augmented float form: warp, recolour, solarise and erase.
#pragma once

#include <cstdint>

namespace dhd {

// All arrays are contiguous, with one entry an image. Colours are on the scale 0 to 255.
struct Distortion {
  const uint8_t* images;  // [height, width, 3]
  const float* warps;     // [2, 3]: output to input coordinates, both from -1 to 1
  const float* lights;    // [grid, grid, 2, 3]: gain and offset, stretched over the image; may be null
  const float* folds;     // [3]: the level above which a channel is reflected; null if `lights` is
  const float* boxes;     // [7]: top, bottom, left, right (0 to 1) and a colour; null if `lights` is
  float* out;             // [height, width, 3]
  int64_t count, height, width, grid;
};

void distort(const Distortion& job, int threads);

}  // namespace dhd
