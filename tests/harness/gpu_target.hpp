#pragma once

#include "harness/target.hpp"

namespace tilemul::test {

// The first GPU: as it is for "cuda", and without wgmma and clusters for "cuda_baseline".
Target gpu_target(const std::string& name);

}  // namespace tilemul::test
