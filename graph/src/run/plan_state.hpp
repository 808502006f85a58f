#pragma once

#include "graph/src/run/executor.hpp"
#include "graph/src/run/symbol_values.hpp"

namespace quern::detail {

/// What stands behind a `Plan`. It keeps and checks what the caller has set, and leaves the work to an executor.
class PlanState {
public:
    PlanState(const Graph& graph, const std::vector<int>& outputs, std::unique_ptr<Executor> executor);
    PlanState(const PlanState&) = delete;
    PlanState& operator=(const PlanState&) = delete;
    ~PlanState();
    static Plan make_plan(const Graph& graph, const std::vector<int>& outputs, std::unique_ptr<Executor> executor) {
        return Plan(std::make_shared<PlanState>(graph, outputs, std::move(executor)));
    }

    void set(const Value& input, HostData values);
    void set(const Size& symbol, std::int64_t value) { symbols_.set(symbol, value); }
    void bind(const Value& value, const Tensor& tensor);
    void check_outside_series(std::string_view action) const;
    /// Works out the symbols that follow from the inputs. Throws unless every input and symbol then has a value, and
    /// all agree.
    void check_ready();
    void run(const std::atomic<bool>* cancelled);
    void run_series(std::int64_t count, const std::function<void(std::int64_t)>& prepare,
                    const std::function<void(std::int64_t)>& collect);
    Extents shape(const Value& output) const;
    void read_into(const Value& output, HostSpace values);
    std::span<const float> view(const Value& output);

    Executor& executor() { return *executor_; }

    std::atomic<bool> running = false;

private:
    /// An input or output.
    struct Slot {
        /// The values that it has, and those that it was set to.
        Size count;
        std::optional<std::int64_t> given{};
        std::optional<Tensor> bound{};
        /// After a binding that failed, some kernels have the new tensor and some the old, which may be gone.
        bool is_half_bound = false;
    };

    int index_of(const Value& value, std::string_view action) const;

    std::uint64_t graph_id_;
    std::vector<ValueData> values_;
    SymbolValues symbols_;
    std::unique_ptr<Executor> executor_;
    Demands demands_;
    std::map<int, Slot> inputs_, outputs_;
    std::vector<Binding> last_bindings_;
    /// The outputs that `view` had to copy, by their values.
    std::map<int, std::vector<float>> viewed_;
    bool has_results_ = false, in_series_ = false;
};

}  // namespace quern::detail
