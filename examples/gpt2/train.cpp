// Fine-tunes GPT-2 on a text file, or trains a small GPT from scratch, in 32x32 tiles. Under
// mpiexec, the processes share each batch.

#include "checkpoint.hpp"
#include "model.hpp"
#include "tokenizer.hpp"

#include <tilewise/distributed.hpp>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <chrono>
#include <fstream>

namespace gpt2 {
namespace {

namespace dist = distributed;
namespace fs = std::filesystem;

struct Arguments {
  fs::path text;
  fs::path pretrained;
  fs::path checkpoint;
  Config config;
  int64_t steps = 300;
  int64_t batch = 4;
  int64_t length = 64;
  int64_t save_every = 100;
  int64_t sample = 200;
  int64_t seed = 0;
  std::optional<double> lr;
  std::string prompt = "\n";
  std::string device = "cpu";
  bool halves = false;
};

/// Without the byte order mark and the carriage returns that some editors add.
std::string read_text(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), path.string());
  const std::string raw(std::istreambuf_iterator<char>(file), {});
  std::string text;
  for (std::size_t i = raw.starts_with("\xEF\xBB\xBF") ? 3 : 0; i < raw.size(); ++i) {
    if (raw[i] != '\r' || raw[i + 1] != '\n') text += raw[i] == '\r' ? '\n' : raw[i];
  }
  return text;
}

Config config_of(const Arguments& arguments) {
  Config config = arguments.config;
  config.context = arguments.length;
  if (!arguments.pretrained.empty()) {
    const auto published = nlohmann::json::parse(read_text(arguments.pretrained / "config.json"));
    config = {published.at("vocab_size"), published.at("n_positions"), published.at("n_embd"),
              published.at("n_head"),     published.at("n_layer"),     config.dropout};
  }
  if (config.width % config.heads != 0)
    throw ValueError(
        fmt::format("{} heads do not divide a width of {}", config.heads, config.width));
  if (arguments.length > config.context)
    throw ValueError(fmt::format("--length is above the model's context of {}", config.context));
  return config;
}

/// This process's windows of `length + 1` tokens. The number of the step alone scatters a batch
/// over the text, so it is the same on any number of processes.
Tensor batch_of(const Tensor& tokens, int64_t step, const Arguments& arguments) {
  const auto [first, count] = dist::shard_range(arguments.batch, dist::world_size(), dist::rank());
  const Tensor numbers = arange(count) + (step * arguments.batch + first);
  const Tensor starts = numbers * 2654435761 % (tokens.numel() - arguments.length);
  return index(tokens, {unsqueeze(starts, 1) + arange(arguments.length + 1)});
}

/// Returns the steps that were done.
int64_t resume_if_saved(const Checkpoint& checkpoint) {
  if (!checkpoint.path.empty() && !fs::is_directory(fs::absolute(checkpoint.path).parent_path()))
    throw ValueError("the folder of " + checkpoint.path.string() + " does not exist");
  const int64_t steps = fs::exists(checkpoint.path) ? checkpoint.resume() : 0;
  if (any(dist::all_gather(full({1}, steps)) != steps).item().as<bool>())
    throw ValueError(checkpoint.path.string() + " is not the same file on all machines");
  return steps;
}

/// Gives each process its own dropout. That of process 0 is the one that checkpoints keep.
void part_random_numbers() {
  std::vector<uint64_t> state = get_rng_state().to_vector<uint64_t>();
  state[0] += static_cast<uint64_t>(dist::rank()) << 40;
  set_rng_state(tensor(state, {2}));
}

/// Draws each token from the model's distribution at a temperature of 0.8.
void print_sample(Model& model, const Tokenizer& tokenizer, const Arguments& arguments) {
  const NoGrad no_grad;
  const Options tiles{Layout::tile(), Device::named(arguments.device)};
  model.eval();
  std::vector<int> tokens = tokenizer.encode(arguments.prompt.empty() ? "\n" : arguments.prompt);
  fmt::print("{}", arguments.prompt);
  for (int64_t i = 0; i < arguments.sample; ++i) {
    const Tensor ids = tensor(tokens, {1, std::ssize(tokens)})[{Slice{}, Slice{-arguments.length}}];
    const Tensor logits =
        model.logits(model(ids.to(tiles))[{0, -1}]).to({float32, Layout::row_major()});
    tokens.push_back(argmax(logits / 0.8 - log(-log(rand_like(logits)))).item().as<int>());
    fmt::print("{}", tokenizer.decode(tokens.back()));
    std::fflush(stdout);
  }
  fmt::print("\n");
}

