// Turns launches into OpenCL source.
#pragma once

#include <set>

#include "quern/launch.hpp"

namespace quern::detail {

/// Whether a size argument is a `long`.
bool needs_64_bits(const Size& size);

/// The type of an argument's field in `Args`.
std::string_view field_type(const Launch::Argument& argument);

/// Lets kernel text stand in one program several times, with other parameters each time: its functions and types get
/// a suffix, and its macros end with it. Kernel files begin each such declaration at the start of a line.
std::string in_own_scope(std::string_view text, const std::string& suffix);

/// Replaces `#include "path"` and `#include MACRO` lines by the embedded files that they name. `#include_as NAME
/// "path"` puts the file in its own scope, with the suffix _NAME, and with the launch's macros NAME_X standing for X.
class Includer {
public:
    std::string expand(std::string_view path, const std::map<std::string, std::string>& defines);
    /// The same for text that is not embedded. The compiler's log calls it `path`.
    std::string expand_source(std::string_view path, std::string_view source,
                              const std::map<std::string, std::string>& defines);
    /// The files that begin with `#pragma once`. They take no parameters, so they are left out of what `expand`
    /// returns, and stand once at the top of a program.
    const std::string& shared_text() const { return shared_text_; }

private:
    std::string expand_as(const std::string& name, std::string_view path,
                          const std::map<std::string, std::string>& defines);

    std::set<std::string, std::less<>> seen_;
    std::string shared_text_;
};

/// GROUP_SIZE and the launch's own macros.
std::string macros_text(const Launch& launch);

/// Equal for launches that have the same program, and cheaper to make than its text.
std::string program_key(const Launch& launch);
/// The name of the kernel in `program_text`.
std::string entry_name(const Launch& launch);
/// A whole program. Its kernel takes the launch's arguments in their order, each address as a buffer and an offset.
///
/// Each of the launch's `images` is constant, and the start of a weight or of scratch memory. No struct can hold an
/// image, so the function has IMAGE_PARAMETERS after `scratch`, which it can hand on as IMAGES. The memory of `w`
/// starts at pixel `a->w_pixel` of `w_image`.
std::string program_text(const Launch& launch);

}  // namespace quern::detail
