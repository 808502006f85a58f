#include "common/command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <quern/compile_helpers.hpp>
#include <quern/error.hpp>
#include <quern/version.hpp>
#include <system_error>

#include "common/os.hpp"
#include "common/spelling.hpp"
#include "common/strings.hpp"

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

Argument& Argument::excludes(const Argument& other) {
    option_->excludes(other.option_);
    return *this;
}

Argument& Argument::needs(const Argument& other) {
    option_->needs(other.option_);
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
        const auto number = parse_integer<std::int64_t>(text);
        if (!number || *number < range.min || *number > range.max) {
            throw CLI::ValidationError(names, "'" + text + "' is not a whole number from " + std::to_string(range.min) +
                                                  " to " + std::to_string(range.max));
        }
        target = *number;
    };
    CLI::Option* option = app_->add_option_function<std::string>(names, store, help)->type_name("N");
    // A default outside the range stands for "not given".
    if (target >= range.min && target <= range.max) option->default_str(std::to_string(target));
    return Argument(option);
}

Argument Command::option(const std::string& names, double& target, const std::string& help) {
    const auto fault = [](const std::string& text) {
        const bool is_finite = !text.empty() && std::isfinite(std::strtod(text.c_str(), nullptr));
        return is_finite ? std::string() : "'" + text + "' is not a finite number";
    };
    return Argument(app_->add_option(names, target, help)->check(fault)->capture_default_str());
}

CLI::Option* Command::add_files(const std::string& names, std::string& target, const std::string& help, bool is_output,
                                FilesOf files_of) {
    // An empty name is most likely a shell variable that was never set.
    const auto fault = [](const std::string& name) { return std::string(name.empty() ? "it needs a file name" : ""); };
    CLI::Option* option = app_->add_option(names, target, help)->type_name("PATH")->check(fault)->capture_default_str();
    files_->push_back({option->get_name(), &target, is_output, std::move(files_of)});
    return option;
}

Argument Command::input(const std::string& names, std::string& target, const std::string& help, FilesOf files_of) {
    return Argument(add_files(names, target, help, false, std::move(files_of)));
}

Argument Command::output(const std::string& names, std::string& target, const std::string& help, FilesOf files_of) {
    const bool is_one_file = !files_of;
    CLI::Option* option = add_files(names, target, help, true, std::move(files_of));
    if (is_one_file)
        option->transform([](const std::string& name) { return name == standard_stream ? "/dev/stdout" : name; });
    return Argument(option);
}

void Command::on_run(std::function<void()> action) {
    app_->callback([app = app_, files = files_, action = std::move(action)] {
        // The default of an argument that another has ruled out names no file.
        std::erase_if(*files, [&](const FileArgument& file) {
            return std::ranges::any_of(app->get_option(file.name)->get_excludes(), &CLI::Option::count);
        });
        check_files(*files);
        action();
    });
}

int run_program(const char* name, const char* description, int argc, char** argv, void (*declare)(Command&)) noexcept {
    survive_failed_writes();
    remove_drafts_on_signals();
    if (serve_as_compile_helper(argc, argv)) return 0;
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
            const std::vector<std::string> arguments = arguments_of(argc, argv);
            check_spelling(app, arguments);
            // CLI11 takes them from the back.
            app.parse(std::vector(arguments.rbegin(), arguments.rend()));
            const bool has_subcommands = !app.get_subcommands(nullptr).empty();
            if (has_subcommands && app.get_subcommands().empty()) {
                std::fputs(app.help().c_str(), stderr);
                return bad_usage;
            }
        } catch (const CLI::ParseError& error) {
            if (app.exit(error) != 0) return bad_usage;
        } catch (const Finished&) {
            flush_standard_output();
            return 0;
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

void flush_standard_output() {
    if (std::fflush(stdout) != 0)
        throw FileError("cannot write to standard output: " + std::generic_category().message(errno));
    if (std::ferror(stdout) != 0) throw FileError("cannot write to standard output");
}

}  // namespace quern::programs
