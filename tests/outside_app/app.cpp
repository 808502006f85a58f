// Prints the library's version and "5 11", with nothing but Quern and the standard library.
#include <iostream>
#include <quern/quern.hpp>

extern "C" int run_app() {
    const quern::Weight weights("weights", quern::f32, {2, 2}, std::vector<float>{1, 2, 3, 4});
    quern::Graph g;
    const auto x = g.input("x", quern::f32, {1, 2});
    const auto y = mul_mat(x, g.weight(weights));

    auto plan = quern::compile(g, {y}, quern::Device::best());
    plan.set(x, std::vector<float>{1, 2});
    plan.run();
    std::cout << quern::version();
    for (const float value : plan.read<float>(y)) std::cout << ' ' << value;

    // An error's type must survive the way out of a shared library.
    try {
        quern::WeightFile::open("no such file");
    } catch (const quern::FileError&) {
        return 0;
    }
    return 1;
}

int main() { return run_app(); }
