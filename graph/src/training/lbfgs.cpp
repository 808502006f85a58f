// The parameters are treated as one vector. Four plans work on it: one evaluates the loss, one aims a line from the
// history, one moves along that line, and one adds the step to the history.
#include "quern/lbfgs.hpp"

#include <array>
#include <cfloat>
#include <cmath>
#include <utility>

#include "graph/src/training/line_search.hpp"
#include "graph/src/training/parameters.hpp"
#include "quern/ops.hpp"
#include "runtime/src/base/fail.hpp"

namespace quern {

using namespace detail;

namespace {

Value joined(std::vector<Value> parts) {
    for (Value& part : parts) part = reshape(part, {part.tensor_type().count()});
    return concat(parts, 0);
}

/// Along the last axis, which is kept.
Value inner(const Value& a, const Value& b) { return sum(a * b, {.keep_axis = true}); }
Value row_of(const Value& matrix, std::int64_t row) {
    return reshape(slice(matrix, 0, row, row + 1), {matrix.size(1)});
}

/// The two-loop recursion. Rows are newest first, and one without positive curvature, such as zeros, has no effect.
Value descent_direction(const Value& gradient, const Value& steps, const Value& changes) {
    const std::int64_t rows = steps.size(0).value();
    const Value curvatures = inner(steps, changes);
    const Value weights = where(less(FLT_MIN, curvatures), 1 / curvatures, 0);
    Value direction = -gradient;
    std::vector<Value> shares;
    for (std::int64_t row = 0; row < rows; ++row) {
        shares.push_back(row_of(weights, row) * inner(row_of(steps, row), direction));
        direction = direction - shares.back() * row_of(changes, row);
    }
    // With no curvature to go by, the first trial moves no value by more than 1.
    const Value scale = where(row_of(weights, 0), row_of(curvatures, 0) / inner(row_of(changes, 0), row_of(changes, 0)),
                              1 / maximum(max(abs(gradient), {.keep_axis = true}), 1));
    direction = direction * scale;
    for (std::int64_t row = rows - 1; row >= 0; --row)
        direction = direction +
                    (shares[row] - row_of(weights, row) * inner(row_of(changes, row), direction)) * row_of(steps, row);
    return direction;
}

std::int64_t total_count(const NamedTensors& tensors) {
    std::int64_t count = 0;
    for (const auto& [name, tensor] : tensors) count += tensor.count();
    return count;
}

/// A plan with the one value that the host gives it or takes from it.
struct PlanWith {
    Plan plan;
    Value value;
};

}  // namespace

class Lbfgs::Search {
public:
    Search(Graph& graph, const Value& loss, const NamedTensors& parameters, const LbfgsOptions& options,
           const Location& where)
        : state(parameters),
          parameters_(parameters),
          device_(check_parameters("Lbfgs", parameters)),
          vector_{total_count(parameters)},
          steps_(add_optimizer_state(state, "steps", f32, {options.history, vector_[0]})),
          changes_(add_optimizer_state(state, "gradient_changes", f32, steps_.shape())),
          evaluation_(compile_evaluation(graph, loss, options.compile, where)) {}

    Plan& plan() { return evaluation_.plan; }

    LbfgsResult minimize(const LbfgsLimits& limits) {
        result_ = {};
        evaluate();
        if (!std::isfinite(result_.loss) || !std::isfinite(result_.largest_gradient))
            fail<NumericError>("Lbfgs: the {} is not finite at the start, so the parameters stay as they were",
                               std::isfinite(result_.loss) ? "gradient" : "loss");
        for (; result_.largest_gradient > limits.gradient_tolerance; ++result_.iterations) {
            if (result_.iterations >= limits.iterations) return stopped(LbfgsStop::out_of_iterations);
            if (descend()) continue;
            // The history may be what misleads it.
            steps_.clear(), changes_.clear();
            if (!descend()) return stopped(LbfgsStop::stalled);
        }
        return stopped(LbfgsStop::converged);
    }

    NamedTensors state;

private:
    LbfgsResult stopped(LbfgsStop stop) { return result_.stop = stop, result_; }

    /// Updates the gradient and the result, and returns the slope along the line.
    double evaluate() {
        evaluation_.plan.run();
        const auto numbers = evaluation_.plan.read<float>(evaluation_.value);
        result_.loss = numbers[0], result_.largest_gradient = numbers[1], ++result_.evaluations;
        return numbers[2];
    }

    void move_to(float distance) {
        mover_.plan.set(mover_.value, std::array{distance});
        mover_.plan.run();
    }

