#include "tokenizer.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <queue>
#include <sstream>
#include <stdexcept>

namespace gpt2 {

Tokenizer::Tokenizer(const std::string& merges) {
  // The file spells a byte as itself if that is printable, and the others as letters from U+0100
  // on.
  std::map<std::string, int> spelled;
  int next_letter = 256;
  for (const bool printable : {true, false}) {
    for (int byte = 0; byte < 256; ++byte) {
      if (printable != ((byte > 32 && byte < 127) || (byte > 160 && byte != 173))) continue;
      const int letter = printable ? byte : next_letter++;
      const std::string utf8 = letter < 128 ? std::string{static_cast<char>(letter)}
                                            : std::string{static_cast<char>(0xC0 | letter >> 6),
                                                          static_cast<char>(0x80 | (letter & 63))};
      spelled[utf8] = byte_tokens_[byte] = static_cast<int>(size());
      pieces_.emplace_back(1, static_cast<char>(byte));
    }
  }
  std::istringstream words(merges);
  std::string left;
  std::string right;
  std::getline(words, left);  // The version.
  while (words >> left >> right) {
    if (!spelled.contains(left) || !spelled.contains(right))
      throw std::runtime_error("merges.txt is not GPT-2's: it has an unknown piece");
    const std::pair pair(spelled[left], spelled[right]);
    spelled[left + right] = merged_[pair] = static_cast<int>(size());
    pieces_.push_back(pieces_[pair.first] + pieces_[pair.second]);
  }
}

std::vector<int> Tokenizer::encode(const std::string& text) const {
  constexpr std::string_view word =
      R"('(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  int error = 0;
  PCRE2_SIZE place = 0;
  const std::shared_ptr<pcre2_code> pattern(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(word.data()), word.size(), PCRE2_UTF | PCRE2_UCP,
                    &error, &place, nullptr),
      pcre2_code_free);
  const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                pcre2_match_data_free);
  std::vector<int> tokens;
  for (std::size_t start = 0; start < text.size();) {
    // The first match checks the whole text.
    if (pcre2_match(pattern.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start,
                    start > 0 ? PCRE2_NO_UTF_CHECK : 0, match.get(), nullptr) < 0) {
      throw std::runtime_error("the text is not UTF-8 at byte " +
                               std::to_string(pcre2_get_startchar(match.get())));
    }
    const std::size_t end = pcre2_get_ovector_pointer(match.get())[1];
    encode_word(std::string_view(text).substr(start, end - start), tokens);
    start = end;
  }
  return tokens;
}

// Of all neighbours, those with the earliest merge are joined first.
void Tokenizer::encode_word(std::string_view word, std::vector<int>& tokens) const {
  std::map<std::size_t, int> parts;
  std::priority_queue<std::pair<int, std::size_t>, std::vector<std::pair<int, std::size_t>>,
                      std::greater<>>
      candidates;
  const auto merge_at = [&](auto part) {
    if (part == parts.end() || std::next(part) == parts.end()) return -1;
    const auto found = merged_.find({part->second, std::next(part)->second});
    return found != merged_.end() ? found->second : -1;
  };
  const auto propose = [&](auto part) {
    if (const int token = merge_at(part); token >= 0) candidates.emplace(token, part->first);
  };
  for (const unsigned char byte : word) parts.emplace(parts.size(), byte_tokens_[byte]);
  for (auto part = parts.begin(); part != parts.end(); ++part) propose(part);
  while (!candidates.empty()) {
    const auto [token, place] = candidates.top();
    candidates.pop();
    const auto part = parts.find(place);
    if (merge_at(part) != token) continue;
    parts.erase(std::next(part));
    part->second = token;
    propose(part);
    if (part != parts.begin()) propose(std::prev(part));
  }
  for (const auto& [place, token] : parts) tokens.push_back(token);
}

}  // namespace gpt2
