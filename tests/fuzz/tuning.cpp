// A tuning file. What is read must come back from the writer.
#include "graph/src/compile/tuning_file.hpp"
#include "tests/fuzz/fuzzer.hpp"

void quern::fuzz::try_input(std::string_view input) {
    const detail::Tuning tuning = detail::parse_tuning(input);
    detail::Tuning copy;
    attempt([&] { copy = detail::parse_tuning(detail::tuning_text(tuning)); });
    demand(copy == tuning, "a written tuning reads as it was");
}
