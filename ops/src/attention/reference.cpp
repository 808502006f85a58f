// What `attention` and `attention_step` mean, in double.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/src/attention/attention.hpp"
#include "ops/src/definition.hpp"
#include "ops/src/norms.hpp"
#include "ops/src/softmax.hpp"

namespace quern::detail {
namespace {

/// One head of one query.
class QueryRow {
public:
    QueryRow(const AttentionAttributes& form, const std::vector<HostArray>& inputs, std::int64_t row)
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
        const std::int64_t reach = form_.window == 0 ? keys_ + queries_ : form_.window;
        const std::int64_t first = std::max<std::int64_t>(0, position_ - reach + 1);
        const std::int64_t end = std::min(length_, position_ + (form_.causal ? 1 : reach));
        std::vector<double> weights;
        for (std::int64_t key = first; key < end; ++key) weights.push_back(score(key));
        if (form_.has_sinks) weights.push_back(inputs_.back().values[head_]);
        reference_softmax(weights);
        for (std::int64_t key = first; key < end; ++key) {
            const auto value = row_of(inputs_[2], key);
            for (std::size_t i = 0; i < y.size(); ++i) y[i] += weights[key - first] * value[i];
        }
    }

private:
    std::span<const double> row_of(const HostArray& x, std::int64_t key) const {
        const std::int64_t key_heads = from_end(x.shape, 2), width = x.shape.back();
        return std::span(x.values).subspan(((batch_ * keys_ + key) * key_heads + head_ / (heads_ / key_heads)) * width,
                                           width);
    }

    double score(std::int64_t key) const {
        const auto k = row_of(inputs_[1], key);
        double score = form_.scale * std::inner_product(k.begin(), k.end(), &inputs_[0].values[row_ * k.size()], 0.0);
        if (form_.soft_cap != 0) score = form_.soft_cap * std::tanh(score / form_.soft_cap);
        if (form_.masked)
            score +=
                inputs_[3]
                    .values[broadcast_index(inputs_[3].shape, {from_end(inputs_[0].shape, 4), heads_, queries_, keys_},
                                            ((batch_ * heads_ + head_) * queries_ + query_) * keys_ + key)];
        if (form_.has_slopes)
            score -= inputs_[inputs_.size() - form_.head_vectors()].values[head_] *
                     static_cast<double>(std::abs(position_ - key));
        return score;
    }

    const AttentionAttributes& form_;
    const std::vector<HostArray>& inputs_;
    std::int64_t row_, heads_, queries_, keys_, head_, query_, batch_, length_, position_;
};

}  // namespace

void reference_attention(const Attributes& attributes, const std::vector<HostArray>& inputs,
                         std::vector<HostArray>& outputs) {
    const auto form = attributes.as<AttentionAttributes>();
    const std::int64_t width = outputs[0].shape.back();
    for (std::int64_t row = 0; row * width < std::ssize(outputs[0].values); ++row)
        QueryRow(form, inputs, row).attend(std::span(outputs[0].values).subspan(row * width, width));
}

void reference_attention_step(const Attributes& attributes, const std::vector<HostArray>& inputs,
                              std::vector<HostArray>& outputs) {
    using Step = AttentionStepAttributes;
    const auto step = attributes.as<Step>();
    const auto turned = [&](Step::Input which, Step::Input gain) {
        HostArray x = inputs[which];
        if (step.normed) x.values = reference_norm({.eps = step.eps, .gain = true}, std::vector{x, inputs[gain]});
        return step.turned ? reference_rope(step.rope, x, inputs[Step::position], inputs[Step::frequencies]) : x;
    };
    std::vector operands{turned(Step::q, Step::q_gain)};
    for (const auto cache : {Step::key_cache, Step::value_cache}) {
        std::vector written{inputs[cache]};
        const HostArray fresh = cache == Step::key_cache ? turned(Step::k, Step::k_gain) : inputs[Step::v];
        OpRegistry::standard()["set_rows"].reference({}, {inputs[cache], inputs[Step::index], fresh}, written);
        outputs[cache] = written[0];
        written[0].shape[0] = step.keys.value();
        operands.push_back(written[0]);
    }
    operands.insert(operands.end(), inputs.end() - step.head_vectors(), inputs.end());
    std::vector result{outputs[2]};
    reference_attention(Attributes::from(static_cast<const Scoring&>(step)), operands, result);
    outputs[2] = result[0];
}

}  // namespace quern::detail
