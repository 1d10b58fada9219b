#pragma once

#include "common/call.h"

namespace dhd::cuda {

// Both make `device` current and leave it so; the caller holds torch's device guard.

// Whether the driver can run this build's kernels on `device`.
bool supports(int device);

// Queues the call on `stream` without waiting or allocating. Throws std::runtime_error if CUDA refuses it.
bool run_loss(const Call& call, int device, void* stream);

}  // namespace dhd::cuda
