#include "models/text/jinja/values/object.hpp"

#include <set>

#include "models/text/jinja/values/failure.hpp"

namespace quern::llm::jinja {
namespace {

class Function : public Object {
public:
    Function(std::function<Value(Arguments)> body, int depth) : body_(std::move(body)), depth_(depth) {}

    int depth() const override { return depth_; }
    Value call(Arguments arguments) override { return body_(std::move(arguments)); }

private:
    std::function<Value(Arguments)> body_;
    int depth_;
};

class Generator : public Object {
public:
    Generator(Stream stream, int depth) : stream_(std::move(stream)), depth_(depth) { hold_bytes(captured_bytes); }
    Generator(const Generator&) = delete;
    ~Generator() override { release_bytes(captured_bytes); }

    int depth() const override { return depth_; }
    std::optional<Value> next() override {
        const Nesting nesting;
        return stream_();
    }

private:
    /// A std::function takes no allocator, so this stands for what the stream's lambdas hold.
    static constexpr std::size_t captured_bytes = 512;

    Stream stream_;
    int depth_;
};

}  // namespace

std::optional<Value> Object::attribute(const Value& name) {
    static const std::set<std::string> in_python{
        "arguments",       "caller",   "catch_kwargs", "catch_varargs", "close",
        "explicit_caller", "fromkeys", "name",         "send",          "throw"};
    const std::string spelling = utf8_of(name.text());
    if (in_python.contains(spelling) || spelling.starts_with("gi_"))
        unsupported(fmt::format("'{:.80}' of a function or a generator", spelling));
    return std::nullopt;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): those that override it use them up
Value Object::call(Arguments /*arguments*/) { fail("a namespace or a generator is not a function"); }

Value make_function(std::function<Value(Arguments)> body, int depth) {
    return {make_metered<Function>(std::move(body), depth), Kind::function};
}

Value make_generator(Stream stream, int depth) {
    return {make_metered<Generator>(std::move(stream), depth), Kind::generator};
}

std::optional<Value> Namespace::attribute(const Value& name) {
    const Value* value = attributes_.find(name);
    return value ? std::optional(*value) : std::nullopt;
}

void Namespace::set(const Value& name, Value value) {
    if (name.size() > 0 && name.text().front() == U'_')
        fail("a namespace's attribute may not begin with an underscore");
    attributes_.set(name, std::move(value));
}

}  // namespace quern::llm::jinja
