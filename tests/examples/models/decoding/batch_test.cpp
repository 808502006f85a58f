// Many sequences, and the pages and states that they hold.
#include "models/decoding/batch.hpp"

#include <cmath>
#include <random>

#include "tests/examples/models/tiny_models.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::llm::tiny {
namespace {

/// Random tokens, with the logits that they have alone, from a cache that keeps every key in order.
struct Text {
    Text(const Model& model, std::int64_t length, unsigned seed) : tokens(length) {
        std::minstd_rand random(seed);
        for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary);
        logits = logits_on_host(model, tokens);
    }
    std::span<const Token> part(std::int64_t begin, std::int64_t end) const {
        return std::span(tokens).first(end).subspan(begin);
    }
    /// Of row `row` of `actual`, which should follow the first `length` tokens.
    double error(std::span<const float> actual, std::int64_t length, std::size_t row = 0) const {
        return worst_error(actual.subspan(row * vocabulary, vocabulary),
                           std::span(logits).subspan((length - 1) * vocabulary, vocabulary));
    }

    std::vector<Token> tokens;
    std::vector<float> logits;
};

/// GPT-2 has a table of positions, and so keeps its own context.
Model with_long_context(const std::string& name) {
    Model model = load(name);
    if (name != "tiny-gpt2") model.dimensions.context = 1000;
    return model;
}

/// As sequences whose values overflowed would leave them. The first row stays, since it may be the blank state.
void fill_with_nan(std::vector<Tensor> states) {
    for (Tensor& state : states) {
        const std::int64_t row = state.count() / state.shape().front();
        state.write(std::vector<float>(state.count() - row, NAN), row);
    }
}

/// A batch's two plans, with every step left to its reference.
class BatchOnHost {
public:
    BatchOnHost(const Model& model, const Pass::Options& sizes, std::int64_t seats)
        : reader_(model, test::device(), sizes, {}),
          stepper_(model, test::device(), for_steps(sizes, seats), {}, reader_.pass.states()),
          reading_(on_host(reader_)),
          stepping_(on_host(stepper_)),
          ledger_(reader_.pass.inputs(), seats, 0) {
        fill_with_nan(reader_.pass.states());
    }

    void read(std::int64_t seat, std::span<const Token> tokens) {
        ledger_.advance(reading_, reader_.pass.inputs(), {&seat, 1}, tokens);
        reading_.run();
        ledger_.trim(seat);
        logits_ = reading_.read<float>(reader_.output);
    }
    void step(std::span<const std::int64_t> seats, std::span<const Token> tokens) {
        ledger_.advance(stepping_, stepper_.pass.inputs(), seats, tokens);
        stepping_.run();
        logits_ = stepping_.read<float>(stepper_.output);
    }
    void rewind(std::int64_t seat) { ledger_.rewind(seat, 0); }
    std::int64_t length(std::int64_t seat) const { return ledger_.length(seat); }
    std::vector<float> logits() const { return logits_; }

private:
    static Pass::Options for_steps(Pass::Options sizes, std::int64_t seats) {
        sizes.sequences = seats, sizes.logits = Logits::all;
        return sizes;
    }
    static Plan on_host(Forward& forward) {
        return test::compile_with(forward.pass.graph(), {forward.output}, test::host_only(forward.pass.graph(), true));
    }

    Forward reader_, stepper_;
    Plan reading_, stepping_;
    Ledger ledger_;
    std::vector<float> logits_;
};

