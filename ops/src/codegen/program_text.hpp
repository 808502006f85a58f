// Turns launches into OpenCL source.
#pragma once

#include <set>

#include "ops/src/core/traits.hpp"

namespace quern::detail {

/// Whether a size argument is a `long`.
bool needs_64_bits(const Size& size);

/// The type of an argument's field in `Args`.
std::string_view field_type(const Launch::Argument& argument);

/// Replaces `#include "path"` and `#include MACRO` lines by the embedded files that they name. `#include_as NAME
/// "path"` puts the file in a scope of its own, with the suffix _NAME, and with the launch's macros NAME_X standing for
/// X. `#codebook FORMAT` gives the table that the host has for that format, as kernels/formats/codebook.cl reads it.
class Includer {
public:
    std::string expand(std::string_view path, const std::map<std::string, std::string>& defines);
    /// The same for text that is not embedded. The compiler's log calls it `path`.
    std::string expand_source(std::string_view path, std::string_view source,
                              const std::map<std::string, std::string>& defines);
    /// Lets a file stand in one program several times, with other macros each time. Its macros, and those of `head`,
    /// end with it. The `names` get the suffix, and so do the functions and types that it and the files that it
    /// includes declare with `#pragma own NAME...`. Throws a BuildError if `function` is not among them.
    std::string expand_in_scope(const std::string& head, std::set<std::string> names, std::string_view path,
                                const std::map<std::string, std::string>& defines, const std::string& suffix,
                                const std::string& function = {});
    /// The files that begin with `#pragma once`. They take no parameters, so they are left out of what `expand`
    /// returns, and stand once at the top of a program.
    const std::string& shared_text() const { return shared_text_; }

private:
    std::string expand_as(const std::string& name, std::string_view path,
                          const std::map<std::string, std::string>& defines);
    std::string expand_codebook(std::string_view format);

    std::set<std::string, std::less<>> seen_;
    std::string shared_text_;
    /// The names of each scope that is open, with the innermost last.
    std::vector<std::set<std::string>> scopes_;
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
