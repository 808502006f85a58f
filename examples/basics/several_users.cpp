// Serves several users with one plan. Each run takes all who are present one letter further, through a language model
// of one layer with random weights. Their keys and values lie in pages of one pool, so users come and go between runs,
// and nothing is compiled or copied for them.
#include <fmt/core.h>

#include <list>
#include <numeric>
#include <quern/quern.hpp>
#include <random>

namespace {

constexpr int letters = 26, heads = 2, head_width = 32, width = heads * head_width;
constexpr int most_users = 8, page_size = 16, pool_pages = 6, pages_each = 3;

struct User {
    std::string name, text;
    std::size_t arrival, wanted_length;
    float temperature;
    /// How many letters of the text are in the cache, and where.
    int cached = 0;
    std::vector<int> pages{};
};

}  // namespace

int main() try {
    const quern::Device device = quern::Device::best();
    std::minstd_rand random;
    const auto uniform = [&] { return static_cast<float>(random() % 65536) / 65536; };
    quern::Graph g;
    const auto matrix = [&](int rows) {
        std::vector<float> values(rows * std::size_t{width});
        for (float& value : values) value = uniform() - 0.5F;
        return g.weight({"matrix", quern::f32, {rows, width}, values});
    };

    const auto users = g.symbol("users", {.max = most_users});
    const auto ids = g.input("ids", quern::i32, {users}), positions = g.input("positions", quern::i32, {users});
    const auto rows = g.input("rows", quern::i32, {users}), lengths = g.input("lengths", quern::i32, {users});
    const auto pages = g.input("pages", quern::i32, {users, pages_each});
    const auto draws = g.input("draws", quern::f32, {users}), heats = g.input("temperatures", quern::f32, {users});

    const auto x = rms_norm(get_rows(matrix(letters), ids));
    const auto projection = [&] { return reshape(mul_mat(x, matrix(width)), {users, heads, head_width}); };
    const auto cached = [&](const quern::Value& fresh) {
        const quern::Tensor pool(device, quern::f16, {std::int64_t{pool_pages} * page_size, heads, head_width});
        return set_rows(g.state(pool), rows, fresh);
    };
    const auto q = reshape(rope(projection(), positions), {users, 1, heads, head_width});
    const auto k = cached(rope(projection(), positions)), v = cached(projection());
    const auto mixed = attention(q, k, v, {.lengths = lengths, .page_table = quern::PageTable{pages, page_size}});
    const auto logits = mul_mat(rms_norm(x + reshape(mixed, {users, width})), matrix(letters));
    const auto next = sample_logits(logits, draws, {.temperature = heats, .top_k = 10});
    auto plan = quern::compile(g, {next}, device);

    std::vector<int> free_pages(pool_pages);
    std::iota(free_pages.begin(), free_pages.end(), 0);
    std::list<User> present;
    std::list<User> coming{{"first", "flour", 0, 24, 0}, {"second", "rye", 3, 40, 2}, {"third", "flour", 20, 24, 0}};
    for (std::size_t run = 0; !present.empty() || !coming.empty(); ++run) {
        if (!coming.empty() && coming.front().arrival == run) present.splice(present.end(), coming, coming.begin());

        std::vector<int> own_ids, own_positions, own_rows, own_lengths, own_pages;
        std::vector<float> own_draws, own_heats;
        for (User& user : present) {
            // These users always find a page. A server would make one wait, or give another's pages up.
            if (user.cached % page_size == 0) user.pages.push_back(free_pages.back()), free_pages.pop_back();
            own_ids.push_back(user.text[user.cached] - 'a');
            own_positions.push_back(user.cached);
            own_rows.push_back(user.pages.back() * page_size + user.cached % page_size);
            own_lengths.push_back(++user.cached);
            own_pages.insert(own_pages.end(), user.pages.begin(), user.pages.end());
            own_pages.resize(own_ids.size() * pages_each, -1);
            own_draws.push_back(uniform()), own_heats.push_back(user.temperature);
        }
        plan.set(ids, own_ids), plan.set(positions, own_positions), plan.set(rows, own_rows);
        plan.set(lengths, own_lengths), plan.set(pages, own_pages);
        plan.set(draws, own_draws), plan.set(heats, own_heats);
        plan.run();

        for (auto user = present.begin(); const int letter : plan.read<int>(next)) {
            // Until its prompt has been read, a user's next letter is known.
            if (user->cached == std::ssize(user->text)) user->text += static_cast<char>('a' + letter);
            if (user->text.size() < user->wanted_length) {
                ++user;
                continue;
            }
            fmt::print("after run {}, the {} user has {}\n", run, user->name, user->text);
            free_pages.insert(free_pages.end(), user->pages.begin(), user->pages.end());
            user = present.erase(user);
        }
    }
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
