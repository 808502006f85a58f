#include "quern/value.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "runtime/src/files/header.hpp"

namespace quern {

using namespace detail;

std::optional<std::int64_t> Literal::whole() const {
    if (integer_ || real_ != std::trunc(real_) || real_ < -0x1p63 || real_ >= 0x1p63) return integer_;
    return static_cast<std::int64_t>(real_);
}

void Attributes::set_literal(std::string name, const Literal& number) {
    const auto whole = number.whole();
    entries[std::move(name)] = whole && !fits_double(number) ? Field(*whole) : Field(static_cast<double>(number));
}

std::optional<Literal> Attributes::literal(std::string_view name) const {
    const auto found = entries.find(name);
    if (found == entries.end()) return {};
    if (const auto* integer = std::get_if<std::int64_t>(&found->second)) return *integer;
    return std::get<double>(*find(name, Field(0.0).index()));
}

const Attributes::Field* Attributes::find(std::string_view name, std::size_t kind) const {
    const auto found = entries.find(name);
    if (found == entries.end()) return nullptr;
    if (found->second.index() != kind) fail<GraphError>("the attribute '{}' holds the wrong kind of value", name);
    return &found->second;
}

void Attributes::assign(std::string_view name, Type& field, const std::string& value) {
    const auto types = all_types();
    const auto found = std::ranges::find(types, std::string_view(value), [](Type type) { return name_of(type); });
    if (found == types.end()) refuse(name, in_quotes(value));
    field = *found;
}

void Attributes::refuse(std::string_view name, std::string_view value) {
    fail<GraphError>("the attribute '{}' cannot be {}", name, value);
}

Size TensorType::count() const { return count_of(shape); }

std::string TensorType::to_string() const { return describe(type, shape); }

struct Value::Owner {
    Builder* builder;
    std::uint64_t id;
};

Value::Value(std::shared_ptr<const Owner> owner, int index, TensorType type)
    : owner_(std::move(owner)), index_(index), type_(std::make_shared<TensorType>(std::move(type))) {}

const Size& Value::size(int axis, Location where) const { return shape()[axis_of("size", *this, axis, where)]; }

Builder& Value::builder() const {
    if (owner_->builder == nullptr) fail<GraphError>("the graph of this {} has been destroyed", type_->to_string());
    return *owner_->builder;
}

std::uint64_t Value::graph_id() const { return owner_->id; }

Value named(const Value& x, std::string name) {
    x.builder().set_name(x, std::move(name));
    return x;
}

Builder::Builder() {
    static std::atomic<std::uint64_t> next_id;
    owner_ = std::make_shared<Value::Owner>(Value::Owner{this, ++next_id});
}

Builder::Builder(Builder&& other) noexcept { *this = std::move(other); }

Builder& Builder::operator=(Builder&& other) noexcept {
    if (owner_) owner_->builder = nullptr;
    owner_ = std::move(other.owner_);
    if (owner_) owner_->builder = this;
    return *this;
}

Builder::~Builder() {
    if (owner_) owner_->builder = nullptr;
}

std::uint64_t Builder::id() const { return owner_ ? owner_->id : 0; }

Value Builder::make_value(int index, TensorType type) const { return {owner_, index, std::move(type)}; }

}  // namespace quern
