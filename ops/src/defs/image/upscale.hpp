#pragma once

#include "quern/ops/images.hpp"

namespace quern::detail {

struct UpscaleAttributes : UpscaleOptions {
    Size height, width;
    void fields(auto visit) {
        visit("mode", mode), visit("align_corners", align_corners), visit("height", height), visit("width", width);
    }
};

}  // namespace quern::detail
