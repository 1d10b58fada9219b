// Classify one image with an exported model.pt, using libtorch alone: classify MODEL.pt IMAGE.ppm

#include <torch/csrc/jit/serialization/import.h>

#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>

// A binary PPM without comments, as uint8 [1, H, W, 3]. Any decoder that gives RGB bytes will do in its
// place.
at::Tensor read_ppm(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string magic;
  int64_t width = 0, height = 0, white = 0;
  file >> magic >> width >> height >> white;
  file.ignore();
  if (magic != "P6" || white != 255 || width < 1 || height < 1) {
    throw std::runtime_error(path + " is not an 8-bit binary PPM file");
  }
  at::Tensor image = at::empty({1, height, width, 3}, at::kByte);
  if (!file.read(static_cast<char*>(image.data_ptr()), image.numel())) {
    throw std::runtime_error(path + " is cut off");
  }
  return image;
}

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: classify MODEL.pt IMAGE.ppm");
  c10::InferenceMode no_gradients;
  torch::jit::ExtraFilesMap metadata{{"classes", ""}};
  torch::jit::Module model = torch::jit::load(argv[1], at::kCPU, metadata);

  auto outputs = model.forward({read_ppm(argv[2])}).toTuple();  // probabilities, features, drift
  at::Tensor probabilities = outputs->elements()[0].toTensor()[0];
  at::Tensor drift = outputs->elements()[2].toTensor()[0];

  std::cout << "{\"classes\": " << metadata["classes"]
            << ", \"index\": " << probabilities.argmax().item<int64_t>()
            << ", \"confidence\": " << probabilities.max().item<float>()
            << ", \"drift\": " << drift.item<float>() << "}\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
