#include "common/command_line.hpp"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <quern/error.hpp>
#include <quern/version.hpp>

#include "common/os.hpp"
#include "common/standard_output.hpp"

namespace quern::programs {
namespace {

constexpr int failure = 1;
constexpr int bad_usage = 2;

int report(const char* program, const char* message, int status) {
    std::fprintf(stderr, "%s: %s\n", program, message);
    return status;
}

}  // namespace

Argument& Argument::required() {
    option_->required();
    return *this;
}

bool Argument::given() const { return option_->count() > 0; }

Command Command::subcommand(const std::string& name, const std::string& help) {
    return Command(app_->add_subcommand(name, help));
}

Argument Command::flag(const std::string& names, bool& target, const std::string& help) {
    return Argument(app_->add_flag(names, target, help));
}

Argument Command::option(const std::string& names, std::string& target, const std::string& help) {
    return Argument(app_->add_option(names, target, help)->capture_default_str());
}

Argument Command::option(const std::string& names, std::int64_t& target, const std::string& help, Range range) {
    // CLI11's own conversion reads 010 as octal, and saturates on overflow.
    const auto store = [&target, names, range](const std::string& text) {
        const char* end = text.data() + text.size();
        const auto [stop, error] = std::from_chars(text.data(), end, target);
        if (error != std::errc{} || stop != end || target < range.min || target > range.max) {
            throw CLI::ValidationError(names, "'" + text + "' is not a whole number from " + std::to_string(range.min) +
                                                  " to " + std::to_string(range.max));
        }
    };
    CLI::Option* option = app_->add_option_function<std::string>(names, store, help)->type_name("N");
    // A default outside the range stands for "not given".
    if (target >= range.min && target <= range.max) option->default_str(std::to_string(target));
    return Argument(option);
}

Argument Command::option(const std::string& names, double& target, const std::string& help) {
    return Argument(app_->add_option(names, target, help)->capture_default_str());
}

void Command::ignore_other_arguments() { app_->allow_extras(); }

void Command::on_run(std::function<void()> action) { app_->callback(std::move(action)); }

int run_program(const char* name, const char* description, int argc, char** argv, void (*declare)(Command&)) noexcept {
    survive_failed_writes();
    try {
        CLI::App app(description, name);
        // On Windows, CLI11 would take a path that starts with a slash for an option.
        app.allow_windows_style_options(false);
        app.require_subcommand(0, 1);
        app.set_version_flag("--version", std::string(name).append(" ").append(version()),
                             "Print the version and exit");
        Command program(&app);
        declare(program);
        try {
            // CLI11 takes them from the back.
            const std::vector<std::string> arguments = arguments_of(argc, argv);
            app.parse(std::vector(arguments.rbegin(), arguments.rend()));
        } catch (const CLI::ParseError& error) {
            if (app.exit(error) != 0) return bad_usage;
            flush_standard_output();
            return 0;
        }
        const bool has_subcommands = !app.get_subcommands(nullptr).empty();
        if (has_subcommands && app.get_subcommands().empty()) {
            std::fputs(app.help().c_str(), stderr);
            return bad_usage;
        }
        flush_standard_output();
        return 0;
    } catch (const UsageError& error) {
        return report(name, error.what(), bad_usage);
    } catch (const std::bad_alloc&) {
        return report(name, "out of host memory", failure);
    } catch (const std::exception& error) {
        // fmt's own message does not say which file it could not write to.
        const bool is_from_printing = std::ferror(stdout) != 0 && dynamic_cast<const Error*>(&error) == nullptr;
        return report(name, is_from_printing ? "cannot write to standard output" : error.what(), failure);
    }
}

}  // namespace quern::programs
