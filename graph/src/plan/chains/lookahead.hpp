// Two ways to take the waits between a chain's links off its critical path. The chain's skeleton carries them out.
//
// A link may *watch* for its inputs. An earlier link has filled their memory with blanks, so it reads them until no
// blank is left, which is sooner than a counter could tell it. It then relies only on the round before the last.
//
// A link may *prefetch* weights to the cache, its own or later links', for the time in which it leaves memory idle.
#pragma once

#include "graph/src/plan/blueprint.hpp"

namespace quern::detail {

constexpr std::int64_t most_watched_bytes = 256 << 10;
/// An input is blanked two rounds before it is written, so its memory must be free for about this many tasks more.
constexpr int blanking_lead = 6;

bool ends_round(const Chain& chain, std::size_t link);
/// It lengthens the record of every link, so enough of the steps must be able to watch.
bool repays_lookahead(const StepList& list);
/// For each chain of the list, whose storages have their places.
void plan_lookaheads(StepList& list, const Capabilities& device);

}  // namespace quern::detail
