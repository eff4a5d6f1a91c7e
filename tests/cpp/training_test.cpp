#include <tilewise/tilewise.hpp>

#include <gmock/gmock.h>

namespace tilewise {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Every op that has a backward kernel of its own, at sizes that leave ragged tiles and vectors.
struct Model : nn::Module {
  Tensor forward(const Tensor& ids) override {
    const Tensor x = (*norm)((*table)(ids));
    const Tensor mixed = transpose((*groups)(transpose(x + (*attention)(x), 1, 2)), 1, 2);
    return (*head)(mixed * softmax(cumsum(mixed, 1), -1) + mixed);
  }

  std::shared_ptr<Module> table = add<nn::Embedding>("table", 19, 36);
  std::shared_ptr<Module> norm = add<nn::LayerNorm>("norm", Ints{36});
  std::shared_ptr<Module> attention =
      add<nn::MultiheadAttention>("attention", 36, 3, 0.1, true, true);
  std::shared_ptr<Module> groups = add<nn::GroupNorm>("groups", 4, 36);
  std::shared_ptr<Module> head = register_module(
      "head", std::shared_ptr<Module>(new nn::Sequential{
                  std::make_shared<nn::Function>([](const Tensor& x) { return gelu(x); }),
                  std::make_shared<nn::Dropout>(0.1), std::make_shared<nn::Linear>(36, 19)}));
};

float train_step(Model& model, optim::Optimizer& optimizer, Layout layout) {
  const Tensor ids = reshape(arange(2 * 33) % 19, {2, 33}).to(layout);
  const Tensor loss = cross_entropy(flatten(model(ids), 0, 1), flatten((ids + 1) % 19));
  optimizer.zero_grad();
  loss.backward();
  optim::clip_grad_norm_(model.parameters(), 1);
  optimizer.step();
  return loss.item().as<float>();
}

TEST(Training, LearnsAndResumesFromFiles) {
  const std::filesystem::path folder = testing::TempDir();
  for (const Options options : {Options(Layout::row_major()), Options(Layout::tile(), bfloat16)}) {
    manual_seed(1);
    Model model;
    optim::AdamW optimizer(model.parameters(), {.lr = 0.02});
    model.to(options);
    const float first = train_step(model, optimizer, *options.layout);
    for (int step = 0; step < 20; ++step) train_step(model, optimizer, *options.layout);
    save_safetensors(folder / "tilewise-model.safetensors", model.state_dict());
    save_safetensors(folder / "tilewise-optimizer.safetensors", optimizer.state_dict());

    Model copy;
    copy.to(options);
    optim::AdamW resumed(copy.parameters());
    copy.load_state_dict(load_safetensors(folder / "tilewise-model.safetensors").tensors);
    resumed.load_state_dict(load_safetensors(folder / "tilewise-optimizer.safetensors").tensors);
    const Tensor random_state = get_rng_state();
    EXPECT_LT(train_step(model, optimizer, *options.layout), first / 10);
    set_rng_state(random_state);
    train_step(copy, resumed, *options.layout);
    for (const auto& [name, tensor] : copy.state_dict())
      EXPECT_EQ(tensor.to_bytes(), model.state_dict().at(name).to_bytes()) << name;
  }
  EXPECT_TRUE(remove(folder / "tilewise-model.safetensors"));
  EXPECT_TRUE(remove(folder / "tilewise-optimizer.safetensors"));
}

TEST(Autodiff, AWriteThroughAViewReachesTheBase) {
  const Tensor w = tensor<float>({1, 2}, {2}).requires_grad_();
  const Tensor x = zeros({2, 2}, Layout::tile());
  x[1] = w * w;
  sum(x).backward();
  EXPECT_THAT(w.grad()->to_vector<float>(), ElementsAre(2, 4));
}

TEST(Autodiff, AChangedSavedTensorIsAnError) {
  const Tensor y = exp(ones({2}).requires_grad_());
  y += 1;
  EXPECT_THAT([&] { sum(y).backward(); }, ThrowsMessage<GradientError>(HasSubstr("exp saved")));
}

}  // namespace
}  // namespace tilewise
