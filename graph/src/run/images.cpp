#include "graph/src/run/images.hpp"

#include "runtime/src/base/fail.hpp"

namespace quern::detail {

void PlanImages::bind(const Launch& launch, const StepList& list, Kernel& kernel, std::size_t index) {
    for (const auto& [name, image] : launch.traits->images) {
        const auto argument = launch.arguments.find(name);
        const auto* address = argument == launch.arguments.end() ? nullptr : std::get_if<Address>(&argument->second);
        if (address == nullptr || !address->offset.is_constant())
            fail<ArgumentError>("the image '{}' of {} needs a constant address of that name", name, launch.function);
        const Region region = memory_.region_of(list.storages[address->storage]) + address->offset.value();
        const auto [entry, is_new] = images_.try_emplace({region.buffer, region.offset, image.bytes, image.channel},
                                                         region, image.bytes, image.channel, device_);
        entry->second.bind(kernel, index);
        index += 2;
    }
}

}  // namespace quern::detail
