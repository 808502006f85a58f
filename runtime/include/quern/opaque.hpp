#pragma once

#include <memory>

namespace quern::detail {

/// A member that Quern keeps in a struct of an app's. Only the library's sources define `T`, so an app can copy the
/// member and do nothing else with it. Until it is set, it reads as `T{}`.
template <class T>
class Opaque {
public:
    Opaque() = default;
    Opaque(const T& value) : value_(std::make_shared<T>(value)) {}  // NOLINT(google-explicit-constructor)

    const T& operator*() const {
        static const T unset{};
        return value_ ? *value_ : unset;
    }
    const T* operator->() const { return &**this; }
    /// Copies do not see the change.
    T& to_change() {
        if (value_.use_count() != 1) value_ = std::make_shared<T>(**this);
        return *value_;
    }

private:
    std::shared_ptr<T> value_;
};

}  // namespace quern::detail