    /// Takes one step, or leaves the parameters where they are and returns false.
    bool descend() {
        aimer_.plan.run();
        LinePoint last{0, result_.loss, aimer_.plan.read<float>(aimer_.value)[0]};
        if (!(last.slope < 0) || !std::isfinite(last.slope)) return false;
        const auto visit = [&](double distance) {
            move_to(static_cast<float>(distance));
            const double slope = evaluate();
            return last = {distance, result_.loss, slope};
        };
        try {
            const double distance = search_line(visit, LinePoint(last), 1).distance;
            if (distance != last.distance) visit(distance);
        } catch (...) {
            move_to(0);
            throw;
        }
        if (last.distance == 0) return false;
        recorder_.run();
        return true;
    }

    /// Its value holds the loss, the largest value of the gradient, and the slope.
    PlanWith compile_evaluation(Graph& graph, const Value& loss, const CompileOptions& options, const Location& where) {
        const Value gradient = joined(parameter_gradients("Lbfgs", graph, loss, parameters_, where));
        const Value numbers = joined({loss, max(abs(gradient)), inner(gradient, graph.state(direction_))});
        Plan plan = compile(graph, {numbers, gradient}, device_, options);
        plan.bind(gradient, gradient_);
        return {std::move(plan), numbers};
    }

    /// Its value is the slope at the origin.
    PlanWith compile_aimer() const {
        Graph g;
        const Value gradient = g.state(gradient_);
        const Value direction = descent_direction(gradient, g.state(steps_), g.state(changes_));
        overwrite(g.state(direction_), direction);
        overwrite(g.state(origin_), joined(states_of(g, parameters_)));
        overwrite(g.state(origin_gradient_), gradient);
        const Value slope = inner(gradient, direction);
        return {compile(g, {slope}, device_), slope};
    }

    /// Its value is the distance from the origin.
    PlanWith compile_mover() const {
        Graph g;
        const Value distance = g.input("distance", f32, {1});
        const Value point = g.state(origin_) + distance * g.state(direction_);
        for (Size first = 0; const Value& parameter : states_of(g, parameters_)) {
            const Size end = first + parameter.tensor_type().count();
            overwrite(parameter, reshape(slice(point, 0, std::exchange(first, end), end), parameter.shape()));
        }
        return {compile(g, {}, device_), distance};
    }

    Plan compile_recorder() const {
        Graph g;
        const auto push = [&](const Tensor& history, const Value& newest) {
            const Value rows = g.state(history);
            overwrite(rows, concat({reshape(newest, {1, vector_[0]}), slice(rows, 0, 0, rows.size(0) - 1)}, 0));
        };
        push(steps_, joined(states_of(g, parameters_)) - g.state(origin_));
        push(changes_, g.state(gradient_) - g.state(origin_gradient_));
        return compile(g, {}, device_);
    }

    NamedTensors parameters_;
    Device device_;
    Extents vector_;
    Tensor steps_, changes_;
    Tensor gradient_{device_, f32, vector_}, direction_{device_, f32, vector_};
    Tensor origin_{device_, f32, vector_}, origin_gradient_{device_, f32, vector_};
    PlanWith evaluation_, aimer_ = compile_aimer(), mover_ = compile_mover();
    Plan recorder_ = compile_recorder();
    LbfgsResult result_;
};

Lbfgs::Lbfgs(Graph& graph, const Value& loss, const NamedTensors& parameters, const LbfgsOptions& options,
             Location where) {
    if (options.history < 1) fail<ArgumentError>("Lbfgs: history is {}, but must be at least 1", options.history);
    search_ = std::make_unique<Search>(graph, loss, parameters, options, where);
}
Lbfgs::Lbfgs(Lbfgs&& other) noexcept = default;
Lbfgs& Lbfgs::operator=(Lbfgs&& other) noexcept = default;
Lbfgs::~Lbfgs() = default;

Lbfgs::Search& Lbfgs::search() const {
    if (!search_) throw ArgumentError("this Lbfgs has been moved from");
    return *search_;
}

Plan& Lbfgs::plan() { return search().plan(); }
const NamedTensors& Lbfgs::state() const { return search().state; }

LbfgsResult Lbfgs::minimize(const LbfgsLimits& limits) {
    if (!(limits.gradient_tolerance >= 0))
        fail<ArgumentError>("Lbfgs: gradient_tolerance is {}, but must be at least 0", limits.gradient_tolerance);
    return search().minimize(limits);
}

std::string_view name_of(LbfgsStop stop) {
    return stop == LbfgsStop::converged ? "converged" : stop == LbfgsStop::stalled ? "stalled" : "out of iterations";
}

}  // namespace quern