/// Three seats, in which five texts come and go at different times. They cross the end of a page, and need five pages.
void check_coming_and_going(const Model& model, auto& batch, double tolerance) {
    struct Visit {
        std::int64_t seat, first_step, prompt, steps;
    };
    const std::vector<Visit> visits{{1, 0, 29, 12}, {0, 2, 1, 3}, {2, 3, 37, 5}, {0, 6, 7, 9}, {2, 9, 31, 3}};
    std::vector<Text> texts;
    texts.reserve(visits.size());
    for (const Visit& visit : visits) texts.emplace_back(model, visit.prompt + visit.steps + 4, texts.size() + 1);

    for (std::int64_t step = 0; step < 15; ++step) {
        std::vector<std::int64_t> seats;
        std::vector<Token> tokens;
        std::vector<const Text*> stepping;
        for (auto text = texts.begin(); const auto& [seat, first_step, prompt, steps] : visits) {
            if (step == first_step + steps) batch.rewind(seat);
            if (step == first_step) {
                batch.read(seat, text->part(0, prompt));
                CHECK(text->error(batch.logits(), prompt) < tolerance);
            }
            if (step >= first_step && step < first_step + steps)
                seats.push_back(seat), tokens.push_back(text->tokens[batch.length(seat)]), stepping.push_back(&*text);
            ++text;
        }
        batch.step(seats, tokens);
        for (std::size_t row = 0; row < seats.size(); ++row)
            CHECK(stepping[row]->error(batch.logits(), batch.length(seats[row]), row) < tolerance);
    }
}

#define EVERY_KIND_OF_LAYER                                                                                   \
    GENERATE("tiny-llama", "tiny-mistral", "tiny-qwen3-moe", "tiny-qwen35", "tiny-qwen35-moe", "tiny-gemma3", \
             "tiny-gemma4", "tiny-gemma4-moe", "tiny-gpt-oss", "tiny-gpt2")

TEST_CASE("Sequences that come and go have the logits that they have alone, in every architecture", "[llm][batch]") {
    const std::string name = EVERY_KIND_OF_LAYER;
    CAPTURE(name);
    const Model model = load(name);
    BatchOnHost batch(model, {.context = 48, .batch = 48, .cache_type = f32, .holders = 3, .pool_pages = 5}, 3);
    check_coming_and_going(model, batch, equivalent);
}

void check_batch_on_device(const std::string& name, Precision precision) {
    CAPTURE(name);
    const Model model = load(name);
    std::vector<Tensor> states;
    Model watched = model;
    watched.forward = [&](Pass& pass) {
        const Value logits = model.forward(pass);
        states = pass.states();
        return logits;
    };
    bool may_compile = true;
    const CompileOptions options{.precision = precision, .on_progress = [&](const Progress&) { CHECK(may_compile); }};
    Batch batch(watched, {test::device()}, {{.batch = 16, .compile = options}, 3, 5 * page_tokens});
    fill_with_nan(states);
    may_compile = false;
    check_coming_and_going(model, batch, precision == Precision::exact ? equivalent : 2e-2);
}

TEST_CASE("A batch takes sequences as they come, and compiles nothing for them", "[llm][batch]") {
    check_batch_on_device("tiny-llama", Precision::exact);
}

TEST_CASE("A batch runs every architecture on the device", "[llm][batch][.][slow]") {
    check_batch_on_device(EVERY_KIND_OF_LAYER, Precision::exact);
}

TEST_CASE("A batch runs with a cache in f16", "[llm][batch][.][slow]") {
    for (const char* name : {"tiny-llama", "tiny-qwen35", "tiny-gemma3"}) {
        DYNAMIC_SECTION(name) { check_batch_on_device(name, Precision::fast); }
    }
}

TEST_CASE("A batch refuses what it cannot take, and carries on", "[llm][batch]") {
    const Model model = load("tiny-llama");
    const Text text(model, 48, 1);
    Batch batch(model, {test::device()},
                {{.batch = 16, .compile = {.precision = Precision::exact, .on_demand = true}}, 3, 3 * page_tokens});
    batch.read(0, text.part(0, 47)), batch.read(2, text.part(0, 32));
    using Seats = std::vector<std::int64_t>;
    const std::vector<Token> tokens{text.tokens[47], text.tokens[32]};
    CHECK_ERROR(ArgumentError, "the KV cache is full", batch.step(Seats{0, 2}, tokens));
    CHECK_ERROR(ArgumentError, "the KV cache is full", batch.read(1, tokens));
    CHECK_ERROR(ArgumentError, "has 47 of its 48 tokens", batch.read(0, tokens));
    CHECK_ERROR(ArgumentError, "each of its seats once", batch.step(Seats{0, 0}, tokens));
    CHECK_ERROR(ArgumentError, "no seat 3", batch.step(Seats{0, 3}, tokens));
    CHECK_ERROR(ArgumentError, "token id 67", batch.step(Seats{0}, std::vector<Token>{67}));
    CHECK_ERROR(ArgumentError, "no tokens", batch.step({}, {}));

    batch.rewind(2, 31);
    batch.step(Seats{0, 2}, std::vector{text.tokens[47], text.tokens[31]});
    CHECK(text.error(batch.logits(), 48) < equivalent);
    CHECK(text.error(batch.logits(), 32, 1) < equivalent);
}

