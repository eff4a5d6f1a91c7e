// These pass in a world of any size. test_distributed.py also runs them under mpiexec.

#include <tilewise/distributed.hpp>
#include <tilewise/primitives.hpp>
#include <tilewise/tilewise.hpp>

#include <gmock/gmock.h>

#include <thread>

namespace tilewise::distributed {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<float> counting(int64_t count, int64_t start = 0, int64_t step = 1) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(start + i * step);
  return values;
}

TEST(Distributed, CollectivesWorkOnRaggedTiles) {
  const int64_t world = world_size();
  const Tensor x = reshape(arange(35 * 40, float32), {35, 40}).to(Layout::tile(), NAN);
  EXPECT_THAT(all_reduce(x + rank()).to_vector<float>(),
              ElementsAreArray(counting(35 * 40, world * (world - 1) / 2, world)));
  EXPECT_THAT(all_gather(reduce_scatter(x - rank(), 1, ReduceOp::max), 1).to_vector<float>(),
              ElementsAreArray(counting(35 * 40)));
  EXPECT_THAT(broadcast(x + rank(), world - 1).to_vector<float>(),
              ElementsAreArray(counting(35 * 40, world - 1)));
  EXPECT_THAT(all_to_all(arange(world, float32) + rank() * world).to_vector<float>(),
              ElementsAreArray(counting(world, rank(), world)));
  EXPECT_THAT([&] { all_gather(x, rank() == 0 ? 2 : 0); },
              ThrowsMessage<IndexError>(HasSubstr("dim 2 is out of range for shape [35, 40]")));
}

TEST(Distributed, AShardedTensorIsPermutedSplitAndResharded) {
  const auto x = ShardedTensor::from_whole(reshape(arange(6, float32), {2, 3}), 1);
  const ShardedTensor last_rows = x.permute({1, 0}).split({1, 2})[1].reshard(1);
  EXPECT_EQ(last_rows.shape(), Shape({2, 2}));
  EXPECT_THAT(last_rows.reshard(replicated).local().to_vector<float>(), ElementsAre(1, 4, 2, 5));
}

TEST(Distributed, GradientsTravelWhileTheBackwardPassGoesOn) {
  const Tensor table = ones({3, 4}).requires_grad_();
  const Tensor gain = ones({4}).requires_grad_();
  const DataParallel parallel({table, gain}, 1);

  // The table's gradient is the last step of the pass. It waits for the gain's to be on its way.
  static const int64_t expected = detail::calls_joined() + (world_size() > 1 ? 1 : 0);
  static int64_t seen = -1;
  Backend watcher("watcher of buckets");
  watcher.override_op("scatter", [](const primitives::Indexed&, const primitives::Operand&, bool) {
    for (int tries = 0; (seen = detail::calls_joined()) < expected && tries < 30'000; ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return false;
  });
  register_backend(watcher);
  const BackendScope scope(watcher.name());
  const int threads = get_num_threads();
  set_num_threads(2);
  parallel.backward(sum(embedding(arange(3), table) * gain) * rank());
  set_num_threads(threads);
  EXPECT_EQ(seen, expected);
  EXPECT_THAT(gain.grad()->to_vector<float>(), Each(1.5F * static_cast<float>(world_size() - 1)));
}

TEST(Mesh, SumsAlongAnAxisOrOverAll) {
  const Mesh mesh({2, 5});
  const Tensors shards = mesh.shard(reshape(arange(10, bfloat16), {2, 5}), {0, 1});
  const auto composed = [&](const Tensors& it) {
    return mesh.compose(it, {0, 1}).to_vector<int>();
  };
  EXPECT_THAT(composed(mesh.all_reduce(shards, 0)), ElementsAre(5, 7, 9, 11, 13, 5, 7, 9, 11, 13));
  EXPECT_THAT(composed(mesh.all_reduce(shards)), Each(45));
  EXPECT_THROW(mesh.all_reduce(shards, 2), IndexError);
}

}  // namespace
}  // namespace tilewise::distributed
