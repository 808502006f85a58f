#pragma once

#include "graph/src/ir/size_solver.hpp"
#include "graph/src/run/executor.hpp"

namespace quern::detail {

/// What stands behind a `Plan`. It keeps and checks what the caller has set, and leaves the work to an executor.
class PlanState {
public:
    PlanState(const Graph& graph, const std::vector<int>& outputs, std::unique_ptr<Executor> executor);
    PlanState(const PlanState&) = delete;
    PlanState& operator=(const PlanState&) = delete;
    ~PlanState();

    void set(const Value& input, HostData values);
    void set(const Size& symbol, std::int64_t value);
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
    void bind_symbol(const Symbol& symbol, std::int64_t value);
    void bind_symbol_of(int input, std::int64_t count);
    void infer_symbols();
    void narrow_by_shape(SizeSolver& solver, int input, const Tensor& tensor) const;
    std::string describe_bindings() const;

    std::uint64_t graph_id_;
    std::vector<ValueData> values_;
    std::vector<Symbol> symbols_;
    std::unique_ptr<Executor> executor_;
    Demands demands_;
    std::map<int, Slot> inputs_, outputs_;
    /// How many values were given to each input that the plan does not use.
    std::map<int, std::int64_t> unused_counts_;
    /// The symbols that have been set, or that were an input's only one.
    std::vector<Binding> set_bindings_;
    /// Those and the ones that follow from them, for the next run and for the last.
    std::vector<Binding> bindings_, last_bindings_;
    bool are_bindings_stale_ = true;
    bool has_results_ = false, in_series_ = false;
};

}  // namespace quern::detail
