// How a variant describes its work. It never touches a device: the planner builds, binds and enqueues.
#pragma once

#include <map>
#include <variant>

#include "quern/capabilities.hpp"
#include "quern/opaque.hpp"
#include "quern/precision.hpp"
#include "quern/value.hpp"

namespace quern {

namespace detail {
struct LaunchTraits;
struct Layout;
}  // namespace detail

/// A byte position in one of a plan's pieces of memory, each of which starts at a multiple of 256 bytes.
struct Address {
    /// The piece's number, which views of one value share. Take it from an operand or from a `Workspace`: a launch with
    /// a number that the planner has not given out is a GraphError.
    int storage = -1;
    /// In bytes from its start.
    Size offset{};
};

/// A tensor as a kernel will find it.
struct Operand : TensorType {
    /// For each axis, in values.
    Shape strides{};
    /// How a weight's bits are arranged. For an app's variants, that is always GGUF's order.
    detail::Opaque<detail::Layout> layout{};
    /// Of its first value.
    Address address{};
};

/// One node of a graph, on one device.
struct Call {
    /// The node's settings and tensors.
    const Attributes& attributes;
    std::vector<Operand> inputs;
    std::vector<Operand> outputs;
    /// What the plan is for.
    const Capabilities& device;
    Precision precision;
};

/// One launch of an OpenCL `kernel`, or of `INLINE void NAME(const Args* a, int group, int groups, local uchar*
/// scratch)`. docs/adding-an-op.md describes both forms.
struct Launch {
    /// In `Args`, these become `global uchar*`, `int` (or `long` if it can pass 2³¹) and `float`.
    using Argument = std::variant<Address, Size, float>;

    /// The name that the compiler's log gives to `source`. Quern's own variants give a path below kernels/ instead.
    std::string file{};
    /// The function in that text.
    std::string function{};
    /// The number of work-groups, and of the items in each, which is also the macro GROUP_SIZE.
    Size groups = 1;
    std::int64_t group_size = 1;
    /// The size of `scratch`.
    std::int64_t local_bytes = 0;
    /// What `define` and `pass` have added.
    std::map<std::string, std::string> defines{};
    std::map<std::string, Argument> arguments{};
    /// An app's own OpenCL C.
    std::string source{};
    /// What the planner knows of Quern's own kernels.
    detail::Opaque<detail::LaunchTraits> traits{};

    /// Sets a macro. Each distinct set of macros is one more program to compile.
    Launch& define(const std::string& name, std::string_view text);
    Launch& define(const std::string& name, std::int64_t number);
    /// Gives a value to the parameter, or the field of `Args`, that has this name.
    Launch& pass(const std::string& name, Argument argument);
    Launch& pass(const std::string& name, std::int64_t number) { return pass(name, Size(number)); }
    Launch& pass_float(const std::string& name, float number) { return pass(name, Argument(number)); }
    /// A float would lose its fraction. Use `pass_float`, or define the macro as text.
    Launch& define(const std::string& name, std::floating_point auto number) = delete;
    Launch& pass(const std::string& name, std::floating_point auto number) = delete;
};

/// What the planner lends to a variant while it describes its launches. Apps do not derive from it.
class Workspace {
public:
    /// Memory that lasts for this node's launches.
    virtual Address scratch(std::int64_t bytes) = 0;
    /// `count` ints that are zero before each launch, which must leave them so.
    virtual Address counters(std::int64_t count) = 0;
    /// Lets the launch call REPORT_FAULT(number) and HAS_FAULT(). After a report the run throws an ArgumentError with
    /// `message`, in which {} stands for the number.
    virtual void guard(Launch& launch, std::string message) = 0;
    /// The tuned value of a parameter for this call, or else `usual`. Every candidate must give right results.
    virtual std::int64_t choose(std::string_view parameter, std::vector<std::int64_t> candidates,
                                std::int64_t usual) = 0;

    Workspace(const Workspace&) = delete;
    Workspace& operator=(const Workspace&) = delete;
    virtual ~Workspace() = default;

protected:
    Workspace() = default;
};

}  // namespace quern
