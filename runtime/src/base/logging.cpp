#include "runtime/src/base/logging.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

#include "runtime/src/base/text.hpp"

namespace quern {
namespace {

// Both in the order of LogLevel.
constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err,
                            spdlog::level::off};
constexpr std::array<std::string_view, 5> level_names{"debug", "info", "warning", "error", "off"};

using Handler = std::function<void(LogLevel, std::string_view)>;

class RedirectableSink final : public spdlog::sinks::base_sink<std::mutex> {
public:
    RedirectableSink() { standard_error_.set_pattern("%n: %l: %v"); }

    void redirect(Handler handler) {
        const std::scoped_lock lock(mutex_);
        handler_ = std::move(handler);
    }

private:
    void sink_it_(const spdlog::details::log_msg& message) override {
        if (!handler_) return standard_error_.log(message);
        const auto level = static_cast<LogLevel>(std::ranges::find(levels, message.level) - levels.begin());
        handler_(level, {message.payload.data(), message.payload.size()});
    }
    void flush_() override {}

    spdlog::sinks::stderr_sink_st standard_error_;
    Handler handler_;
};

struct Log {
    std::shared_ptr<RedirectableSink> sink = std::make_shared<RedirectableSink>();
    spdlog::logger logger{"quern", sink};

    Log() {
        const char* chosen = std::getenv("QUERN_LOG");
        const std::string name = chosen != nullptr && *chosen != '\0' ? detail::lower_case(chosen) : "warning";
        const std::size_t index = std::ranges::find(level_names, name) - level_names.begin();
        logger.set_level(index < levels.size() ? levels[index] : spdlog::level::warn);
        if (index == levels.size()) logger.warn("QUERN_LOG is '{}', not debug, info, warning, error or off", name);
    }
};

Log& the_log() {
    static Log log;
    return log;
}

}  // namespace

void set_log_level(LogLevel level) { the_log().logger.set_level(levels.at(static_cast<std::size_t>(level))); }
void set_log_handler(Handler handler) { the_log().sink->redirect(std::move(handler)); }

void detail::log_text(LogLevel level, std::string_view text) {
    the_log().logger.log(levels.at(static_cast<std::size_t>(level)), text);
}

}  // namespace quern
