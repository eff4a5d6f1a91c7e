#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace gpt2 {

/// GPT-2's byte-pair encoding. Its tokens are the 256 bytes, and then one for each merge.
class Tokenizer {
 public:
  /// From the text of `merges.txt`. With none, each byte is a token.
  explicit Tokenizer(const std::string& merges);

  std::int64_t size() const { return std::ssize(pieces_); }
  /// Throws if `text` is not UTF-8.
  std::vector<int> encode(const std::string& text) const;
  std::string decode(int token) const { return token < size() ? pieces_[token] : "\n"; }

 private:
  void encode_word(std::string_view word, std::vector<int>& tokens) const;

  std::array<int, 256> byte_tokens_{};
  std::vector<std::string> pieces_;
  std::map<std::pair<int, int>, int> merged_;
};

}  // namespace gpt2
