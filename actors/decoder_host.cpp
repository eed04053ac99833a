// Supervises the decoders of one process, and queues the pool's requests for them.
#include <deque>

#include "actors/context.hpp"
#include "actors/status_tree.hpp"
#include "runtime/base/log.hpp"
#include "runtime/decoder/decoder.hpp"

namespace windlass::actors {
namespace {

constexpr milliseconds host_heartbeat_interval{1000};

std::string get_decoder_name(std::size_t index) {
  return "decoder" + std::to_string(index + 1);
}

class host_actor {
 public:
  host_actor(msg::decoder_host::pointer self, abi::abi_cache& abi_cache, std::string host_name,
             std::atomic<std::uint32_t>& decoder_count)
      : self_{self}, abi_cache_{abi_cache}, host_name_{std::move(host_name)}, target_decoder_count_{decoder_count} {
    assign_tasks();
    self_->delayed_send(self_, host_heartbeat_interval, msg::tick_atom_v);
  }
  ~host_actor() {
    while (!decoders_.empty()) stop_last_decoder();
  }

  msg::decoder_host::behavior_type make_behavior() {
    self_->set_down_handler([this](const caf::down_msg& down) {
      restart_decoder(down.source);
      assign_tasks();
    });
    return {
        [this](msg::decode_request& request) {
          enqueue_task(std::move(request));
          assign_tasks();
        },
        [this](msg::decode_response& response) {
          forward_response(std::move(response));
          assign_tasks();
        },
        [this](const msg::scale_request& request) {
          const auto count = std::min<std::uint32_t>(request.decoder_count, limits::decoders_per_host);
          const auto previous_count = target_decoder_count_.exchange(count);
          assign_tasks();
          send_heartbeat();
          return msg::scale_response{
              .succeeded = true,
              .message = fmt::format("{} now has {} decoders, and had {}", host_name_, count, previous_count)};
        },
        [this](caf::join_atom, const caf::actor& pool) {
          pool_ = caf::actor_cast<msg::membership>(pool);
          send_heartbeat();
        },
        [this](msg::tick_atom) {
          send_heartbeat();
          self_->delayed_send(self_, host_heartbeat_interval, msg::tick_atom_v);
        },
        [this](msg::status_request request) {
          std::vector<child_actor> children;
          auto task_count = queue_.size();
          for (const auto& decoder : decoders_) {
            children.push_back({get_decoder_name(children.size()), decoder.handle, decoder.restart_count});
            if (decoder.current_task) ++task_count;
          }
          const auto own_status = make_status(self_, {.name = host_name_,
                                                      .host = host_name_,
                                                      .state = task_count > 0 ? "decoding" : "idle",
                                                      .in_flight_count = task_count});
          return collect_status(self_, request, own_status, std::move(children));
        },
    };
  }

 private:
  struct queued_task {
    msg::decode_task task;
    msg::decoder_pool sender;
  };

  struct decoder_slot {
    msg::decoder handle;
    std::optional<queued_task> current_task;
    std::uint64_t restart_count = 0;
  };

  void enqueue_task(msg::decode_request request) {
    auto& job = request.job;
    if (job.settings) {
      batch_decoder_ = std::make_shared<const decoder::batch_decoder>(*job.settings);
      queue_.clear();
    }
    if (!batch_decoder_) return;  // The request was for the host that this one has replaced.
    catalogs_ = job.update_catalogs(catalogs_, self_->current_sender()->node() == self_->node());
    for (auto& abi : job.abis) abi = abi_cache_.add_abi(abi);
    queue_.push_back({.task = {.request = std::move(request), .decoder = batch_decoder_, .catalogs = catalogs_},
                      .sender = caf::actor_cast<msg::decoder_pool>(self_->current_sender())});
  }

  /// Adjusts the number of decoders, and gives each idle one a task.
  void assign_tasks() {
    // After scaling to 0, requests arrive until the pool has received the next heartbeat.
    const auto decoder_count = std::max<std::size_t>(target_decoder_count_, queue_.empty() ? 0 : 1);
    while (decoders_.size() < decoder_count) decoders_.push_back({.handle = start_decoder(decoders_.size())});
    while (decoders_.size() > decoder_count && !decoders_.back().current_task) stop_last_decoder();
    for (auto& decoder : std::span{decoders_}.first(decoder_count)) {
      if (decoder.current_task || queue_.empty()) continue;
      decoder.current_task = std::move(queue_.front());
      queue_.pop_front();
      self_->send(decoder.handle, decoder.current_task->task);
    }
  }

  void forward_response(msg::decode_response response) {
    for (auto& decoder : decoders_) {
      if (decoder.handle != self_->current_sender() || !decoder.current_task) continue;
      self_->send(decoder.current_task->sender, std::move(response));
      decoder.current_task.reset();
      return;
    }
  }

  msg::decoder start_decoder(std::size_t index) const {
    auto handle = spawn_decoder(self_->system(), abi_cache_, get_decoder_name(index));
    self_->monitor(handle);
    return handle;
  }

  /// A decoder's thread lasts as long as any handle to it, and CAF joins those threads before it clears the registry.
  void stop_last_decoder() {
    const auto& handle = decoders_.back().handle;
    handle.home_system().registry().erase(caf::atom_from_string(get_decoder_name(decoders_.size() - 1)));
    caf::anon_send_exit(handle, caf::exit_reason::user_shutdown);
    decoders_.pop_back();
  }

  /// The batch fails instead of being retried here, since it could crash every decoder.
  void restart_decoder(const caf::actor_addr& address) {
    for (std::size_t i = 0; i < decoders_.size(); ++i) {
      if (decoders_[i].handle != address) continue;
      log::channel{"host"}.warn("decoder_restarted", "{} crashed; restarting it", get_decoder_name(i));
      if (const auto& lost = decoders_[i].current_task) {
        const auto& request = lost->task.request;
        const auto events = std::make_shared<model::encoded_events>();
        events->failure = {error_kind::decoders_lost, "{} of {} crashed", get_decoder_name(i), host_name_};
        self_->send(lost->sender,
                    msg::decode_response{request.epoch, {.seq = request.job.batch->seq, .events = events}});
      }
      decoders_[i] = {.handle = start_decoder(i), .restart_count = decoders_[i].restart_count + 1};
    }
  }

  void send_heartbeat() const { self_->send(pool_, msg::host_heartbeat{host_name_, target_decoder_count_}); }

  msg::decoder_host::pointer self_;
  abi::abi_cache& abi_cache_;
  std::string host_name_;
  std::atomic<std::uint32_t>& target_decoder_count_;
  msg::membership pool_;
  std::shared_ptr<const decoder::batch_decoder> batch_decoder_;
  model::abi_catalogs catalogs_;
  std::vector<decoder_slot> decoders_;
  std::deque<queued_task> queue_;
};

}  // namespace

msg::decoder_host spawn_decoder_host(caf::actor_system& system, abi::abi_cache& abi_cache, const std::string& host_name,
                                     std::atomic<std::uint32_t>& decoder_count) {
  return register_actor("host", spawn_actor<msg::decoder_host, host_actor>(system, "host", std::ref(abi_cache),
                                                                           host_name, std::ref(decoder_count)));
}

}  // namespace windlass::actors
