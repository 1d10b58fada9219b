#include "cpu/distort.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "cpu/parallel.h"

namespace dhd {
namespace {

// A pixel's three channels in one vector, whose fourth lane is unused.
using Rgb = float __attribute__((vector_size(16)));

template <class T>
Rgb load(const T* channels) {
  return Rgb{float(channels[0]), float(channels[1]), float(channels[2]), 0};
}

Rgb lerp(Rgb from, Rgb to, float part) { return from + (to - from) * part; }

// The two nodes on either side of a position, which is held within [0, nodes - 1]. NaN goes to 0.
struct Between {
  int64_t low, high;
  float part;

  Between(float position, int64_t nodes) {
    position = std::min(std::max(0.0f, position), float(nodes - 1));
    low = std::min(int64_t(position), nodes - 1);
    high = std::min(low + 1, nodes - 1);
    part = position - float(low);
  }
};

void warp_row(const Distortion& job, int64_t image, int64_t y, const Rgb* pixels, Rgb* row) {
  const float width = float(job.width), height = float(job.height);
  const float* warp = job.warps + image * 6;
  // The input position of the row's first pixel centre, and its step, in pixels.
  const float u = 1 / width - 1, v = (2 * float(y) + 1) / height - 1;
  const float left = ((warp[0] * u + warp[1] * v + warp[2] + 1) * width - 1) / 2;
  const float top = ((warp[3] * u + warp[4] * v + warp[5] + 1) * height - 1) / 2;
  const float right = warp[0], down = warp[3] * height / width;
  for (int64_t x = 0; x < job.width; ++x) {
    const Between across(left + right * float(x), job.width), along(top + down * float(x), job.height);
    const auto sample = [&](int64_t line) {
      const Rgb* start = pixels + line * job.width;
      return lerp(start[across.low], start[across.high], across.part);
    };
    row[x] = lerp(sample(along.low), sample(along.high), along.part);
  }
}

// `light` is scratch space for the row's gain and offset at each column of the grid.
void recolour_row(const Distortion& job, int64_t image, int64_t y, Rgb* row, Rgb* light) {
  const auto stretch = [&](int64_t side) {
    return float(job.grid - 1) / float(std::max<int64_t>(side - 1, 1));
  };
  const Between along(float(y) * stretch(job.height), job.grid);
  const float* grid = job.lights + image * job.grid * job.grid * 6;
  for (int64_t entry = 0; entry < 2 * job.grid; ++entry) {
    const auto at = [&](int64_t line) { return load(grid + line * job.grid * 6 + entry * 3); };
    light[entry] = lerp(at(along.low), at(along.high), along.part);
  }
  const Rgb fold = load(job.folds + image * 3), black{}, white = black + 255;
  const float step = stretch(job.width);
  for (int64_t x = 0; x < job.width; ++x) {
    const Between across(float(x) * step, job.grid);
    const Rgb *low = light + 2 * across.low, *high = light + 2 * across.high;
    Rgb pixel = row[x] * lerp(low[0], high[0], across.part) + lerp(low[1], high[1], across.part);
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
    const int64_t area = job.height * job.width;
    std::vector<Rgb> pixels(area), row(job.width), light(2 * job.grid);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t image = line / job.height, y = line % job.height;
      if (line == begin || y == 0) {
        // Each pixel is sampled about four times, so it is widened to floats once.
        for (int64_t at = 0; at < area; ++at) pixels[at] = load(job.images + (image * area + at) * 3);
      }
      warp_row(job, image, y, pixels.data(), row.data());
      if (job.lights) {
        recolour_row(job, image, y, row.data(), light.data());
        erase_row(job, image, y, row.data());
      }
      float* out = job.out + line * job.width * 3;
      for (int64_t x = 0; x < job.width; ++x) std::memcpy(out + x * 3, &row[x], 3 * sizeof(float));
    }
  });
}

}  // namespace dhd
