// Variables, and the values of the expressions that read them.
#pragma once

#include "models/text/jinja/builtins/builtins.hpp"
#include "models/text/jinja/syntax/syntax.hpp"
#include "models/text/jinja/template.hpp"

namespace quern::llm::jinja {

/// What all the scopes of one rendering share.
struct Rendering {
    const Inputs& inputs;
    std::size_t most_characters;
    Globals globals{};
    /// That of the innermost statement or expression under way, for errors.
    int line = 1;
};

/// The variables of one run of a block. What it sets ends with it, and hides what the blocks around it have set.
class Scope {
public:
    Scope(const syntax::Block& block, const Scope* outer, Rendering& shared)
        : rendering(shared), block_(block), outer_(outer) {
        // Filling and freeing one takes as long as several operations.
        spend(8);
    }
    Scope(const syntax::Block& block, const Scope* outer) : Scope(block, outer, outer->rendering) {}
    Scope(const Scope&) = delete;

    /// The name must outlive the scope.
    void set(std::string_view name, Value value) { variables_.insert_or_assign(name, std::move(value)); }

    const Value* find(std::string_view name) const {
        spend();
        const auto variable = variables_.find(name);
        return variable != variables_.end() ? &variable->second : outer_ ? outer_->find(name) : nullptr;
    }

    /// Whether a name that is not yet set is undefined even if the template has such an input. The outermost block
    /// that uses the name decides.
    bool hides_input(std::string_view name) const {
        bool hides = false;
        for (const Scope* scope = this; scope; scope = scope->outer_)
            if (const auto use = scope->block_.uses.find(name); use != scope->block_.uses.end()) hides = use->second;
        return hides;
    }

    /// For a macro, which a namespace may carry out of the scope that it needs.
    std::weak_ptr<const Scope> watch() {
        if (!life_) life_ = {this, [](const Scope*) {}};
        return life_;
    }

    Rendering& rendering;

private:
    const syntax::Block& block_;
    const Scope* outer_;
    std::map<std::string_view, Value, std::less<>, Metered<std::pair<const std::string_view, Value>>> variables_;
    std::shared_ptr<const Scope> life_;
};

/// None for an operand that is left out.
Value evaluate(syntax::Operand expression, const Scope& scope);
Arguments evaluate(const std::vector<syntax::Argument>& arguments, const Scope& scope);
/// A variable, an input or a global function.
Value look_up(std::string_view name, const Scope& scope);
Value make_call(const syntax::Call& call, const Scope& scope, const std::optional<Value>& caller = {});

}  // namespace quern::llm::jinja
