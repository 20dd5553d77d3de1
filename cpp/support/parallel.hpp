// Threads and interruption for every long loop of the core.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace knockdag {

// How one call may run: on how many threads, and how it learns that the user wants it to stop.
class Context {
 public:
  explicit Context(int threads = 1, std::function<void()> throw_if_interrupted = {})
      : threads_(std::max(threads, 1)), throw_if_interrupted_(std::move(throw_if_interrupted)) {}

  int threads() const { return threads_; }

  // Throws if the call should stop. Any thread may call it; it costs one reading of the clock.
  void poll() const {
    if (stopping_.load(std::memory_order_relaxed)) throw Stopped{};
    if (!throw_if_interrupted_ || std::this_thread::get_id() != owner_) return;
    const auto now = Clock::now();
    if (now - last_check_ < kCheckEvery) return;
    last_check_ = now;
    throw_if_interrupted_();
  }

  // Calls body(worker, index) for each index below count, with worker below threads().
  // Indices are handed out in rising runs of `grain`. The first exception is rethrown.
  template <class Body>
  void parallel_for(std::size_t count, std::size_t grain, Body&& body) const {
    grain = std::max<std::size_t>(grain, 1);
    std::atomic<std::size_t> next{0};
    std::mutex mutex;
    std::condition_variable finished;
    std::exception_ptr failure;
    std::size_t ended = 0;

    const auto guarded = [&](const auto& work) {
      try {
        work();
      } catch (...) {
        const std::lock_guard<std::mutex> lock(mutex);
        if (!failure) failure = std::current_exception();
        stopping_ = true;
      }
    };
    const auto drain = [&](int worker) {
      guarded([&] {
        for (std::size_t begin = next.fetch_add(grain); begin < count;
             begin = next.fetch_add(grain)) {
          poll();
          const std::size_t end = std::min(count, begin + grain);
          for (std::size_t index = begin; index < end; ++index) body(worker, index);
        }
      });
    };

    std::vector<std::thread> pool;
    pool.reserve(threads_);
    for (int worker = 1; worker < threads_ && worker * grain < count; ++worker) {
      try {
        pool.emplace_back([&, worker] {
          drain(worker);
          const std::lock_guard<std::mutex> lock(mutex);
          ++ended;
          finished.notify_one();
        });
      } catch (const std::system_error&) {
        break;  // The system has no more threads; those that started share the work.
      }
    }
    drain(0);
    for (bool done = pool.empty(); !done;) {
      guarded([&] { poll(); });
      std::unique_lock<std::mutex> lock(mutex);
      done = finished.wait_for(lock, kCheckEvery, [&] { return ended == pool.size(); });
    }
    for (auto& thread : pool) thread.join();
    if (failure) std::rethrow_exception(failure);
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Stopped : std::exception {};
  static constexpr std::chrono::milliseconds kCheckEvery{50};

  int threads_;
  std::function<void()> throw_if_interrupted_;
  std::thread::id owner_ = std::this_thread::get_id();
  mutable Clock::time_point last_check_ = Clock::now();
  mutable std::atomic<bool> stopping_{false};
};

}  // namespace knockdag
