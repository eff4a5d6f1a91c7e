#include <tilewise/primitives.hpp>

#include "oracle.hpp"

#include <gmock/gmock.h>

namespace tilewise::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Backend, AnOverrideIsUsedAndADeclinedCallFallsBack) {
  // It takes floats only, and gives itself away by returning one piece.
  static std::vector<int64_t> dims_seen;
  Backend backend("whole floats");
  backend.override_op("chunk", [](const Tensor& input, int64_t /*chunks*/, int64_t dim) {
    dims_seen.push_back(dim);
    return is_floating_point(input.dtype()) ? std::optional(Tensors{input}) : std::nullopt;
  });
  register_backend(backend);
  EXPECT_THAT(backends(), Contains("whole floats"));
  {
    const BackendScope scope("whole floats");
    EXPECT_EQ(chunk(ones({2, 6}), 3, -1).size(), 1U);
    EXPECT_EQ(chunk(ones({2, 6}, int32), 3, -1).size(), 3U);
    EXPECT_EQ(chunk(ones({2, 6}, bool_), 2, 0).size(), 2U);
    EXPECT_THROW(chunk(ones({2, 6}), 0), ValueError);
  }
  EXPECT_EQ(chunk(ones({2, 6}), 3, -1).size(), 3U);
  EXPECT_THAT(dims_seen, ElementsAre(1, 1, 0));
}

TEST(Backend, DefaultsCallTheOverridesOfTheirParts) {
  static int narrows = 0;
  static int copies = 0;
  Backend backend("counting", "reference");
  backend.override_op("narrow", [](const Tensor&, int64_t, int64_t, int64_t) {
    ++narrows;
    return std::optional<Tensor>();
  });
  backend.override_op("copy", [](std::span<const primitives::Transfer>) {
    ++copies;
    return false;
  });
  register_backend(backend);
  const Tensor x = arange(6);
  const BackendScope scope("counting");
  const Tensor joined = cat(chunk(x, 3));
  EXPECT_EQ(narrows, 3);
  EXPECT_EQ(copies, 1);
  EXPECT_THAT(joined.to_vector<int>(), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(Backend, MistakesAreNamed) {
  Backend backend("bare", nullptr);
  const auto kernel = [](const Tensor& input) { return std::optional(input); };
  EXPECT_THAT([&] { backend.override_op("chonk", kernel); },
              ThrowsMessage<ValueError>(HasSubstr("no op 'chonk'")));
  EXPECT_THAT([&] { backend.override_op("chunk", kernel); },
              ThrowsMessage<ValueError>(HasSubstr("parameter types")));
  register_backend(backend);
  EXPECT_THROW(register_backend(backend), ValueError);
  const BackendScope scope("bare");
  EXPECT_THAT([] { ones({2}); }, ThrowsMessage<ValueError>(HasSubstr("did not take the call")));
}

}  // namespace
}  // namespace tilewise::test
