#pragma once

#include "ops/src/defs/image/windows.hpp"

namespace quern::detail {

/// The gradient of w in y = conv_1d(x, w) or conv_2d(x, w), from that of y. `attributes` are the convolution's, and
/// `window` is w's size along each axis of the image. For a transposed convolution, swap `x` and `y_gradient`.
Value conv_weight_gradient(const Value& x, const Value& y_gradient, WindowAttributes attributes, const Shape& window,
                           const Location& where);
/// The gradient of x, whose images have these sizes.
Value conv_input_gradient(const Value& y_gradient, const Value& w, WindowAttributes attributes, const Shape& sizes);

}  // namespace quern::detail
