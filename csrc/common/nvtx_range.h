// Names an op's launches for Nsight. Without a profiler attached, a range is two calls that return at once.
#pragma once

#include <string>
#include <typeinfo>

namespace toothops {

class NvtxRange {
 public:
  // The name is the kernel struct's, such as "toothops::NeighborSearch<float>".
  template <class Kernel>
  explicit NvtxRange(const Kernel&) {
    static const std::string name = readable_name(typeid(Kernel));
    open(name.c_str());
  }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();

 private:
  static std::string readable_name(const std::type_info& type);
  static void open(const char* name);
};

}  // namespace toothops
