#pragma once

#include <algorithm>
#include <span>

#include "models/text/jinja/values/budget.hpp"

namespace quern::llm::jinja {

/// The items of a string or a list, which never change or move. Slices share them, and a sum extends them in place
/// where it can, so that a template which cuts or gathers a chat piece by piece takes linear time.
template <class Item>
class Shared {
public:
    /// `depth` must be greater than that of any container among the items.
    explicit Shared(Vector<Item> items, int depth = 0)
        : store_(make_metered<Store>(Store{std::move(items), depth})), size_(store_->items.size()) {}

    std::size_t size() const { return size_; }
    int depth() const { return store_->depth; }
    std::span<const Item> view() const { return std::span(store_->items).subspan(start_, size_); }

    Shared part(std::size_t start, std::size_t count) const {
        Shared part = *this;
        part.start_ += start;
        part.size_ = count;
        return part;
    }

    Shared followed_by(const Shared& tail) const {
        Shared sum = has_room_for(tail) ? *this : copy_with_room_for(tail);
        sum.append(tail.view());
        return sum;
    }

private:
    struct Store {
        Vector<Item> items;
        int depth;
        /// Only these are extended, so that renderings share nothing but constants.
        bool is_sum = false;
    };

    bool has_room_for(const Shared& tail) const {
        // A deeper tail might hold this very store, which would then never be freed.
        return store_->is_sum && tail.store_ != store_ && tail.depth() <= depth() &&
               start_ + size_ == store_->items.size() && tail.size_ <= store_->items.capacity() - store_->items.size();
    }

    Shared copy_with_room_for(const Shared& tail) const {
        Shared copy({}, std::max(depth(), tail.depth()));
        copy.store_->is_sum = true;
        copy.store_->items.reserve((store_->is_sum ? 2 * size_ : size_) + tail.size_);
        copy.append(view());
        return copy;
    }

    void append(std::span<const Item> items) {
        store_->items.insert(store_->items.end(), items.begin(), items.end());
        size_ += items.size();
    }

    std::shared_ptr<Store> store_;
    std::size_t start_ = 0, size_;
};

}  // namespace quern::llm::jinja