void train(const Arguments& arguments) {
  const bool leads = dist::rank() == 0;
  const Device device = Device::named(arguments.device);
  const bool from_scratch = arguments.pretrained.empty();
  const Config config = config_of(arguments);
  const Tokenizer tokenizer(from_scratch ? "" : read_text(arguments.pretrained / "merges.txt"));
  const std::vector<int> encoded = tokenizer.encode(read_text(arguments.text));
  const Tensor tokens = tensor(encoded, {std::ssize(encoded)});
  if (tokens.numel() <= arguments.length) {
    throw ValueError(fmt::format("{} has {} tokens, but --length {} needs more",
                                 arguments.text.string(), tokens.numel(), arguments.length));
  }

  manual_seed(arguments.seed);
  Model model(config);
  from_scratch ? model.initialize()
               : model.load_published(arguments.pretrained / "model.safetensors");
  if (arguments.halves) model.to(bfloat16);
  model.to(device);

  // Matrices go into tiles, and decay. A vector in tiles would be mostly padding.
  Tensors matrices;
  Tensors vectors;
  for (const Tensor& weight : model.parameters())
    (weight.ndim() == 2 ? matrices : vectors).push_back(weight);
  for (const Tensor& weight : matrices) weight.set_data(weight.detach().to(Layout::tile()));
  const double lr = arguments.lr.value_or(from_scratch ? 2e-3 : 5e-5);
  optim::AdamW optimizer(matrices, {.lr = lr, .weight_decay = 0.1});
  optimizer.add_group(vectors, {.lr = lr, .weight_decay = 0});

  const Checkpoint checkpoint{
      arguments.checkpoint,
      model,
      optimizer,
      {{"text", fmt::format("{} tokens with checksum {}", tokens.numel(),
                            sum(tokens * arange(1, tokens.numel() + 1)).item().as<int64_t>())},
       {"model",
        fmt::format("{} layers of width {} with {} heads in {}", config.layers, config.width,
                    config.heads, arguments.halves ? "bfloat16" : "float32")},
       {"batch", fmt::format("{}x{}", arguments.batch, arguments.length)},
       {"lr", fmt::format("{}", lr)},
       {"dropout", fmt::format("{}", config.dropout)}}};
  int64_t step = resume_if_saved(checkpoint);
  if (leads && step > 0) fmt::print("Resuming after step {}.\n", step);
  part_random_numbers();
  const dist::DataParallel parallel(model.parameters());
  empty_cache();

  // With this weight, the mean over the processes is that over the batch, however unevenly shared.
  const auto batch_tokens = static_cast<double>(arguments.batch * arguments.length);
  const double token_weight = static_cast<double>(dist::world_size()) / batch_tokens;
  while (step < arguments.steps) {
    const auto start = std::chrono::steady_clock::now();
    const Tensor windows = batch_of(tokens, step++, arguments).to(device);
    const Tensor inputs = narrow(windows, 1, 0, arguments.length).to(Layout::tile());
    const Tensor targets = flatten(narrow(windows, 1, 1, arguments.length));

    const Tensor loss = cross_entropy(model.logits(flatten(model(inputs), 0, 1)).to(float32),
                                      targets, std::nullopt, -100, "sum") *
                        token_weight;
    parallel.backward(loss);
    optim::clip_grad_norm_(model.parameters(), 1.0, 2, /*error_if_nonfinite=*/true);
    optimizer.step();
    optimizer.zero_grad();

    const auto mean_loss = dist::all_reduce(loss, dist::ReduceOp::mean).item().as<double>();
    if (!leads) continue;
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    fmt::print("step {}/{}  loss {:.6f}  {:.1f} ms  {:.0f} tokens/s\n", step, arguments.steps,
               mean_loss, seconds.count() * 1e3, batch_tokens / seconds.count());
    std::fflush(stdout);
    if (!checkpoint.path.empty() && (step % arguments.save_every == 0 || step == arguments.steps))
      checkpoint.save(step);
  }
  if (leads && arguments.sample > 0) print_sample(model, tokenizer, arguments);
}

int run(int argc, char** argv) {
  Arguments it;
  CLI::App app("Fine-tunes GPT-2 on a text file, or trains a small GPT from scratch.");
  app.option_defaults()->always_capture_default();
  const auto positive = CLI::Range(1, 1 << 30);
  app.add_option("text", it.text, "A file of UTF-8 text")->required()->check(CLI::ExistingFile);
  auto* const pretrained =
      app.add_option("--pretrained", it.pretrained,
                     "A folder with GPT-2's config.json, merges.txt and model.safetensors")
          ->check(CLI::ExistingDirectory);
  app.add_option("--layers", it.config.layers)->check(positive)->excludes(pretrained);
  app.add_option("--width", it.config.width)->check(positive)->excludes(pretrained);
  app.add_option("--heads", it.config.heads)->check(positive)->excludes(pretrained);
  app.add_option("--steps", it.steps, "In all, with those of a checkpoint")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--batch", it.batch, "Sequences in a step, of all processes together")
      ->check(positive);
  app.add_option("--length", it.length, "Tokens in a sequence")->check(positive);
  app.add_option("--lr", it.lr, "By default 2e-3 from scratch, else 5e-5");
  app.add_option("--dropout", it.config.dropout);
  app.add_option("--seed", it.seed);
  app.add_option("--device", it.device, "Such as cuda or cuda:1");
  app.add_flag("--bfloat16", it.halves, "Train in bfloat16, with float32 master weights");
  app.add_option("--checkpoint", it.checkpoint,
                 "A file to save to, and to resume from if it exists");
  app.add_option("--save-every", it.save_every, "Steps between checkpoints")->check(positive);
  app.add_option("--sample", it.sample, "Tokens to write at the end")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--prompt", it.prompt, "The start of the sample")->default_str("");
  CLI11_PARSE(app, argc, argv);
  train(it);
  return 0;
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) {
  try {
    return gpt2::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpt2: %s\n", error.what());
    return 1;
  }
}
