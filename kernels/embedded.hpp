#pragma once

#include <string_view>

namespace quern::detail {

/// The text of a file below kernels/, such as "generic/product/gemm.cl". Empty if there is none.
std::string_view embedded_kernel(std::string_view path);

}  // namespace quern::detail
