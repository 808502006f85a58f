#include "runtime/src/os/os.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace quern::detail {

std::vector<std::string> host_instruction_sets() {
    std::vector<std::string> sets;
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx512vnni")) return sets;
    sets.emplace_back("avx512_vnni");
    if (__builtin_cpu_supports("avx512vbmi")) sets.emplace_back("avx512_vbmi");
    // Only AMD's have SSE4a. What a non-temporal prefetch does differs by make, and no other has been measured.
    if (__builtin_cpu_supports("sse4a")) sets.emplace_back("streaming_prefetch");
#elif defined(__aarch64__) && defined(__linux__)
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) sets.emplace_back("arm_dot_product");
#endif
    return sets;
}

}  // namespace quern::detail
