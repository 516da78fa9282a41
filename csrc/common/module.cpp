// The Python module: what the build contains, the settings that force variants, and the mesh functions, which take
// NumPy arrays. Ops register with torch instead.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "common/kernel.h"
#include "min_cut/bindings.h"

#ifndef TOOTHOPS_CUDA
#define TOOTHOPS_CUDA ""
#endif

namespace toothops {
namespace {

std::mutex settings_mutex;
std::map<std::string, int> settings;
std::set<std::string> settings_used;
std::atomic<bool> any_settings{false};

Isa best_isa() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return Isa::baseline;
  }
  const bool wide =
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return wide ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

std::map<std::string, int> exchange_settings(std::map<std::string, int> next) {
  const std::lock_guard lock(settings_mutex);
  any_settings = !next.empty();
  settings.swap(next);
  return next;
}

std::set<std::string> take_settings_used() {
  const std::lock_guard lock(settings_mutex);
  return std::exchange(settings_used, {});
}

}  // namespace

int setting(const char* name, int fallback) {
  if (!any_settings) return fallback;
  const std::lock_guard lock(settings_mutex);
  const auto found = settings.find(name);
  if (found == settings.end()) return fallback;
  settings_used.insert(name);
  return found->second;
}

Isa active_isa() {
  static const int best = static_cast<int>(best_isa());
  return static_cast<Isa>(std::clamp(setting("cpu_isa", best), 0, best));
}

}  // namespace toothops

PYBIND11_MODULE(_C, module) {
  module.attr("cuda_architectures") = TOOTHOPS_CUDA;
  module.attr("compiler") = __VERSION__;
  module.def("active_isa", [] { return static_cast<int>(toothops::active_isa()); });
  module.def("exchange_settings", &toothops::exchange_settings);
  module.def("take_settings_used", &toothops::take_settings_used);
  toothops::mesh_bindings::add_to(module);
}
