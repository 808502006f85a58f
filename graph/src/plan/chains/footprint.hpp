#pragma once

#include "graph/src/plan/blueprint.hpp"

namespace quern::detail {

/// The memory that a step has as arguments, but for weights and the fault record.
struct Footprint {
    Footprint(const StepList& list, const Step& step, std::span<const std::string> ignored_arguments = {});

    bool must_precede(const Footprint& later) const;
    bool writes_to(const Storage& storage) const;
    bool touches(const Storage& storage) const;

    std::vector<Storage> read, written;
    bool may_fault = false, writes_state = false;
};

}  // namespace quern::detail
