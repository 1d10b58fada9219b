#include "cpu/integer_linear.h"

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <string>
#include <vector>

namespace py = pybind11;

namespace {

using Floats = py::array_t<float, py::array::c_style>;

// With torch's names for the instruction sets. The conditions match the flags in CMakeLists.txt.
std::map<std::string, const dhd::IntegerKernels*> builds() {
  std::map<std::string, const dhd::IntegerKernels*> found;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return found;
  found["AVX2 int8"] = &dhd::avx2_int8::kIntegerKernels;
  found["AVX2 int16"] = &dhd::avx2_int16::kIntegerKernels;
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    found["AVX512 int8"] = &dhd::vnni_int8::kIntegerKernels;
    found["AVX512 int16"] = &dhd::vnni_int16::kIntegerKernels;
  }
  return found;
}

bool suits(py::ssize_t outputs, py::ssize_t inputs) {
  return outputs > 0 && inputs > 0 && outputs % dhd::kOutputBlock == 0 && inputs % dhd::kRotatedBlock == 0;
}

// A vector that straddles two cache lines takes twice as long to load.
struct alignas(64) CacheLine {
  int32_t words[16];
};

class Layer {
 public:
  Layer(const Floats& weights, const std::string& kind, int threads) : kernels_(*builds().at(kind)) {
    if (weights.ndim() != 2 || !suits(weights.shape(0), weights.shape(1))) {
      throw py::value_error("the weights have the wrong shape");
    }
    words_.resize(weights.nbytes() / kernels_.per_word / sizeof(CacheLine));
    offsets_.resize(weights.size() / dhd::kRun);
    scales_.resize(weights.shape(0));
    layer_ = {words_[0].words, offsets_.data(), scales_.data(), weights.shape(0), weights.shape(1)};
    const py::gil_scoped_release unlocked;
    kernels_.pack(weights.data(), layer_, threads);
  }
  Layer(const Layer&) = delete;

  void apply(const Floats& rows, const Floats& bias, Floats out, int threads) const {
    if (rows.ndim() != 2 || rows.shape(1) != layer_.inputs || bias.size() != layer_.outputs ||
        out.size() != rows.shape(0) * layer_.outputs) {
      throw py::value_error("the arrays do not fit the layer");
    }
    float* results = out.mutable_data();
    const py::gil_scoped_release unlocked;
    kernels_.apply(layer_, bias.data(), rows.data(), results, rows.shape(0), threads);
  }

 private:
  const dhd::IntegerKernels& kernels_;
  std::vector<CacheLine> words_;
  std::vector<int32_t> offsets_;
  std::vector<float> scales_;
  dhd::IntegerLayer layer_;
};

}  // namespace

PYBIND11_MODULE(_integer_linear, module) {
  module.doc() = "A linear layer in integers. csrc/cpu/integer_linear.h describes it.";
  module.def("kinds", [] {
    py::list names;
    for (const auto& build : builds()) names.append(build.first);
    return names;
  });
  module.def("suits", &suits);
  py::class_<Layer>(module, "Layer")
      .def(py::init<const Floats&, const std::string&, int>())
      .def("apply", &Layer::apply, py::arg("rows"), py::arg("bias"), py::arg("out").noconvert(),
           py::arg("threads"));
}
