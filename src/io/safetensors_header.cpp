#include "io/safetensors_header.hpp"

#include "io/sections.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

namespace tilewise::io {
namespace {

using nlohmann::json;

constexpr int deepest_header = 16;

/// Names are at depth 1, fields at depth 2, and the numbers of a field at depth 3.
class Parser : public nlohmann::json_sax<json> {
 public:
  explicit Parser(SafetensorsHeader& header) : header_(header) {}

  bool null() override { return depth_ == 1 || other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(number_integer_t /*value*/) override { return other_value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override {
    return other_value();
  }
  bool binary(binary_t& /*value*/) override { return other_value(); }

  bool number_unsigned(number_unsigned_t value) override {
    if (depth_ != 3 || counts_ == nullptr || !*counts_ || value >> 63 != 0) return other_value();
    (*counts_)->push_back(static_cast<int64_t>(value));
    return true;
  }

  bool string(string_t& value) override {
    if (depth_ != 2 || !field_) return other_value();
    if (in_metadata_) {
      header_.metadata[*field_] = value;
    } else if (field_ == "dtype") {
      entry_->dtype = value;
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    is_object |= depth_ == 0;
    if (depth_ > 1) other_value();
    return enter();
  }

  bool start_array(std::size_t /*size*/) override {
    other_value();
    if (depth_ == 2 && counts_ != nullptr) counts_->emplace();
    return enter();
  }

  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool key(string_t& name) override {
    if (depth_ == 1) start_name(name);
    if (depth_ == 2 && (in_metadata_ || entry_ != nullptr)) start_field(name);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    reject("its header is not JSON from byte {} on", position);
  }

  bool is_object = false;

 private:
  void start_name(const std::string& name) {
    in_metadata_ = name == SafetensorsHeader::metadata_key;
    if (in_metadata_ ? std::exchange(has_metadata_, true) : header_.entries.contains(name))
      reject("it names '{}' twice", name);
    entry_ = in_metadata_ ? nullptr : &header_.entries[name];
    field_.reset();
    counts_ = nullptr;
    if (header_.entries.size() > SafetensorsHeader::most_tensors)
      reject("it has more tensors than the limit of {}", SafetensorsHeader::most_tensors);
  }

  void start_field(const std::string& name) {
    field_ = name;
    counts_ = nullptr;
    if (in_metadata_) return;
    if (name == "shape") counts_ = &entry_->shape;
    if (name == "data_offsets") counts_ = &entry_->data_offsets;
  }

  bool other_value() {
    if (in_metadata_) reject("its metadata is not a map of strings");
    if (counts_ != nullptr) counts_->reset();
    return true;
  }

  bool enter() {
    if (++depth_ > deepest_header) reject("its header is nested more than {} deep", deepest_header);
    return true;
  }

  SafetensorsHeader& header_;
  int depth_ = 0;
  bool has_metadata_ = false;
  bool in_metadata_ = false;
  SafetensorsHeader::Entry* entry_ = nullptr;
  std::optional<std::string> field_;
  std::optional<Ints>* counts_ = nullptr;
};

std::string in_quotes(const std::string& text) {
  try {
    return json(text).dump();
  } catch (const json::type_error&) {
    fail("save", "names and metadata must be UTF-8");
  }
}

}  // namespace

SafetensorsHeader SafetensorsHeader::parse(std::string_view text) {
  SafetensorsHeader header;
  Parser parser(header);
  json::sax_parse(text, &parser);
  if (!parser.is_object) reject("its header is not a JSON object");
  return header;
}

std::string SafetensorsHeader::dump() const {
  std::vector<std::string> members;
  for (const auto& [key, value] : metadata)
    members.push_back(in_quotes(key) + ':' + in_quotes(value));
  if (!members.empty())
    members = {fmt::format(R"("{}":{{{}}})", metadata_key, fmt::join(members, ","))};
  for (const auto& [name, entry] : entries) {
    members.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})",
                                  in_quotes(name), *entry.dtype, fmt::join(*entry.shape, ","),
                                  fmt::join(*entry.data_offsets, ",")));
  }
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

}  // namespace tilewise::io
