// A graph file, or the JSON description of one, which then gets the right lengths and checksum. What loads is planned.
#include "graph/src/files/reader.hpp"
#include "graph/src/ir/graph_data.hpp"
#include "quern/plan.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/described.hpp"
#include "tests/support/file_bytes.hpp"
#include "tests/support/scratch_folder.hpp"

void quern::fuzz::try_input(std::string_view input) {
    static const test::ScratchFolder folder;
    static const std::vector devices{test::mali_g610(), test::adreno_x1(), test::arc_a750(), test::hopper(),
                                     test::eight_cores()};
    folder.write("graph",
                 input.starts_with('{') ? test::graph_file_of(input, std::string(1024, '\0')) : std::string(input));

    const auto left_out = [](const std::string& name, Type type, const Extents& shape) {
        return Weight::from_rows(name, type, shape,
                                 [](std::int64_t, std::span<std::byte>) { throw FileError("absent"); });
    };
    const detail::ReadGraph file = detail::read_graph(folder / "graph", std::nullopt, left_out);
    for (const auto& state : file.state_values)
        if (state) attempt([&] { state->bytes(); });
    for (const detail::ValueData& value : detail::data_of(file.loaded.graph).values)
        if (value.weight && value.type.count().value() < 1 << 16) attempt([&] { value.weight->bytes(); });
    attempt<Error>([&] { explain(file.loaded.graph, file.loaded.outputs, devices[input.size() % devices.size()]); });
}
