#include "common/op.h"

#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "common/threads.h"

namespace toothops {
namespace {

void* current_stream(int32_t device) {
  // Looked up at run time: the symbol lives in libtorch_cuda.so, which CPU builds of torch lack.
  using Getter = int32_t (*)(int32_t, void**);
  static const Getter getter = [] {
    void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<Getter>(library ? dlsym(library, "aoti_torch_get_current_cuda_stream") : nullptr);
  }();
  void* stream = nullptr;
  STD_TORCH_CHECK(getter && getter(device, &stream) == 0, "toothops: torch did not give its current CUDA stream");
  return stream;
}

// The stable interface drops torch's own exception. Tools that retry with a smaller batch look for these words.
[[noreturn]] void out_of_memory(const Tensor& anchor, Shape shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  throw std::runtime_error("toothops: torch could not allocate a tensor of shape (" + sizes + "). Most likely " +
                           (anchor.is_cuda() ? "CUDA" : "the CPU") + " is out of memory.");
}

}  // namespace

const void* Call::read_bytes(const Tensor& tensor, Shape shape) {
  const auto sizes = tensor.sizes();
  STD_TORCH_CHECK(std::equal(sizes.begin(), sizes.end(), shape.begin(), shape.end()),
                  "toothops: an argument has the wrong shape");
  STD_TORCH_CHECK(tensor.device() == anchor_.device(), "toothops: the arguments are on different devices");
  // Torch gives an empty tensor a null address, which to a kernel would mean that the argument is absent.
  alignas(16) static const char nothing[16] = {};
  if (tensor.numel() == 0) return nothing;
  if (tensor.is_contiguous()) return tensor.const_data_ptr();
  try {
    return kept_.emplace_back(torch::stable::contiguous(tensor)).const_data_ptr();
  } catch (const std::runtime_error&) {
    out_of_memory(anchor_, shape);
  }
}

// Not torch::stable::new_empty, which looks its op up by name on every call.
Tensor Call::allocate(Shape shape, int32_t dtype) const {
  std::vector<int64_t> strides(shape.size());
  uint64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= std::max<int64_t>(shape[axis], 1)) strides[axis] = stride;
  const int32_t device = anchor_.is_cuda() ? aoti_torch_device_type_cuda() : aoti_torch_device_type_cpu();
  AtenTensorHandle handle = nullptr;
  const AOTITorchError status = aoti_torch_empty_strided(shape.size(), shape.data(), strides.data(), dtype, device,
                                                         anchor_.get_device_index(), &handle);
  if (status != AOTI_TORCH_SUCCESS) out_of_memory(anchor_, shape);
  return Tensor(handle);
}

CudaContext Call::cuda_context(bool deterministic) {
  const auto allocate_scratch = [](void* owner, size_t bytes) {
    Call& call = *static_cast<Call*>(owner);
    const int64_t size = bytes;
    return call.kept_.emplace_back(call.allocate({size}, aoti_torch_dtype_uint8())).mutable_data_ptr();
  };
  return {anchor_.is_cuda() ? current_stream(anchor_.get_device_index()) : nullptr, deterministic, allocate_scratch,
          this};
}

int thread_count() { return torch::stable::get_num_threads(); }

void run_on_threads(int count, void (*body)(const void*, int), const void* closure) {
  torch::stable::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t thread = begin; thread < end; ++thread) body(closure, thread);
  });
}

}  // namespace toothops
