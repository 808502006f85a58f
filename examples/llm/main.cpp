#include "llm/commands.hpp"

int main(int argc, char** argv) {
    const auto declare = [](quern::programs::Command& program) {
        quern::llm::add_generate(program);
        quern::llm::add_chat(program);
        quern::llm::add_logits(program);
        quern::llm::add_tokenize(program);
        quern::llm::add_perplexity(program);
        quern::llm::add_quantize(program);
        quern::llm::add_export(program);
    };
    return quern::programs::run_program("quern-llm", "Runs language models on OpenCL", argc, argv, declare);
}
