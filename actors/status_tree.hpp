// The response to a `status_request`.
#pragma once

#include <map>

#include "messages/actors.hpp"

namespace windlass::actors {

/// Adds the fields that are the same for every kind of actor.
template <class Self>
msg::status_tree make_status(Self* self, model::actor_status status) {
  if (status.name.empty()) status.name = self->name();
  status.mailbox_size = self->mailbox().size();
  return {{std::move(status)}};
}

struct child_actor {
  std::string name;
  msg::inspectable handle;
  std::uint64_t restart_count = 0;
  std::optional<error_kind> last_error;
};

/// Appends the `subtree` of `child`. An empty one means that the child did not respond.
inline void append_subtree(msg::status_tree& tree, const child_actor& child, msg::status_tree subtree) {
  auto& rows = subtree.actors;
  if (rows.empty()) rows.push_back({.name = child.name, .state = "no answer", .is_hung = true});
  rows.front().restart_count += child.restart_count;
  if (!rows.front().last_error) rows.front().last_error = child.last_error;
  for (auto& row : rows) {
    ++row.depth;
    if (row.host.empty()) row.host = tree.actors.front().host;
    tree.actors.push_back(std::move(row));
  }
}

/// Responds to the current request with `tree` and the subtrees of `children`.
template <class Self>
auto collect_status(Self* self, msg::status_request request, msg::status_tree tree, std::vector<child_actor> children) {
  constexpr std::uint32_t margin_ms = 100;
  const msg::status_request child_request{std::max(request.timeout_ms, 2 * margin_ms) - margin_ms};
  struct collector {
    caf::typed_response_promise<msg::status_tree> promise;
    msg::status_tree tree;
    std::vector<child_actor> children;
    std::map<std::size_t, msg::status_tree> subtrees;

    void add_subtree(std::size_t index, msg::status_tree subtree) {
      subtrees[index] = std::move(subtree);
      deliver_if_complete();
    }
    void deliver_if_complete() {
      if (subtrees.size() < children.size()) return;
      for (auto& [index, subtree] : subtrees) append_subtree(tree, children[index], std::move(subtree));
      promise.deliver(std::move(tree));
    }
  };
  auto promise = self->template make_response_promise<msg::status_tree>();
  const auto state = std::make_shared<collector>(promise, std::move(tree), std::move(children));
  state->deliver_if_complete();
  for (std::size_t i = 0; i < state->children.size(); ++i)
    self->request(state->children[i].handle, milliseconds{child_request.timeout_ms}, child_request)
        .then([state, i](msg::status_tree& subtree) { state->add_subtree(i, std::move(subtree)); },
              [state, i](const caf::error&) { state->add_subtree(i, {}); });
  return promise;
}

}  // namespace windlass::actors
