// What every op's torch glue needs: checked buffers, and running a kernel on a tensor's device.
// The Python wrappers word the errors that users see. The checks here keep a direct call from reading astray.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <optional>
#include <tuple>
#include <type_traits>
#include <vector>

#include "common/kernel.h"
#include "common/nvtx_range.h"

namespace toothops {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Shape = torch::headeronly::IntHeaderOnlyArrayRef;

Isa active_isa();

template <class T>
constexpr ScalarType kDtype = torch::headeronly::CppTypeToScalarType<T>::value;

// The number by which torch's C interface knows a dtype.
template <class T>
int32_t dtype_code() {
  if constexpr (std::is_same_v<T, float>) return aoti_torch_dtype_float32();
  if constexpr (std::is_same_v<T, double>) return aoti_torch_dtype_float64();
  if constexpr (std::is_same_v<T, int32_t>) return aoti_torch_dtype_int32();
  if constexpr (std::is_same_v<T, int64_t>) return aoti_torch_dtype_int64();
  if constexpr (std::is_same_v<T, bool>) return aoti_torch_dtype_bool();
}

// One call of an op, on the device of the tensor given. It keeps contiguous copies and scratch memory alive.
class Call {
 public:
  explicit Call(const Tensor& anchor) : anchor_(anchor) {}

  const void* read_bytes(const Tensor& tensor, Shape shape);

  template <class T>
  const T* read(const Tensor& tensor, Shape shape) {
    STD_TORCH_CHECK(tensor.scalar_type() == kDtype<T>, "toothops: an argument has the wrong dtype");
    return static_cast<const T*>(read_bytes(tensor, shape));
  }

  template <class T>
  const T* read(const OptionalTensor& tensor, Shape shape) {
    return tensor ? read<T>(*tensor, shape) : nullptr;
  }

  Tensor allocate(Shape shape, int32_t dtype) const;

  template <class T>
  T* write(OptionalTensor& tensor, Shape shape) const {
    tensor = allocate(shape, dtype_code<T>());
    return static_cast<T*>(tensor->mutable_data_ptr());
  }

  // An output that is not wanted is an empty tensor to torch, and null to the kernel.
  template <class T>
  T* write_if(bool wanted, OptionalTensor& tensor, Shape shape) const {
    if (wanted) return write<T>(tensor, shape);
    write<T>(tensor, {0});
    return nullptr;
  }

  template <class Kernel>
  void run(const Kernel& kernel, bool deterministic = false) {
#if defined(TOOTHOPS_EMULATED)
    kernel.cuda(cuda_context(deterministic));
#else
#if defined(TOOTHOPS_CUDA)
    if (anchor_.is_cuda()) {
      const torch::stable::accelerator::DeviceGuard guard(anchor_.get_device_index());
      const NvtxRange range(kernel);
      return kernel.cuda(cuda_context(deterministic));
    }
#endif
    STD_TORCH_CHECK(anchor_.is_cpu(), "toothops was built without CUDA. Reinstall it with nvcc on the PATH.");
#if defined(__x86_64__)
    if (active_isa() == Isa::avx512) return kernel.template cpu<Isa::avx512>();
    if (active_isa() == Isa::avx2) return kernel.template cpu<Isa::avx2>();
#endif
    kernel.template cpu<Isa::baseline>();
#endif
  }

 private:
  CudaContext cuda_context(bool deterministic);

  const Tensor& anchor_;
  std::vector<Tensor> kept_;
};

// Calls body(T()) for the tensor's floating-point type.
template <class Body>
void for_float_type(const Tensor& tensor, const Body& body) {
  if (tensor.scalar_type() == ScalarType::Double) return body(double());
  body(float());
}

// Kernels hold the indices of points and slots in 32 bits.
inline int64_t indexable(int64_t count) {
  STD_TORCH_CHECK(count >= 0 && count < INT32_MAX, "toothops: a size is not in [0, 2^31 - 1)");
  return count;
}

}  // namespace toothops

// The same glue serves both devices; Call::run chooses.
#define TOOTHOPS_REGISTER(...) \
  STABLE_TORCH_LIBRARY_IMPL(toothops, CPU, m){__VA_ARGS__} STABLE_TORCH_LIBRARY_IMPL(toothops, CUDA, m) { __VA_ARGS__ }
