// Takes the place of the commands that work on text, in a build without PCRE2 or utf8proc.
#include <quern/error.hpp>

#include "llm/commands.hpp"

namespace quern::llm {
namespace {

void add_unavailable(programs::Command& program, const std::string& name) {
    programs::Command command = program.subcommand(name, "Not in this build, which lacks PCRE2 or utf8proc");
    command.ignore_other_arguments();
    command.on_run([name] {
        throw Error(name + " needs PCRE2 and utf8proc; install libpcre2-dev and libutf8proc-dev, and build again");
    });
}

}  // namespace

void add_generate(programs::Command& program) { add_unavailable(program, "generate"); }
void add_chat(programs::Command& program) { add_unavailable(program, "chat"); }
void add_tokenize(programs::Command& program) { add_unavailable(program, "tokenize"); }
void add_perplexity(programs::Command& program) { add_unavailable(program, "perplexity"); }
void add_quantize(programs::Command& program) { add_unavailable(program, "quantize"); }

}  // namespace quern::llm
