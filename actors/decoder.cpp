#include "runtime/decoder/decoder.hpp"

#include "actors/context.hpp"
#include "actors/status_tree.hpp"
#include "runtime/monitoring/rate_meter.hpp"

namespace windlass::actors {
namespace {

class decoder_actor {
 public:
  decoder_actor(msg::decoder::pointer self, abi::abi_cache& abi_cache) : self_{self}, abi_cache_{abi_cache} {}

  msg::decoder::behavior_type make_behavior() {
    return {
        [this](const msg::decode_task& task) {
          auto result = task.decoder->decode_batch(*task.request.job.batch, task.catalogs, abi_cache_);
          for (const auto count : result.events->counts.published) event_rate_.add_count(count);
          self_->send(caf::actor_cast<msg::decoder_host>(self_->current_sender()),
                      msg::decode_response{task.request.epoch, std::move(result)});
        },
        [this](msg::status_request) {
          return make_status(self_,
                             {.state = "ready", .rate = event_rate_.get_rate_per_second(), .rate_unit = "events"});
        },
    };
  }

 private:
  msg::decoder::pointer self_;
  abi::abi_cache& abi_cache_;
  monitoring::rate_meter event_rate_;
};

}  // namespace

msg::decoder spawn_decoder(caf::actor_system& system, abi::abi_cache& abi_cache, const std::string& decoder_name) {
  // Detached, because decoding would occupy the scheduler's threads, and the number of decoders can change.
  return register_actor(
      decoder_name, spawn_actor<msg::decoder, decoder_actor, caf::detached>(system, decoder_name, std::ref(abi_cache)));
}

}  // namespace windlass::actors
