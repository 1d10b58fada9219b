#include "cpu/distort.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "cpu/parallel.h"

namespace dhd {
namespace {

// A pixel's three channels in one vector, whose fourth lane is unused.
using Rgb = float __attribute__((vector_size(16)));

Rgb load(const float* channels) { return Rgb{channels[0], channels[1], channels[2], 0}; }

// The same in one instruction, from an array that has a spare entry at its end.
Rgb load_padded(const float* channels) {
  Rgb pixel;
  std::memcpy(&pixel, channels, sizeof(pixel));
  return pixel;
}

template <class T>
T lerp(T from, T to, float part) {
  return from + (to - from) * part;
}

// A position held within [0, nodes - 1], as a node and the part of the way to the next. NaN goes to 0.
// At the last node that part is 0, so any finite padding can stand for the next.
struct Between {
  int low = 0;
  float part = 0;

  Between() = default;
  Between(float position, int nodes) {
    position = std::min(std::max(0.0f, position), float(nodes - 1));
    low = std::min(int(position), nodes - 1);
    part = position - float(low);
  }
};

// Where a pixel lies in the grid of lights.
Between in_grid(const Distortion& job, int64_t pixel, int64_t side) {
  const float stretch = float(job.grid - 1) / float(std::max<int64_t>(side - 1, 1));
  return {float(pixel) * stretch, int(job.grid)};
}

// `across` and `along` are scratch space. Filling them in a loop of its own lets the compiler use vectors.
void warp_row(const Distortion& job, int64_t image, int64_t y, const float* pixels, Between* across,
              Between* along, Rgb* row) {
  const int columns = int(job.width), lines = int(job.height);
  const float width = float(columns), height = float(lines);
  const float* warp = job.warps + image * 6;
  // The input position of the row's first pixel centre, and its step, in pixels.
  const float u = 1 / width - 1, v = (2 * float(y) + 1) / height - 1;
  const float left = ((warp[0] * u + warp[1] * v + warp[2] + 1) * width - 1) / 2;
  const float top = ((warp[3] * u + warp[4] * v + warp[5] + 1) * height - 1) / 2;
  const float right = warp[0], down = warp[3] * height / width;
  for (int x = 0; x < columns; ++x) {
    across[x] = {left + right * float(x), columns};
    along[x] = {top + down * float(x), lines};
  }
  const int64_t stride = 3 * job.width;
  for (int x = 0; x < columns; ++x) {
    const auto sample = [&](const float* at) {
      return lerp(load_padded(at), load_padded(at + 3), across[x].part);
    };
    const float* corner = pixels + along[x].low * stride + int64_t{3} * across[x].low;
    row[x] = lerp(sample(corner), sample(corner + stride), along[x].part);
  }
}

// `light` is scratch space for the row's gain and offset at each column of the grid.
void recolour_row(const Distortion& job, int64_t image, int64_t y, const Between* columns, Rgb* row,
                  float* light) {
  const Between along = in_grid(job, y, job.height);
  const int64_t stride = 6 * job.grid;
  const float* above = job.lights + (image * job.grid + along.low) * stride;
  const float* below = along.low + 1 < job.grid ? above + stride : above;
  for (int64_t entry = 0; entry < stride; ++entry)
    light[entry] = lerp(above[entry], below[entry], along.part);
  const Rgb fold = load(job.folds + image * 3), black{}, white = black + 255;
  for (int64_t x = 0; x < job.width; ++x) {
    const auto sample = [&](const float* at) {
      return lerp(load_padded(at), load_padded(at + 6), columns[x].part);
    };
    const float* node = light + int64_t{6} * columns[x].low;
    Rgb pixel = row[x] * sample(node) + sample(node + 3);
    pixel = pixel < black ? black : pixel;
    pixel = pixel > white ? white : pixel;
    row[x] = pixel > fold ? 2 * fold - pixel : pixel;
  }
}

void erase_row(const Distortion& job, int64_t image, int64_t y, Rgb* row) {
  const float* box = job.boxes + image * 7;
  const auto inside = [](int64_t pixel, int64_t side, const float* ends) {
    const float centre = (float(pixel) + 0.5f) / float(side);
    return ends[0] < centre && centre < ends[1];
  };
  if (!inside(y, job.height, box)) return;
  for (int64_t x = 0; x < job.width; ++x) {
    if (inside(x, job.width, box + 2)) row[x] = load(box + 4);
  }
}

}  // namespace

void distort(const Distortion& job, int threads) {
  constexpr int64_t kCostOfPixel = 8;
  parallel_for(job.count * job.height, job.width * kCostOfPixel, threads, [&](int64_t begin, int64_t end) {
    const int64_t entries = job.height * job.width * 3;
    // Padded with a further line or node, and the spare entry.
    std::vector<float> pixels(entries + 3 * (job.width + 1) + 1), light(6 * (job.grid + 1) + 1);
    std::vector<Between> across(job.width), along(job.width), grid_columns;
    for (int64_t x = 0; job.lights && x < job.width; ++x) grid_columns.push_back(in_grid(job, x, job.width));
    std::vector<Rgb> row(job.width);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t image = line / job.height, y = line % job.height;
      if (line == begin || y == 0) {
        // Each pixel is sampled about four times, so it is widened to floats once.
        std::copy_n(job.images + image * entries, entries, pixels.begin());
      }
      warp_row(job, image, y, pixels.data(), across.data(), along.data(), row.data());
      if (job.lights) {
        recolour_row(job, image, y, grid_columns.data(), row.data(), light.data());
        erase_row(job, image, y, row.data());
      }
      float* out = job.out + line * job.width * 3;
      for (int64_t x = 0; x < job.width; ++x) std::memcpy(out + x * 3, &row[x], 3 * sizeof(float));
    }
  });
}

}  // namespace dhd
