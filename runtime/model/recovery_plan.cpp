#include "runtime/model/recovery_plan.hpp"

#include <array>

namespace windlass::model {

std::optional<branch> stored_index::get_published_branch() const {
  if (adoption) return adoption->published_branch;
  if (!checkpoint || checkpoint->first_block == 0) return std::nullopt;
  // After an adoption, parser2 has published blocks below `first_block`, which must link to them like any other block.
  return branch{.first_block = checkpoint->is_adopted ? 0 : checkpoint->first_block,
                .blocks = blocks,
                .partial_block = checkpoint->partial_block,
                .irreversible = checkpoint->irreversible};
}

journal_note recovery_plan::get_decision() const {
  return {.kind = std::string{get_step_name(action)}, .reason = reason};
}

std::string_view get_step_name(recovery_plan::step action) {
  constexpr std::array step_names{"wait", "backfill", "stop", "retry-read", "find-common-anchor", "resume"};
  return step_names.at(static_cast<std::size_t>(action));
}

}  // namespace windlass::model
