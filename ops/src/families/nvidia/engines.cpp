#include "ops/src/families/nvidia/family.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail::nvidia {

std::string lacks_engine(const Capabilities& device, Engine engine) {
    if (engine == Engine::wgmma && device.compute_capability != 90)
        return "needs NVIDIA compute capability 9.0 exactly";
    return needs_capability(device, 80);
}

void define_wgmma(Launch& launch, std::int64_t width, Type half, LeftOperand left, const std::string& suffix) {
    const std::int64_t sums = width / 2;
    std::vector<std::string> registers, operands;
    for (std::int64_t i = 0; i < sums; ++i) {
        registers.push_back(fmt::format("%{}", i));
        operands.push_back(fmt::format("\"+f\"(sums[{}])", i));
    }
    const std::string factors =
        left == LeftOperand::in_registers
            ? fmt::format("{{%{}, %{}, %{}, %{}}}, %{}, 1, 1, 1, 0", sums, sums + 1, sums + 2, sums + 3, sums + 4)
            : fmt::format("%{}, %{}, 1, 1, 1, 0, 0", sums, sums + 1);
    launch.define("SUM_OPERANDS" + suffix, join(operands, ", "));
    launch.define("WGMMA_TEXT" + suffix,
                  fmt::format("\"wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}}, {3};\"", width,
                              name_of(half), join(registers, ", "), factors));
}

}  // namespace quern::detail::nvidia
