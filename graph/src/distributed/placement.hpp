#pragma once

#include "graph/src/distributed/flow.hpp"

namespace quern::detail {

/// The site of a computed value or of a state, by its number.
using Pins = std::multimap<int, int>;

/// Gives each node the site of the next pinned one, or else of the last. None if no node is pinned.
std::optional<Assignment> follow_pins(const Flow& flow, const Pins& pins);

/// Moves the nodes of each state to one site: where a pin says, or else where the first of them is. Throws a
/// GraphError if pins disagree.
void keep_states_together(const Flow& flow, const Pins& pins, Assignment& sites);

}  // namespace quern::detail
