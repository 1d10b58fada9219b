// What Python hands to a back end. Plain data, since every instruction set's build shares it.
#pragma once

#include <cstdint>

namespace dhd {

// In the order of DTYPES in dhd_kernels/_backend.py.
enum class Dtype : int { kFloat32, kFloat64, kBFloat16, kFloat16 };

// Rows of adjacent elements, `stride` elements apart. `data` is null for an absent argument.
struct Matrix {
  const void* data;
  int64_t stride;
};

// One pass of one op. Python has checked the shapes and allocated every buffer.
struct Call {
  const char* op;
  bool backward;
  Dtype dtype;
  int rows;
  int classes;
  Matrix task;
  Matrix head;
  Matrix prior;
  int num_source;
  double gamma;
  double constant;   // eps, rho or threshold
  void* saved;       // [values a row, rows]: forward writes it and backward reads it
  void* outputs[2];  // in backward, their gradients
  void* grad_head;   // contiguous, or null when not wanted
  void* grad_prior;
  void* workspace;  // [workspace_rows, classes]
  int workspace_rows;
};

}  // namespace dhd
