#pragma once

// All that the next step depends on, in one safetensors file. A kill leaves the last one whole.

#include <tilewise/tilewise.hpp>

#include <fmt/format.h>

namespace gpt2 {

using namespace tilewise;

struct Checkpoint {
  void save(int64_t steps_done) const {
    TensorMap tensors{{"steps_done", full({}, steps_done)}, {"random_state", get_rng_state()}};
    for (const auto& [name, tensor] : model.state_dict()) tensors.emplace("model." + name, tensor);
    for (const auto& [name, tensor] : optimizer.state_dict())
      tensors.emplace("optimizer." + name, tensor);
    save_safetensors(path, tensors, run);
  }

  /// Returns the steps that were done.
  int64_t resume() const {
    auto [tensors, stored] = load_safetensors(path);
    if (!tensors.contains("steps_done"))
      throw ValueError(path.string() + " is not a checkpoint of this program");
    for (const auto& [name, value] : run) {
      if (stored[name] != value) {
        throw ValueError(fmt::format(
            "{} is of a run whose {} is {}, not {}; give the same, or another checkpoint",
            path.string(), name, stored[name], value));
      }
    }
    model.load_state_dict(under("model.", tensors));
    optimizer.load_state_dict(under("optimizer.", tensors));
    set_rng_state(tensors.at("random_state"));
    return tensors.at("steps_done").item().as<int64_t>();
  }

  static TensorMap under(const std::string& prefix, const TensorMap& tensors) {
    TensorMap found;
    for (const auto& [name, tensor] : tensors) {
      if (name.starts_with(prefix)) found.emplace(name.substr(prefix.size()), tensor);
    }
    return found;
  }

  std::filesystem::path path;
  nn::Module& model;
  optim::Optimizer& optimizer;
  /// What a run that resumes must have in common with this one.
  Metadata run;
};

}  // namespace gpt2
