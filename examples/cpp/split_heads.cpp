// Turns a fused QKV weight into bfloat16 tiles, splits it by head, and brings it back.
//
//   split_heads                          a random weight of GPT-2's size
//   split_heads model.safetensors OFFSET the float32 [768, 2304] weight at that byte of a file

#include <tilewise/tilewise.hpp>

#include <chrono>
#include <fstream>
#include <iostream>

namespace tw = tilewise;

namespace {

constexpr std::int64_t width = 768;
constexpr std::int64_t heads = 12;

tw::Tensor read_weight(const char* path, std::int64_t offset) {
  const tw::Tensor weight = tw::empty({width, 3 * width});
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  file.seekg(offset).read(static_cast<char*>(weight.data()),
                          static_cast<std::streamsize>(weight.nbytes()));
  return weight;
}

/// Q, K and V, each as [heads, width, head size] in tiles.
tw::Tensors split_heads(const tw::Tensor& fused) {
  tw::Tensors parts = chunk(fused.to({tw::bfloat16, tw::Layout::tile()}), 3, /*dim=*/-1);
  for (tw::Tensor& part : parts) {
    part = permute(reshape(part, {width, heads, -1}), {1, 0, 2}).contiguous();
  }
  return parts;
}

tw::Tensor join_heads(tw::Tensors parts) {
  for (tw::Tensor& part : parts) part = permute(part, {1, 0, 2}).to(tw::Layout::row_major());
  return reshape(cat(parts, 1), {width, -1});
}

}  // namespace

int main(int argc, char** argv) try {
  const tw::Tensor fused =
      argc == 3 ? read_weight(argv[1], std::stoll(argv[2])) : tw::randn({width, 3 * width});
  const tw::Tensors parts = split_heads(fused);
  std::cout << parts[0][{0, tw::Slice{0, 2}, tw::Slice{0, 4}}] << '\n';

  constexpr int turns = 20;
  const auto start = std::chrono::steady_clock::now();
  for (int turn = 0; turn < turns; ++turn) split_heads(fused);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  const bool same = join_heads(parts).to_bytes() == fused.to(tw::bfloat16).to_bytes();
  std::cout << fused.shape() << " became 3 x " << parts[0].shape() << " in " << time.count() / turns
            << " ms; the way back gives " << (same ? "the same" : "DIFFERENT") << " bits\n";
  return same ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