TEST_CASE("A layer with a window holds only its window, and a session goes back as far as it can", "[llm][batch]") {
    const Model model = with_long_context("tiny-gemma3");
    const auto state_bytes = [&](const Model& of, std::int64_t context) {
        Forward forward(of, test::device(), pass_options(of.dimensions, {.context = context, .batch = 16}), {});
        return estimate_memory(forward.pass.graph(), {forward.output}, test::device().capabilities()).state;
    };
    // All of Mistral's layers have a window.
    CHECK(state_bytes(with_long_context("tiny-mistral"), 1000) == state_bytes(with_long_context("tiny-mistral"), 200));
    CHECK(state_bytes(model, 1000) < 5 * state_bytes(model, 200));

    const Text text(model, 260, 1);
    Session session = exact_session(model, {.context = 260, .batch = 16, .marks = 1, .feeds = {16, 1}});
    REQUIRE(session.needs_marks());
    const auto feed_up_to = [&](std::int64_t end) {
        CHECK(text.error(session.feed(text.part(session.length(), end)), end) < equivalent);
    };
    feed_up_to(48), session.mark(), feed_up_to(256);
    for (const auto& [asked, left] : {std::pair{240, 240}, {200, 48}, {48, 48}, {32, 0}}) {
        session.rewind(asked);
        REQUIRE(session.length() == left);
        feed_up_to(left + 1), feed_up_to(256);
    }
}

TEST_CASE("Sequences far longer than their window share its few pages", "[llm][batch]") {
    const Model model = with_long_context("tiny-mistral");
    const Text text(model, 200, 1);
    BatchOnHost batch(model, {.context = 200, .batch = 64, .cache_type = f32, .holders = 2, .pool_pages = 100}, 2);
    for (std::int64_t first = 0; first < 120; first += 60)
        batch.read(0, text.part(first, first + 60)), batch.read(1, text.part(first / 2, first / 2 + 30));
    while (batch.length(0) < 200) {
        batch.step(std::vector<std::int64_t>{1, 0},
                   std::vector{text.tokens[batch.length(1)], text.tokens[batch.length(0)]});
        CHECK(text.error(batch.logits(), batch.length(1)) < equivalent);
        CHECK(text.error(batch.logits(), batch.length(0), 1) < equivalent);
    }
}

TEST_CASE("A batch's pool, and then its seats, are fitted to the device's memory", "[llm][batch]") {
    const auto fitted = [](const std::string& name, std::int64_t memory) {
        Capabilities capabilities;
        capabilities.memory_bytes = capabilities.max_allocation_bytes = memory;
        const BatchOptions options =
            fitting_batch(load(name), test::device(), capabilities, {{.context = 48, .batch = 8}, 1024, 1 << 20});
        return std::pair(options.sequences, options.pool);
    };
    // A token takes 256 bytes.
    CHECK(fitted("tiny-llama", 1 << 25) == std::pair<std::int64_t, std::int64_t>(1024, 1 << 16));
    const auto [sequences, pool] = fitted("tiny-qwen35", 1 << 22);
    CHECK((sequences > 1 && sequences < 1024 && pool == 48));
}

}  // namespace
}  // namespace quern::llm::tiny
