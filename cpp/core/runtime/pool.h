// The memory of large results. A fresh page costs several times as much to write as a mapped one,
// so a dropped result's pages are kept for the next, under MADV_FREE: the system takes them back
// when it needs them. Fresh pages are mapped only when no kept ones are left, so kept and lent
// pages together are never more than the results once took at the same time. Where no
// kept pages lie side by side, mremap joins them, so there are no size classes.
//
// Nothing here locks: the caller holds the GIL.
#pragma once

#include <cstddef>

namespace rk {

// Smaller results are left to malloc. Rounding up to huge pages wastes under a third of this.
constexpr std::size_t kSmallestBlock = 4 << 20;

// Keeps at most this many bytes from now on, or none if the system lacks the advice.
void set_pool_limit(std::size_t bytes);
std::size_t pool_limit();
std::size_t kept_bytes();
void release_kept();

// Zeroes any private memory. Whole huge pages go back to the system, and then take no memory.
void clear_sparsely(char* start, std::size_t bytes);

// Memory on loan from the pool. Unless it is fresh, it must be written in full: it holds an earlier
// result, and a page that is not written may turn to zeros at any time.
class Block {
 public:
  explicit Block(std::size_t bytes);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  char* data() const { return data_; }
  std::size_t size() const { return size_; }
  bool is_fresh() const { return is_fresh_; }

 private:
  char* data_;
  std::size_t size_;
  bool is_fresh_;
};

}  // namespace rk
