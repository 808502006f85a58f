// The kernels and passes that training leans on.
#include <cmath>

#include "ops/src/defs/image/images.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

Value matrix_laid(Case& c, const Size& rows, const Size& columns, bool turned) {
    return turned ? transpose(c.input(f32, {columns, rows})) : c.input(f32, {rows, columns});
}

void check_strided_products(const std::vector<Extents>& sizes, const Forms& forms) {
    for (const Extents& size : sizes)
        for (const int turned : {0, 1, 2, 3}) {
            CAPTURE(size, turned);
            Case c;
            const Value x = matrix_laid(c, size[0], size[2], turned >= 2);
            const Coverage ran = c.check({mul_mat(x, matrix_laid(c, size[1], size[2], turned % 2 == 1))}, forms);
            for (const std::string& variant : ran.variants) CHECK_THAT(variant, ContainsSubstring("strided_gemm"));
        }
}

TEST_CASE("products read transposed matrices with no copy", "[training][product]") {
    check_strided_products({{2, 3, 1}, {7, 37, 270}, {250, 16, 9}}, {});
}

TEST_CASE("products read transposed matrices in each size of square", "[.][slow][training][product]") {
    if (!runs_gpu_forms()) SKIP("this driver miscompiles the barriers of a GPU's kernels");
    check_strided_products({{7, 37, 270}, {150, 210, 70}, {330, 390, 37}}, {.own = false, .gpu = true});
}

TEST_CASE("products read matrices with any strides", "[training][product]") {
    Case c;
    const Size columns = c.symbol("columns", {19, 0, 8});
    const auto sparse = [&](const Size& rows) {
        return reshape(slice(c.input(f32, {rows, columns, 2}), 2, 1, 2), {rows, columns});
    };
    c.check({mul_mat(permute(c.input(f32, {columns, 3, 5}), {2, 1, 0}), sparse(21))}, and_small_gpu);
}

TEST_CASE("a product keeps its epilogue when its parameter is written later", "[training][product]") {
    Case c;
    const Value x = c.input(f32, {5, 20}), w = c.state(f32, {19, 20}), early = c.state(f32, {19, 20});
    const Value y = relu(mul_mat(x, w) + c.input(f32, {19}));
    set_slice(w, 0, 0, out_prod(y, x));
    // This product must stay before the write, and its user after it.
    const Value before = mul_mat(x, early), after = set_slice(early, 0, 0, c.input(f32, {19, 20}));
    const Value mixed = before * reshape(slice(reshape(after, {380}), 0, 0, 19), {19});
    const auto labels = c.check_on_host({y, mixed}).labels;
    CHECK(labels.contains("mul_mat+add+relu"));
    CHECK(labels.contains("mul"));
}

TEST_CASE("maximum pools and their gradients agree on ties and NaNs", "[training][images]") {
    Case c;
    const Value x = c.input(f32, {2, 3, 9, GENERATE(14, 19)}, except(except(below(3), 15, NAN), 29, NAN));
    std::vector<Value> outputs;
    for (const Value& y : {pool_2d(x, Pooling::max, 2), pool_2d(x, Pooling::max, 2, {.stride = 1}),
                           pool_2d(x, Pooling::max, 3, {.stride = 2, .padding = 1}),
                           pool_2d(x, Pooling::max, {2, 5}, {.stride = {{3, 2}}, .padding = {1, 2}})})
        outputs.insert(outputs.end(), {y, gradients(sum(y * c.input(f32, y.shape()), {.axis = all_axes}), {x})[0]});
    c.check(outputs);
}

TEST_CASE("a filter's gradient over many images is summed by teams", "[.][slow][training][convolution]") {
    Case c;
    const Value x = c.input(f32, {24, 1, 12, 12}), g = c.input(f32, {24, 5, 12, 12});
    c.check({detail::conv_weight_gradient(x, g, {{1, 1}, {1, 1}, {1, 1}}, {3, 3}, Location::current())},
            {.gpu = true, .small_gpu = true});
}

}  // namespace
}  // namespace quern::test
