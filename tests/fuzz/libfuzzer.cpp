// libFuzzer's entry points. Usage: fuzzer --target=NAME (CORPUS_FOLDER | INPUT_FILE) [-flags]

#include "targets.hpp"

#include <map>

namespace {

using namespace tilewise::fuzz;

const Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::map<std::string, const Target*> targets{{"--target=safetensors", &safetensors},
                                                     {"--target=tensorbin", &tensorbin},
                                                     {"--target=programs", &programs}};
  if (*count < 3 || !targets.contains((*arguments)[1]))
    throw std::invalid_argument("give --target=NAME, then a corpus or an input");
  chosen = targets.at((*arguments)[1]);
  const std::filesystem::path corpus = (*arguments)[2];
  if (!is_directory(corpus)) return 0;
  int number = 0;
  for (const Bytes& seed : chosen->seeds())
    write_file(corpus / ("seed-" + std::to_string(number++)), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->run({data, size});
  return 0;
}
