// How a variant describes its work. It never touches a device: the planner builds, binds and enqueues.
#pragma once

#include <map>
#include <variant>

#include "quern/capabilities.hpp"
#include "quern/layout.hpp"
#include "quern/precision.hpp"
#include "quern/value.hpp"

namespace quern {

/// A byte position in one of a plan's pieces of memory, each of which starts at a multiple of 256 bytes.
struct Address {
    /// Internal: which piece.
    int storage = -1;
    /// In bytes from its start.
    Size offset{};
};

/// A tensor as a kernel will find it.
struct Operand : TensorType {
    /// For each axis, in values.
    Shape strides{};
    /// Internal: an app's variants meet only GGUF's order.
    detail::Layout layout{};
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
    /// Internal: memory that is read through the texture cache, in pixels of four i32 (unsigned), f16 or f32.
    struct Image {
        Type channel = i32;
        std::int64_t bytes = 0;
    };

    /// The name that the compiler's log gives to `source`. Quern's own variants give a path below kernels/ instead.
    std::string file{};
    /// The function in that text.
    std::string function{};
    /// The number of work-groups, and of the items in each, which is also the macro GROUP_SIZE.
    Size groups = 1;
    std::int64_t group_size = 1;
    /// The size of `scratch`.
    std::int64_t local_bytes = 0;
    /// Internal: whether it may be a link of a persistent kernel. Such a function calls AWAIT_INPUTS() once, in every
    /// item, before it touches any memory but weights, and state that it also writes.
    bool chainable = false;
    /// What `define` and `pass` have added.
    std::map<std::string, std::string> defines{};
    std::map<std::string, Argument> arguments{};
    /// An app's own OpenCL C.
    std::string source{};
    /// Internal: the addresses among the arguments that are also passed as images; see
    /// ops/src/codegen/program_text.hpp.
    std::map<std::string, Image> images{};
    /// Internal: whether it turns the values of block formats into f16, whose range not every weight fits.
    bool decodes_to_f16 = false;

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
