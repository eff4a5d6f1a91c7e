#pragma once

// GPT-2, with the names of the published checkpoint.

#include <tilewise/tilewise.hpp>

#include <cmath>

namespace gpt2 {

using namespace tilewise;

struct Config {
  int64_t vocabulary = 256;
  int64_t context = 64;
  int64_t width = 128;
  int64_t heads = 4;
  int64_t layers = 4;
  double dropout = 0;
};

class Block : public nn::Module {
 public:
  explicit Block(const Config& config) : config_(config) {
    const int64_t width = config.width;
    const auto attn = add<Module>("attn");
    const auto mlp = add<Module>("mlp");
    ln_1_ = add<nn::LayerNorm>("ln_1", Ints{width});
    qkv_ = attn->add<nn::Linear>("c_attn", width, 3 * width);
    mix_ = attn->add<nn::Linear>("c_proj", width, width);
    ln_2_ = add<nn::LayerNorm>("ln_2", Ints{width});
    widen_ = mlp->add<nn::Linear>("c_fc", width, 4 * width);
    narrow_ = mlp->add<nn::Linear>("c_proj", 4 * width, width);
  }

  /// From (batch, length, width) to the same.
  Tensor forward(const Tensor& input) override {
    const double rate = training() ? config_.dropout : 0;
    // Splitting and joining the heads are views, in tiles too.
    Tensors heads = chunk(qkv_->forward(ln_1_->forward(input)), 3, -1);
    for (Tensor& part : heads) part = transpose(unflatten(part, -1, {config_.heads, -1}), 1, 2);
    const Tensor attended = scaled_dot_product_attention(heads[0], heads[1], heads[2], std::nullopt,
                                                         rate, /*is_causal=*/true);
    const Tensor x = input + dropout(mix_->forward(flatten(transpose(attended, 1, 2), 2)), rate);
    const Tensor hidden = gelu(widen_->forward(ln_2_->forward(x)), "tanh");
    return x + dropout(narrow_->forward(hidden), rate);
  }

 private:
  Config config_;
  std::shared_ptr<Module> ln_1_, qkv_, mix_, ln_2_, widen_, narrow_;
};

class Model : public nn::Module {
 public:
  explicit Model(const Config& config)
      : tokens_(add<nn::Embedding>("wte", config.vocabulary, config.width)),
        positions_(add<nn::Embedding>("wpe", config.context, config.width)),
        dropout_(add<nn::Dropout>("drop", config.dropout)),
        blocks_(add<nn::Sequential>("h")),
        ln_f_(add<nn::LayerNorm>("ln_f", Ints{config.width})) {
    for (int64_t i = 0; i < config.layers; ++i) blocks_->push_back(std::make_shared<Block>(config));
  }

  /// From token ids (batch, length) to (batch, length, width).
  Tensor forward(const Tensor& ids) override {
    const Tensor x = tokens_->forward(ids) + narrow(positions_->weight(), 0, 0, ids.shape()[-1]);
    return ln_f_->forward(blocks_->forward(dropout_->forward(x)));
  }

  /// The output layer shares the weights of the token table.
  Tensor logits(const Tensor& features) const { return linear(features, tokens_->weight()); }

  void initialize() {
    const NoGrad no_grad;
    // The layers that add to the residual stream start smaller, the more of them there are.
    const double shrink = 1 / std::sqrt(2.0 * static_cast<double>(blocks_->size()));
    for (const auto& [name, weight] : named_parameters()) {
      if (name.ends_with("bias")) weight.fill_(0);
      if (weight.ndim() == 2)
        weight.copy_(randn_like(weight) * (name.ends_with("c_proj.weight") ? 0.02 * shrink : 0.02));
    }
  }

  /// The published file has the linear layers transposed, and attention masks among its tensors.
  void load_published(const std::filesystem::path& file) {
    TensorMap state;
    for (const auto& [stored, tensor] : load_safetensors(file).tensors) {
      const std::string name = stored.starts_with("transformer.") ? stored.substr(12) : stored;
      if (name.ends_with(".attn.bias") || name.ends_with(".masked_bias")) continue;
      state.emplace(name, name.starts_with("h.") ? t(tensor) : tensor);
    }
    load_state_dict(state);
  }

 private:
  std::shared_ptr<nn::Embedding> tokens_, positions_;
  std::shared_ptr<Module> dropout_;
  std::shared_ptr<nn::Sequential> blocks_;
  std::shared_ptr<Module> ln_f_;
};

}  // namespace gpt2
