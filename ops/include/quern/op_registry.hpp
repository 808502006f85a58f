#pragma once

#include <functional>
#include <optional>

#include "quern/launch.hpp"

namespace quern {

namespace detail {
struct Digits;
struct OpTraits;
struct RegistryDetails;
struct Requirements;
struct VariantTraits;
}  // namespace detail

/// One way to run an op on a device.
struct Variant {
    /// It is tried only on devices of this family, or on all if that is `generic`.
    Family family = Family::generic;
    /// Unique among the op's variants of that family.
    std::string name{};
    /// Describes the launches of a call. It is called while a graph is planned, perhaps on several threads at once.
    std::function<std::vector<Launch>(const Call&, Workspace&)> dispatch{};
    /// Why it cannot run the call, or an empty string. Without this function it runs every call.
    std::function<std::string(const Call&)> declines{};
    /// What the planner knows of Quern's own variants.
    detail::Opaque<detail::VariantTraits> traits{};

    /// As "nvidia/matvec".
    std::string full_name() const;
};

/// What all of an op's variants may assume of an input. The planner copies an input that falls short.
enum class Access : std::uint8_t {
    /// Any view.
    strided,
    /// The last axis is dense.
    rows,
    /// Row-major, with no gaps.
    dense
};

/// What shape inference works from. It throws a GraphError for inputs that do not suit the op.
struct Inference {
    /// The new node's settings and operands.
    const Attributes& attributes;
    std::vector<TensorType> inputs;
    /// What `require` has left to each run.
    detail::Opaque<detail::Requirements> requirements{};

    /// Demands `size <= limit`: now if the bounds settle it, and otherwise at each run.
    void require(const Size& size, const Size& limit, const std::string& message);
};

/// A dense, row-major tensor on the host, as references take it. Its values are doubles whatever its type.
struct HostArray {
    Type type = f32;
    Extents shape{};
    std::vector<double> values{};
    /// What `set_integer` keeps for `integer`.
    detail::Opaque<detail::Digits> exact{};

    /// One value of an integer type with all its digits, of which a double drops some beyond 2⁵³.
    std::int64_t integer(std::size_t index) const;
    /// Sets that and its double.
    void set_integer(std::size_t index, std::int64_t value);
};

/// A node whose gradient is asked for.
struct Backward {
    /// Those of the forward node.
    const Attributes& attributes;
    std::vector<Value> inputs{}, outputs{};
    /// Of the loss, with respect to each output. Each is f32 and has its output's shape.
    std::vector<Value> gradients{};
    /// Whether each input depends on a parameter. The gradients of the others are ignored.
    std::vector<bool> wanted{};
};
/// Of the loss, with respect to each input of a node. Each has its input's shape, or one that the input broadcasts to,
/// which Quern sums back. One that is missing is zero.
using Gradients = std::vector<std::optional<Value>>;

/// Everything about one op.
struct OpDefinition {
    /// What `Builder::apply`, errors and graph files call it. Put a dot in it, as in "app.median": Quern's own names
    /// never have one, so no later release can take it.
    std::string name{};
    /// The types of the outputs. This is the only validation.
    std::function<std::vector<TensorType>(Inference&)> infer{};
    /// Fills `outputs`, which come with their shapes. An op with no variant for a call runs as this, on the host. An op
    /// that has variants may go without, but then nothing can check them.
    std::function<void(const Attributes&, const std::vector<HostArray>& inputs, std::vector<HostArray>& outputs)>
        reference{};
    /// Within a family, the first that accepts a call is chosen.
    std::vector<Variant> variants{};
    /// What variants may assume of each input. Default: `Access::dense`, or `Access::rows` for Quern's own ops.
    std::function<Access(const Attributes&, std::size_t input)> access{};
    /// Output i is input i, changed in place, for each i below this.
    std::size_t updated_inputs = 0;

    /// Its arithmetic, for profiles. Default: one operation for each value of the outputs.
    std::function<Size(const Call&)> flops{};
    /// Adds the nodes that compute the gradients of the inputs. Without it, `gradients` cannot pass through the op.
    std::function<Gradients(const Backward&)> gradient{};
    /// What the planner knows of Quern's own ops.
    detail::Opaque<detail::OpTraits> traits{};
};

/// The ops that a graph can use.
class OpRegistry {
public:
    /// Quern's own ops. Copy it to add to it.
    static const OpRegistry& standard();

    /// Adds an op. Throws an ArgumentError if the name is taken or a needed function is missing.
    void add(OpDefinition op);
    /// Adds a variant to an op, ahead of the others. A call that it accepts is never fused.
    void add_variant(std::string_view op, Variant variant);
    /// The op of that name. Throws a GraphError if there is none.
    const OpDefinition& operator[](std::string_view name) const;

private:
    friend struct detail::RegistryDetails;

    std::map<std::string, std::shared_ptr<const OpDefinition>, std::less<>> ops_;
    detail::Opaque<detail::RegistryDetails> details_;
};

}  // namespace quern
