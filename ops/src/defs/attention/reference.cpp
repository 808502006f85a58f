// What `attention` and its gradient mean, in double.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/src/core/definition.hpp"
#include "ops/src/defs/attention/attention.hpp"
#include "ops/src/defs/rows/rows.hpp"

namespace quern::detail {
namespace {

/// One head of one query.
class QueryRow {
public:
    QueryRow(const AttentionAttributes& form, const HostArrays& inputs, std::int64_t row)
        : form_(form),
          inputs_(inputs),
          row_(row),
          heads_(from_end(inputs[0].shape, 2)),
          queries_(from_end(inputs[0].shape, 3)),
          keys_(from_end(inputs[1].shape, 3)),
          head_(row % heads_),
          query_(row / heads_ % queries_),
          batch_(row / heads_ / queries_),
          length_(form.has_lengths ? static_cast<std::int64_t>(inputs[form.lengths_input()].values[batch_]) : keys_),
          position_(length_ - queries_ + query_) {
        if (length_ < 0 || length_ > keys_)
            fail<ArgumentError>("the length {} does not fit the keys of {}", length_,
                                describe(inputs[1].type, inputs[1].shape));
    }

    void attend(std::span<double> y) const {
        const std::vector<double> shares = weights();
        for (std::int64_t key = first_key(); key < end_key(); ++key)
            if (!is_masked(key)) add_scaled(y, shares[key - first_key()], row_of(inputs_[2].values, key, y.size()));
    }

    /// Adds this row's part to each output of `attention_gradient`.
    void pass_back(std::span<const double> g, double delta, HostArrays& outputs) const {
        using Output = AttentionGradientAttributes::Output;
        const std::vector<double> shares = weights();
        const auto dq = std::span(outputs[Output::dq].values).subspan(row_ * query().size(), query().size());
        for (std::int64_t key = first_key(); key < end_key(); ++key) {
            if (is_masked(key)) continue;
            const double share = shares[key - first_key()];
            const double of_score = share * (dot(g, row_of(inputs_[2].values, key, g.size())) - delta);
            const double saturation = form_.soft_cap == 0 ? 0 : capped_product(key) / form_.soft_cap;
            const double of_product = of_score * form_.scale * (1 - saturation * saturation);
            add_scaled(dq, of_product, row_of(inputs_[1].values, key, dq.size()));
            add_scaled(row_of(outputs[Output::dk].values, key, dq.size()), of_product, query());
            add_scaled(row_of(outputs[Output::dv].values, key, g.size()), share, g);
            if (outputs.size() > Output::dmask) outputs[Output::dmask].values[mask_index(key)] += of_score;
        }
        if (form_.has_sinks) outputs[Output::sink_shares].values[row_] = shares.back();
    }

private:
    static double dot(std::span<const double> a, std::span<const double> b) {
        return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    }
    static void add_scaled(std::span<double> sums, double factor, std::span<const double> values) {
        for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += factor * values[i];
    }

    std::int64_t reach() const { return form_.window == 0 ? keys_ + queries_ : form_.window; }
    std::int64_t first_key() const { return std::max<std::int64_t>(0, position_ - reach() + 1); }
    std::int64_t end_key() const { return std::min(length_, position_ + (form_.causal ? 1 : reach())); }

    /// Of the keys that it sees, and then of the sink.
    std::vector<double> weights() const {
        std::vector<double> scores;
        for (std::int64_t key = first_key(); key < end_key(); ++key) scores.push_back(score(key));
        if (form_.has_sinks) scores.push_back(inputs_.back().values[head_]);
        reference_softmax(scores);
        return scores;
    }

    std::span<const double> query() const {
        const std::int64_t width = inputs_[0].shape.back();
        return std::span(inputs_[0].values).subspan(row_ * width, width);
    }

    /// Among values that lie as k or v does.
    template <class Values>
    auto row_of(Values& values, std::int64_t key, std::size_t width) const -> decltype(std::span(values)) {
        const std::int64_t key_heads = from_end(inputs_[1].shape, 2);
        return std::span(values).subspan(((batch_ * keys_ + key) * key_heads + head_ / (heads_ / key_heads)) * width,
                                         width);
    }

    std::int64_t mask_index(std::int64_t key) const {
        return broadcast_index(inputs_[3].shape, {from_end(inputs_[0].shape, 4), heads_, queries_, keys_},
                               ((batch_ * heads_ + head_) * queries_ + query_) * keys_ + key);
    }

    bool is_masked(std::int64_t key) const { return form_.masked && inputs_[3].values[mask_index(key)] == -HUGE_VAL; }

    double capped_product(std::int64_t key) const {
        const double product = form_.scale * dot(query(), row_of(inputs_[1].values, key, query().size()));
        return form_.soft_cap == 0 ? product : form_.soft_cap * std::tanh(product / form_.soft_cap);
    }

    double score(std::int64_t key) const {
        if (is_masked(key)) return -HUGE_VAL;
        double score = capped_product(key);
        if (form_.masked) score += inputs_[3].values[mask_index(key)];
        if (form_.has_slopes)
            score -= inputs_[inputs_.size() - form_.head_vectors()].values[head_] *
                     static_cast<double>(std::abs(position_ - key));
        return score;
    }

    const AttentionAttributes& form_;
    const HostArrays& inputs_;
    std::int64_t row_, heads_, queries_, keys_, head_, query_, batch_, length_, position_;
};

}  // namespace

void reference_attention(const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
    const auto form = attributes.as<AttentionAttributes>();
    const std::int64_t width = outputs[0].shape.back();
    for (std::int64_t row = 0; row * width < std::ssize(outputs[0].values); ++row)
        QueryRow(form, inputs, row).attend(std::span(outputs[0].values).subspan(row * width, width));
}

void reference_attention_gradient(const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
    const auto form = attributes.as<AttentionGradientAttributes>();
    const HostArray &g = inputs[form.gradient_input()], &deltas = inputs[form.gradient_input() + 1];
    const std::int64_t width = g.shape.back();
    for (std::int64_t row = 0; row < std::ssize(deltas.values); ++row)
        QueryRow(form, inputs, row)
            .pass_back(std::span(g.values).subspan(row * width, width), deltas.values[row], outputs);
}

}  // namespace quern::detail
