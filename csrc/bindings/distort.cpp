#include "cpu/distort.h"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>

namespace py = pybind11;

namespace {

using Bytes = py::array_t<uint8_t, py::array::c_style>;
using Floats = py::array_t<float, py::array::c_style | py::array::forcecast>;
using Colours = std::tuple<Floats, Floats, Floats>;

void require(const py::array& array, std::initializer_list<py::ssize_t> shape, const char* name) {
  if (!std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim())) {
    throw py::value_error(std::string(name) + " has the wrong shape");
  }
}

void distort(const Bytes& images, const Floats& warps, const std::optional<Colours>& colours,
             py::array_t<float, py::array::c_style> out, int threads) {
  const py::ssize_t count = images.shape(0), height = images.shape(1), width = images.shape(2);
  require(images, {count, height, width, 3}, "images");
  require(out, {count, height, width, 3}, "out");
  require(warps, {count, 2, 3}, "warps");
  dhd::Distortion job{images.data(),      warps.data(), nullptr, nullptr, nullptr,
                      out.mutable_data(), count,        height,  width,   0};
  if (colours) {
    const auto& [lights, folds, boxes] = *colours;
    job.grid = std::max<py::ssize_t>(lights.shape(1), 1);
    require(lights, {count, job.grid, job.grid, 2, 3}, "lights");
    require(folds, {count, 3}, "folds");
    require(boxes, {count, 7}, "boxes");
    job.lights = lights.data();
    job.folds = folds.data();
    job.boxes = boxes.data();
  }
  const py::gil_scoped_release unlocked;
  dhd::distort(job, threads);
}

}  // namespace

PYBIND11_MODULE(_distort, module) {
  module.doc() = "The fused image augmentation. csrc/cpu/distort.h describes the arrays.";
  module.def("distort", &distort, py::arg("images"), py::arg("warps"), py::arg("colours"),
             py::arg("out").noconvert(), py::arg("threads"));
}
