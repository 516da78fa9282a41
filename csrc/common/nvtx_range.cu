// Host code, but nvcc knows where the toolkit keeps NVTX. The emulator's build has no ranges.
#ifdef __CUDACC__
#include <cxxabi.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <memory>

#include "common/nvtx_range.h"

namespace toothops {

std::string NvtxRange::readable_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                    std::free);
  return name ? name.get() : type.name();
}

void NvtxRange::open(const char* name) { nvtxRangePushA(name); }

NvtxRange::~NvtxRange() { nvtxRangePop(); }

}  // namespace toothops
#endif
